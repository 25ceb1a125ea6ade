"""The oracle: Direct3D's own uploads and readback, through raw calls that share nothing with gfxbridge."""

import ctypes
import os
import uuid
from contextlib import contextmanager
from ctypes import byref, c_int, c_int64, c_uint, c_void_p

import numpy as np

import gfxbridge as gb

DEFAULT, IMMUTABLE, DYNAMIC, STAGING = range(4)
VERTEX, CONSTANT, SHADER_RESOURCE, RENDER_TARGET, DEPTH_STENCIL = 1, 4, 8, 0x20, 0x40
CPU_WRITE, CPU_READ = 0x10000, 0x20000
RGBA8, BGRA8 = 28, 87
TEXTURE_2D = 0x20
IS_DXVK = "DXVK_LOG_PATH" in os.environ
NV12, YV12, A8R8G8B8 = 0x3231564E, 0x32315659, 21
# A few formats of either API, each as its number, the type of a channel and the count of channels.
TEXELS = {
    texel[0]: texel
    for texel in [
        *[(number, "u1", 4) for number in (RGBA8, BGRA8, A8R8G8B8)],
        *[(number, "u1", 1) for number in (NV12, YV12)],
        *[(41, "f4", 1), (10, "f2", 4)],
    ]
}


def vtable(pointer):
    return ctypes.cast(pointer, ctypes.POINTER(ctypes.POINTER(c_void_p)))[0]


def call(pointer, slot, *arguments):
    wide = [c_int64(each) if isinstance(each, int) else each for each in arguments]
    return ctypes.CFUNCTYPE(c_int)(vtable(pointer)[slot])(c_void_p(pointer), *wide)


def must(result):
    assert result >= 0, f"HRESULT {result & 0xFFFFFFFF:#x}"


def make(pointer, slot, *arguments, after=()):
    out = c_void_p()
    must(call(pointer, slot, *arguments, byref(out), *after))
    return out.value


def guid(text):
    return uuid.UUID(text).bytes_le


def release(pointer):
    return call(pointer, 2)


def references(pointer):
    call(pointer, 1)
    return release(pointer)


def words(*values):
    return (c_uint * len(values))(*values)


def noise(shape, dtype="u1", seed=0):
    """Any bits at all, NaNs among them."""
    nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.random.default_rng(seed).integers(0, 256, nbytes, np.uint8).view(dtype).reshape(shape)


def same(actual, expected):
    return (actual.shape, actual.dtype, actual.tobytes()) == (expected.shape, expected.dtype, expected.tobytes())


def view(address, like, row_pitch, depth_pitch=0):
    """Mapped memory as an array of the shape and type of `like`."""
    strides = (depth_pitch, row_pitch, like.shape[-1] * like.itemsize, like.itemsize)[-like.ndim :]
    span = sum((extent - 1) * stride for extent, stride in zip(like.shape, strides, strict=True)) + like.itemsize
    return np.ndarray(like.shape, like.dtype, memoryview((ctypes.c_ubyte * span).from_address(address)), 0, strides)


@contextmanager
def replaced_method(pointer, slot, argument_count, replacement):
    """Route one vtable slot through `replacement(original, *arguments)`."""
    prototype = ctypes.WINFUNCTYPE(c_int, *[c_void_p] * (argument_count + 1))
    table = vtable(pointer)
    address, entry = table[slot], c_void_p(ctypes.addressof(table.contents) + 8 * slot)
    original = prototype(address)
    active = [True]
    hook = prototype(lambda *arguments: replacement(original, *arguments) if active else original(*arguments))
    _hooks.append(hook)
    assert ctypes.windll.kernel32.VirtualProtect(entry, ctypes.c_size_t(8), 0x40, byref(c_uint()))
    table[slot] = ctypes.cast(hook, c_void_p).value
    try:
        yield
    finally:
        table[slot] = address
        active.clear()


# Whoever looked a method up while it was replaced may still call it.
_hooks = []


class Mapping(ctypes.Structure):
    _fields_ = (("address", c_void_p), ("row_pitch", c_uint), ("depth_pitch", c_uint))


class Device:
    """Owns what it makes, and checks at `release_all` that nobody else kept a reference."""

    def __init__(self):
        self.made = []

    def keep(self, pointer):
        self.made.append(pointer)
        return pointer

    def release_all(self):
        left = [release(self.made.pop()) for _ in range(len(self.made))]
        assert not any(left), f"References left: {left}"

    def close(self):
        self.release_all()
        release(self.pointer)

    @property
    def handle(self):
        return self.module.Device(self.pointer)


class Resource:
    """`layout` is the start of its description, up to the usage. `parts` has an array for each subresource."""

    def __init__(self, device, pointer, kind, layout, parts, usage, bind):
        self.device, self.pointer, self.kind, self.layout, self.parts = device, pointer, kind, layout, parts
        self.usage, self.is_render_target = usage, bool(bind & RENDER_TARGET)

    def part(self, index=0):
        module = self.device.module
        return module.Buffer(self.pointer) if self.kind == "Buffer" else getattr(module, self.kind)(self.pointer, index)

    @property
    def handle(self):
        return self.part()

    @property
    def data(self):
        return self.parts[0]

    def read(self, index=0):
        device, like = self.device, self.parts[index]
        desc = words(*self.layout, STAGING, 0, CPU_READ, 0, 0)
        staging = make(device.pointer, device.slots[self.kind], desc, None)
        device.command("CopyResource", staging, self.pointer)
        with device.mapped(staging, self.kind, index) as mapping:
            flat = like.reshape(-1, 1) if self.kind == "Buffer" else like
            result = view(mapping.address, flat, mapping.row_pitch, mapping.depth_pitch).copy()
        release(staging)
        return result.reshape(like.shape)

    def fill(self, data, index=0):
        pitches = (*data.strides[-3::-1], 0, 0)[:2]
        self.device.command("UpdateSubresource", self.pointer, index, None, data.ctypes.data, *pitches)


def _subresources(size, texel, mips, slices):
    _, dtype, channels = texel
    return [
        noise((*(max(1, extent >> index % mips) for extent in size), channels), dtype, index)
        for index in range(mips * slices)
    ]


class DXGIDevice(Device):
    def command(self, name, *arguments):
        return call(self.context, self.slots[name], *arguments)

    def _resource(self, kind, layout, parts, usage, bind, cpu, tail=(0,), initial=True):
        # D3D11_SUBRESOURCE_DATA has the layout of a mapping.
        pitches = [(*part.strides[-3::-1], 0, 0)[:2] for part in parts]
        data = (Mapping * len(parts))(*((p.ctypes.data, *pitch) for p, pitch in zip(parts, pitches, strict=True)))
        pointer = make(
            self.pointer, self.slots[kind], words(*layout, usage, bind, cpu, *tail, 0), data if initial else None
        )
        return Resource(self, self.keep(pointer), kind, layout, parts, usage, bind)

    def buffer(self, nbytes=1001, *, usage=DEFAULT, bind=VERTEX, cpu=0, tail=(0,)):
        return self._resource("Buffer", (nbytes,), [noise(nbytes)], usage, bind, cpu, tail)

    def texture(
        self, size=(5, 7), texel=(RGBA8, "u1", 4), *, mips=1, slices=1, samples=1, usage=DEFAULT, bind=8, cpu=0, misc=0
    ):
        """`size` is (H, W) or (D, H, W). Each subresource starts with noise of its own."""
        parts = _subresources(size, texel, mips, slices)
        if len(size) == 3:
            return self._resource("Texture3D", (*size[::-1], mips, texel[0]), parts, usage, bind, cpu)
        layout = (*size[::-1], mips, slices, texel[0], samples, 0)
        initial = samples == 1 and not bind & DEPTH_STENCIL
        return self._resource("Texture2D", layout, parts, usage, bind, cpu, (misc,), initial)

    def found(self, pointer):
        """Someone else's resource, in a format of `TEXELS`. Only the shapes and types of its `parts` are true."""
        dimension, desc = c_uint(), words(*[0] * 11)
        call(pointer, 7, byref(dimension))
        call(pointer, self.slots["GetDesc"], desc)
        kind, length = {1: ("Buffer", 1), 3: ("Texture2D", 7), 4: ("Texture3D", 5)}[dimension.value]
        if kind == "Buffer":
            parts = [noise(desc[0])]
        elif kind == "Texture2D":
            parts = _subresources(desc[1::-1], TEXELS[desc[4]], desc[2], desc[3])
        else:
            parts = _subresources(desc[2::-1], TEXELS[desc[4]], desc[3], 1)
        return Resource(self, pointer, kind, desc[:length], parts, *desc[length : length + 2])

    def supports(self, number, feature):
        support = c_uint()
        return call(self.pointer, self.slots["FormatSupport"], number, byref(support)) >= 0 and support.value & feature

    def clear(self, texture, *colour):
        target = make(self.pointer, self.slots["RenderTargetView"], texture.pointer, None)
        self.command("ClearRenderTargetView", target, (ctypes.c_float * 4)(*colour))
        release(target)

    def luid(self):
        dxgi_device = make(self.pointer, 0, guid("54ec77fa-1377-44e6-8c32-88fd5f44c84c"))
        adapter, desc = make(dxgi_device, 7), ctypes.create_string_buffer(304)
        must(call(adapter, 8, desc))
        release(adapter)
        release(dxgi_device)
        return desc.raw[296:]


def _slots(text):
    return {name: int(slot) for name, slot in (pair.split("=") for pair in text.split())}


class Direct3D11(DXGIDevice):
    module, invalid_device, invalid_resource = gb.d3d11, -1006, -1007
    slots = _slots(
        "Buffer=3 Texture2D=5 Texture3D=6 RenderTargetView=9 Query=24 Predicate=25 GetDeviceRemovedReason=39 "
        "SetPredication=30 GetPredication=86 CopySubresourceRegion=46 CopyResource=47 UpdateSubresource=48 "
        "ClearRenderTargetView=50 GetDesc=10 DepthStencilView=10 ClearDepthStencilView=53 FormatSupport=29"
    )

    def __init__(self, flags=0):
        super().__init__()
        device, context = c_void_p(), c_void_p()
        create = ctypes.windll.d3d11.D3D11CreateDevice
        must(create(None, 1, None, flags, None, 0, 7, byref(device), None, byref(context)))
        self.pointer, self.context = device.value, context.value

    @contextmanager
    def mapped(self, resource, kind, index, mode=1):
        mapping = Mapping()
        must(call(self.context, 14, resource, index, mode, 0, byref(mapping)))
        yield mapping
        call(self.context, 15, resource, index)

    def close(self):
        release(self.context)
        super().close()


class Direct3D10(DXGIDevice):
    module, invalid_device, invalid_resource = gb.d3d10, -1002, -1003
    slots = _slots(
        "Buffer=71 Texture2D=73 Texture3D=74 RenderTargetView=76 Query=87 Predicate=88 GetDeviceRemovedReason=63 "
        "SetPredication=21 GetPredication=53 CopySubresourceRegion=32 CopyResource=33 UpdateSubresource=34 "
        "ClearRenderTargetView=35 GetDesc=12 DepthStencilView=77 ClearDepthStencilView=36 FormatSupport=90"
    )

    def __init__(self, flags=0):
        super().__init__()
        device = c_void_p()
        must(ctypes.windll.d3d10.D3D10CreateDevice(None, 0, None, flags, 29, byref(device)))
        self.pointer = self.context = device.value

    @contextmanager
    def mapped(self, resource, kind, index, mode=1):
        mapping, which = Mapping(), () if kind == "Buffer" else (index,)
        must(call(resource, 10, *which, mode, 0, byref(mapping)))
        yield mapping
        call(resource, 11, *which)


class Surface:
    """`parts` has an array for each plane."""

    def __init__(self, device, pointer, number, parts, lockable=True):
        self.device, self.pointer, self.number, self.parts, self.lockable = device, pointer, number, parts, lockable
        self.data, self.usage, self.is_render_target = parts[0], DEFAULT, not lockable

    def part(self, index=0):
        return gb.d3d9.Surface(self.pointer, index)

    @property
    def handle(self):
        return self.part()

    @contextmanager
    def locked(self, pointer, index):
        rect = (c_int64 * 2)()
        must(call(pointer, 13, rect, None, 0))
        address, pitch = rect[1], rect[0] & 0xFFFFFFFF
        for earlier in self.parts[:index]:
            address += pitch * len(earlier)
            pitch = (rect[0] & 0xFFFFFFFF) // (2 if self.number == YV12 else 1)
        yield view(address, self.parts[index], pitch)
        must(call(pointer, 14))

    @contextmanager
    def _reachable(self):
        if self.lockable:
            yield self.pointer
            return
        twin = make(self.device.pointer, 36, *self.data.shape[1::-1], self.number, 2, after=[None])
        yield twin
        release(twin)

    def read(self, index=0):
        device = self.device.pointer
        with self._reachable() as pointer:
            if not self.lockable:
                target = make(device, 28, *self.data.shape[1::-1], self.number, 0, 0, 0, after=[None])
                must(call(device, 34, self.pointer, None, target, None, 0))
                must(call(device, 32, target, pointer))
                release(target)
            with self.locked(pointer, index) as pixels:
                return pixels.copy()

    def fill(self, data, index=0):
        with self._reachable() as pointer:
            with self.locked(pointer, index) as pixels:
                pixels[...] = data
            if not self.lockable:
                must(call(self.device.pointer, 30, pointer, None, self.pointer, None))

    def filled(self):
        for index, part in enumerate(self.parts):
            self.fill(part, index)
        return self


def _planes(size, texel):
    number, dtype, channels = texel
    half = size[0] // 2, size[1] // 2
    chroma = {NV12: [(*half, 2)], YV12: [(*half, 1)] * 2}.get(number, [])
    return [noise(shape, dtype, seed) for seed, shape in enumerate([(*size, channels), *chroma])]


class Direct3D9(Device):
    module, invalid_device, invalid_resource = gb.d3d9, -1010, -1011
    _SOFTWARE_VERTICES, _MULTITHREADED = 0x20, 4

    def __init__(self, flags=_MULTITHREADED):
        super().__init__()
        window = ctypes.windll.user32.CreateWindowExW(0, "STATIC", None, 0, 0, 0, 16, 16, None, None, None, None)
        # A windowed 16×16 swap chain that discards.
        self.presentation = words(16, 16, 0, 1, 0, 0, 1, 0, window, 0, 1, 0, 0, 0, 0, 0)
        self.pointer = self._create((0, 1, window, self._SOFTWARE_VERTICES | flags, self.presentation))

    def _create(self, arguments):
        create = ctypes.windll.d3d9.Direct3DCreate9
        create.restype = c_void_p
        direct3d = create(32)
        device = make(direct3d, 16, *arguments)
        release(direct3d)
        return device

    def texture(self, size=(5, 7), texel=(A8R8G8B8, "u1", 4), *, pool=0):
        """An off-screen plain surface."""
        pointer = self.keep(make(self.pointer, 36, *size[::-1], texel[0], pool, after=[None]))
        return Surface(self, pointer, texel[0], _planes(size, texel)).filled()

    def found(self, pointer):
        """Someone else's plain surface or render target. Only the shapes and types of its `parts` are true."""
        desc = words(*[0] * 8)
        must(call(pointer, 12, desc))
        return Surface(self, pointer, desc[0], _planes(desc[:5:-1], TEXELS[desc[0]]), lockable=not desc[2] & 1)

    def render_target(self, size=(5, 7), samples=0):
        pointer = self.keep(make(self.pointer, 28, *size[::-1], A8R8G8B8, samples, 0, 0, after=[None]))
        return Surface(self, pointer, A8R8G8B8, [noise((*size, 4))], lockable=False)

    def texture_level(self, *, usage=0, pool=0):
        """Level 1 of a 16×8 texture. It counts its references together with the texture."""
        texture = make(self.pointer, 23, 16, 8, 2, usage, A8R8G8B8, pool, after=[None])
        pointer = self.keep(make(texture, 18, 1))
        release(texture)
        return Surface(self, pointer, A8R8G8B8, [noise((4, 8, 4))], lockable=pool != 0 or usage == 0x200).filled()

    def clear(self, surface, *colour):
        red, green, blue, alpha = (round(each * 255) for each in colour)
        must(call(self.pointer, 35, surface.pointer, None, alpha << 24 | red << 16 | green << 8 | blue))


class Direct3D9Ex(Direct3D9):
    def _create(self, arguments):
        direct3d = c_void_p()
        must(ctypes.windll.d3d9.Direct3DCreate9Ex(32, byref(direct3d)))
        device = make(direct3d.value, 20, *arguments, None)
        release(direct3d.value)
        return device


DEVICES = {"d3d9": Direct3D9, "d3d9ex": Direct3D9Ex, "d3d10": Direct3D10, "d3d11": Direct3D11}

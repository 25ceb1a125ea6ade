"""Proving a route: GL fills a resource, compute reads and rewrites it, and GL reads it back."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gfxbridge._api.bridge import Bridge
from gfxbridge._api.shared import Shared
from gfxbridge._cli.doctor.report import Trip
from gfxbridge._core.errors import InteropError
from gfxbridge._ffi import U32, Functions
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl import handles
from gfxbridge._graphics.gl.functions import SIGNATURES
from gfxbridge._graphics.gl.window_system import current_binding

_WIDTH, _HEIGHT = 13, 7
_RGBA8, _RGBA32F, _DEPTH32F = 0x8058, 0x8814, 0x8CAC

# The shared resource, and GL's own way to read it into an address. The context's end deletes the GL object.
_Specimen = tuple[Shared, Callable[[int], None]]


def round_trips(bridge: Bridge) -> list[Trip]:
    gl = Functions(SIGNATURES, current_binding().resolve)
    random = np.random.default_rng(0)
    colours = random.integers(0, 256, (_HEIGHT, _WIDTH, 4), np.uint8)
    floats = random.random((_HEIGHT, _WIDTH, 4), np.float32)
    depths = floats[..., :1].copy()

    def generate(call: Callable[..., None]) -> int:
        name = U32()
        call(1, ctypes.byref(name))
        return name.value

    def read_buffer(address: int) -> None:
        gl.glGetBufferSubData(GL.COPY_WRITE_BUFFER, 0, floats.nbytes, address)

    def buffer() -> _Specimen:
        name = generate(gl.glGenBuffers)
        gl.glBindBuffer(GL.COPY_WRITE_BUFFER, name)
        gl.glBufferData(GL.COPY_WRITE_BUFFER, floats.nbytes, floats.ctypes.data, GL.DYNAMIC_DRAW)
        return bridge.share(handles.Buffer(name), dtype=floats.dtype, shape=floats.shape), read_buffer

    def own_buffer() -> _Specimen:
        source, shared = buffer()[0], bridge.buffer(floats.shape, floats.dtype)
        gl.glBindBuffer(GL.COPY_READ_BUFFER, source.name)
        gl.glBindBuffer(GL.COPY_WRITE_BUFFER, shared.name)
        gl.glCopyBufferSubData(GL.COPY_READ_BUFFER, GL.COPY_WRITE_BUFFER, 0, 0, floats.nbytes)
        return shared, read_buffer

    def texture(data: NDArray[Any], internal: int, *pixels: int) -> _Specimen:
        name = generate(gl.glGenTextures)
        gl.glBindTexture(GL.TEXTURE_2D, name)
        gl.glTexParameteri(GL.TEXTURE_2D, GL.TEXTURE_MIN_FILTER, GL.NEAREST)
        gl.glTexImage2D(GL.TEXTURE_2D, 0, internal, _WIDTH, _HEIGHT, 0, *pixels, data.ctypes.data)
        return bridge.share(handles.Texture(name)), lambda address: gl.glGetTexImage(GL.TEXTURE_2D, 0, *pixels, address)

    def renderbuffer() -> _Specimen:
        source = texture(colours, _RGBA8, GL.RGBA, GL.UNSIGNED_BYTE)[0]
        name = generate(extra.glGenRenderbuffers)
        gl.glBindRenderbuffer(GL.RENDERBUFFER, name)
        extra.glRenderbufferStorage(GL.RENDERBUFFER, _RGBA8, _WIDTH, _HEIGHT)
        gl.glBindFramebuffer(GL.READ_FRAMEBUFFER, generate(gl.glGenFramebuffers))
        gl.glFramebufferTexture2D(GL.READ_FRAMEBUFFER, GL.COLOR_ATTACHMENT0, GL.TEXTURE_2D, source.name, 0)
        gl.glBindFramebuffer(GL.DRAW_FRAMEBUFFER, target := generate(gl.glGenFramebuffers))
        gl.glFramebufferRenderbuffer(GL.DRAW_FRAMEBUFFER, GL.COLOR_ATTACHMENT0, GL.RENDERBUFFER, name)
        whole = (0, 0, _WIDTH, _HEIGHT)
        gl.glBlitFramebuffer(*whole, *whole, GL.COLOR_BUFFER_BIT, GL.NEAREST)
        gl.glBindFramebuffer(GL.READ_FRAMEBUFFER, target)
        shared = bridge.share(handles.Renderbuffer(name))
        return shared, lambda address: gl.glReadPixels(*whole, GL.RGBA, GL.UNSIGNED_BYTE, address)

    extra = Functions(
        {"glGenRenderbuffers": SIGNATURES["glGenBuffers"], "glRenderbufferStorage": (None, U32, U32, U32, U32)},
        gl.resolve,
    )
    return [
        _trip("bridge.buffer", floats, own_buffer),
        _trip("buffer", floats, buffer),
        _trip("RGBA8 texture", colours, lambda: texture(colours, _RGBA8, GL.RGBA, GL.UNSIGNED_BYTE)),
        _trip("RGBA32F texture", floats, lambda: texture(floats, _RGBA32F, GL.RGBA, GL.FLOAT)),
        _trip("depth texture", depths, lambda: texture(depths, _DEPTH32F, GL.DEPTH_COMPONENT, GL.FLOAT)),
        _trip("renderbuffer", colours, renderbuffer),
    ]


def _trip(kind: str, contents: NDArray[Any], make: Callable[[], _Specimen]) -> Trip:
    trip = Trip(kind)
    try:
        shared, read_back = make()
        with shared:
            trip.route, trip.copies, trip.reason = shared.route.name, shared.route.copies, shared.route.reason
            seen, returned = shared.read(np.zeros_like(contents)), np.zeros_like(contents)
            # Reversing the rows makes the device run a kernel, and not only copy.
            shared.write(contents[::-1])
            read_back(returned.ctypes.data)
        if not np.array_equal(seen, contents):
            trip.error = "Compute did not see what GL wrote."
        elif not np.array_equal(returned, contents[::-1]):
            trip.error = "GL did not see what compute wrote."
    except InteropError as failure:
        trip.error = str(failure)
    return trip

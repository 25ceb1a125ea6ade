"""gfxbridge on CUDA beside torchgl, cuda.core, raw cuGraphics calls and NumPy, in one run.

Needs an NVIDIA GPU, and torch, moderngl, torchgl, cuda-core and cuda-bindings. Every contender registers its
objects once, and its result is checked before it is timed.
"""

from collections import deque
from contextlib import ExitStack
from importlib.metadata import version
from types import SimpleNamespace

import numpy as np
import torch
import torchgl
from cuda.bindings import driver as cu
from cuda.core import Device, GraphicsResource

import gfxbridge as gb
from gfxbridge._cli.bench import table
from gfxbridge._cli.bench.stage import Stage
from gfxbridge._cli.bench.timing import medians, pipelined
from gfxbridge._cli.headless import headless_context
from gfxbridge._compute.cuda.driver import checked
from gfxbridge._integrations.moderngl_context import attach_moderngl

SECONDS = 0.25
SLOWEST_PIPELINED = 5000  # µs
GL_TEXTURE_2D = 0x0DE1
CAMERAS, CAMERA_SIZE = 64, (256, 256)


class RawResource:
    """cuGraphics calls and nothing else."""

    def __init__(self, resource):
        self.resource = resource

    def __enter__(self):
        checked(cu.cuGraphicsMapResources, 1, self.resource, 0)
        return self.resource

    def __exit__(self, *_):
        checked(cu.cuGraphicsUnmapResources, 1, self.resource, 0)


def tensor_at(address, shape, typestr):
    interface = {"data": (int(address), False), "shape": shape, "typestr": typestr, "version": 3}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")


def report(title, frames):
    def blocking(frame):
        return lambda: (stage.draw(), frame(), finish())

    times = medians({name: blocking(frame) for name, frame in frames.items()}, SECONDS)
    own = times["gfxbridge"]
    lines = [(title, "µs", "× gfxbridge", "pipelined: CPU µs", "µs")]
    for name, frame in frames.items():
        overlapped = ("", "")
        if times[name] < SLOWEST_PIPELINED:
            overlapped = (f"{t:.0f}" for t in pipelined(lambda f=frame: (stage.draw(), f()), finish, SECONDS / 2))
        lines.append((name, f"{times[name]:.0f}", f"{times[name] / own:.2f}", *overlapped))
    print(table(lines), end="\n\n", flush=True)


def finish():
    stage.finish()
    torch.cuda.synchronize()


def texture_writers(size):
    """Each contender's texture, and its way to put a packed RGBA8 tensor there."""
    width, height = size
    names = ("raw cuGraphics", "torchgl", "cuda.core", "NumPy", "NumPy, a new array")
    textures = {name: ctx.texture(size, 4) for name in names}
    raw = RawResource(checked(cu.cuGraphicsGLRegisterImage, textures["raw cuGraphics"].glo, GL_TEXTURE_2D, 2))
    copy = cu.CUDA_MEMCPY2D()
    copy.srcMemoryType, copy.dstMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE, cu.CUmemorytype.CU_MEMORYTYPE_ARRAY
    copy.srcPitch, copy.WidthInBytes, copy.Height = width * 4, width * 4, height

    def by_raw(tensor):
        with raw as resource:
            copy.srcDevice = tensor.data_ptr()
            copy.dstArray = checked(cu.cuGraphicsSubResourceGetMappedArray, resource, 0, 0)
            checked(cu.cuMemcpy2DAsync, copy, 0)

    torchgl.register(textures["torchgl"], "w")

    def by_torchgl(tensor):
        torchgl.map(textures["torchgl"])
        torchgl.to_texture(tensor, textures["torchgl"])
        torchgl.unmap(textures["torchgl"])

    # cuda.core maps only buffers, so the pixels pass through a pixel buffer.
    pixels = ctx.buffer(reserve=width * height * 4)
    registered = GraphicsResource.from_gl_buffer(pixels.glo, flags="write_discard")

    def by_core(tensor):
        with registered.map(stream=core_stream) as mapped:
            checked(cu.cuMemcpyDtoDAsync, int(mapped.handle), tensor.data_ptr(), pixels.size, 0)
        textures["cuda.core"].write(pixels)

    host = torch.empty((height, width, 4), dtype=torch.uint8)

    def by_numpy(tensor):
        textures["NumPy"].write(host.copy_(tensor).numpy())

    def by_new_array(tensor):
        textures["NumPy, a new array"].write(tensor.cpu().numpy())

    writers = (by_raw, by_torchgl, by_core, by_numpy, by_new_array)
    return {name: (textures[name], write) for name, write in zip(names, writers, strict=True)}


def show_tensor(label, size, planar):
    width, height = size
    tensor = torch.rand((3, height, width), device="cuda")
    rgba = torch.full((height, width, 4), 255, dtype=torch.uint8, device="cuda")

    def converted():
        rgba[..., :3] = tensor.clamp(0, 1).mul_(255).round_().permute(1, 2, 0)
        return rgba

    expected = converted().cpu().numpy()
    frames, textures = {}, {}
    for name, route in (("gfxbridge", None), ('gfxbridge, route="external"', "external")):
        textures[name] = ctx.texture(size, 4)
        shared = bridge.share(textures[name], route=route)
        frames[name] = (lambda s=shared: s.write(tensor, layout="CHW")) if planar else (lambda s=shared: s.write(rgba))
    for name, (texture, write) in texture_writers(size).items():
        textures[name] = texture
        frames[name] = (lambda w=write: w(converted())) if planar else (lambda w=write: w(rgba))
    for name, frame in frames.items():
        frame()
        actual = np.frombuffer(textures[name].read(), np.uint8).reshape(expected.shape)
        assert np.array_equal(actual[::-1] if name == "torchgl" else actual, expected), name
    report(f"{label} {'float32 CHW' if planar else 'uint8 HWC'} tensor → RGBA8 texture", frames)


def read_cameras(attachments):
    width, height = CAMERA_SIZE
    colour_of, depth_of = (ctx.texture, ctx.depth_texture)
    if attachments == "renderbuffers":
        colour_of, depth_of = ctx.renderbuffer, ctx.depth_renderbuffer
    cameras = [ctx.framebuffer(colour_of(CAMERA_SIZE, 4), depth_of(CAMERA_SIZE)) for _ in range(CAMERAS)]
    # CUDA cannot register depth. torchgl is given it for free in a float texture, as if a shader had put it there.
    depth_copies = [ctx.texture(CAMERA_SIZE, 1, dtype="f4") for _ in cameras]
    for index, (camera, depth) in enumerate(zip(cameras, depth_copies, strict=True)):
        camera.clear(index / 255, 0, 0, 1, depth=index / CAMERAS)
        depth.write(camera.read(attachment=-1, components=1, dtype="f4"))
    colours = torch.empty((CAMERAS, height, width, 4), dtype=torch.uint8, device="cuda")
    depths = torch.empty((CAMERAS, height, width, 1), device="cuda")
    shared = [
        bridge.share([gb.gl.Framebuffer(camera.glo, part) for camera in cameras], access="r")
        for part in ("color", "depth")
    ]

    def read_all(colour_target, depth_target):
        step = width * height * 4
        for index, camera in enumerate(cameras):
            camera.read_into(colour_target, components=4, write_offset=index * step)
            camera.read_into(depth_target, components=1, attachment=-1, dtype="f4", write_offset=index * step)

    pixel_buffers = [ctx.buffer(reserve=colours.numel()) for _ in range(2)]
    registered = [GraphicsResource.from_gl_buffer(buffer.glo, flags="read_only") for buffer in pixel_buffers]

    def by_core():
        read_all(*pixel_buffers)
        with registered[0].map(stream=core_stream) as colour, registered[1].map(stream=core_stream) as depth:
            for target, source in ((colours, colour), (depths, depth)):
                checked(cu.cuMemcpyDtoDAsync, target.data_ptr(), int(source.handle), colours.numel(), 0)

    host = [colours.cpu(), depths.cpu()]

    def by_numpy():
        read_all(host[0].numpy(), host[1].numpy())
        colours.copy_(host[0])
        depths.copy_(host[1])

    frames = {"gfxbridge": lambda: bridge.read(*shared, out=(colours, depths)), "cuda.core": by_core, "NumPy": by_numpy}
    if attachments == "textures":
        sources = [camera.color_attachments[0] for camera in cameras] + depth_copies
        for texture in sources:
            torchgl.register(texture, "r")

        def by_torchgl():
            for texture in sources:
                torchgl.map(texture)
            for texture, target in zip(sources, [*colours, *depths], strict=True):
                torchgl.to_tensor(texture, target)
            for texture in sources:
                torchgl.unmap(texture)

        frames["torchgl"] = by_torchgl
    steps = torch.arange(CAMERAS, device="cuda")
    for name, frame in frames.items():
        colours.zero_(), depths.zero_()
        frame()
        assert torch.equal(colours[:, 9, 9, 0].long(), steps), name
        assert torch.allclose(depths[:, 9, 9, 0], steps / CAMERAS, atol=1e-6), name
    report(f"{CAMERAS} cameras of 256², colour and depth {attachments} → tensors", frames)


def move_particles():
    shape = (1_000_000, 4)
    names = ("gfxbridge", "raw cuGraphics", "cuda.core", "torchgl", "NumPy")
    buffers = {name: ctx.buffer(np.zeros(shape, "f4")) for name in names}
    shared = bridge.share(buffers["gfxbridge"], dtype="f4", shape=shape)
    raw = RawResource(checked(cu.cuGraphicsGLRegisterBuffer, buffers["raw cuGraphics"].glo, 0))
    registered = GraphicsResource.from_gl_buffer(buffers["cuda.core"].glo)
    torchgl.register(buffers["torchgl"], "w")
    # torchgl and NumPy only copy, so their particles live in a tensor.
    state, host = {name: torch.zeros(shape, device="cuda") for name in names[3:]}, torch.empty(shape)

    def by_gfxbridge():
        with shared.acquire() as view:
            torch.from_dlpack(view).add_(1)

    def by_raw():
        with raw as resource:
            tensor_at(checked(cu.cuGraphicsResourceGetMappedPointer, resource)[0], shape, "<f4").add_(1)

    def by_core():
        with registered.map(stream=core_stream) as mapped:
            torch.from_dlpack(mapped).view(torch.float32).add_(1)

    def by_torchgl():
        state["torchgl"].add_(1)
        torchgl.map(buffers["torchgl"])
        torchgl.to_buffer(state["torchgl"], buffers["torchgl"])
        torchgl.unmap(buffers["torchgl"])

    def by_numpy():
        buffers["NumPy"].write(host.copy_(state["NumPy"].add_(1)).numpy())

    frames = dict(zip(names, (by_gfxbridge, by_raw, by_core, by_torchgl, by_numpy), strict=True))
    for name, frame in frames.items():
        frame()
        assert (np.frombuffer(buffers[name].read(), "f4") == 1).all(), name
    report("a million particles in a vertex buffer", frames)

    def empty(manager):
        def frame():
            with manager():
                pass

        return frame

    managers = (shared.acquire, lambda: raw, lambda: registered.map(stream=core_stream))
    report("an empty hand-off of that buffer", dict(zip(names, map(empty, managers), strict=False)))


def explain_the_floor():
    word, pinned = torch.zeros(1, device="cuda"), torch.zeros(1).pin_memory()
    primary = checked(cu.cuCtxGetCurrent)
    second = checked(cu.cuCtxCreate, None, 0, 0)
    other_word = checked(cu.cuMemAlloc, 1 << 16)
    checked(cu.cuCtxSetCurrent, primary)

    def graphics():
        stage.draw()
        stage.finish()

    def kernel():
        word.add_(1)
        torch.cuda.synchronize()

    def dma():
        word.copy_(pinned, non_blocking=True)
        torch.cuda.synchronize()

    def other_context():
        checked(cu.cuCtxSetCurrent, second)
        checked(cu.cuMemsetD16, other_word, 7, 1 << 15)
        checked(cu.cuCtxSynchronize)
        checked(cu.cuCtxSetCurrent, primary)

    turns = {
        "GL, then GL": (graphics, graphics),
        "a kernel, then a kernel": (kernel, kernel),
        "GL, then a kernel": (graphics, kernel),
        "a kernel, then one in a second CUDA context (no GL)": (kernel, other_context),
        "GL, then a copy-engine transfer": (graphics, dma),
    }
    times = medians({name: lambda pair=pair: (pair[0](), pair[1]()) for name, pair in turns.items()}, SECONDS)
    print(table([("Two empty steps, each waited for", "µs"), *((name, f"{t:.0f}") for name, t in times.items())]))
    checked(cu.cuCtxDestroy, second)


def go_under_the_floor():
    lines = [("\n256² frames drawn and read, per hand-off", "µs a frame")]
    for count in (1, 2, 4, 16):
        targets = [ctx.framebuffer(ctx.texture(CAMERA_SIZE, 4)) for _ in range(count)]
        shared = bridge.share(targets, access="r")
        out = torch.empty(shared.shape, dtype=torch.uint8, device="cuda")

        def frames(targets=targets, shared=shared, out=out):
            for target in targets:
                target.clear()
            shared.read(out)

        lines.append((str(count), f"{pipelined(frames, finish, SECONDS)[1] / count:.0f}"))
    print(table(lines))

    lines = [("\nFrames that compute holds while GL draws the next", "native", "external")]
    for lag in (1, 2, 4):
        lines.append((str(lag), *(f"{overlapped(lag, route):.0f}" for route in ("native", "external"))))
    print(table(lines))


def overlapped(lag, route):
    """µs a frame for a ring of framebuffers, each with a hand-off of its own that ends `lag` frames later."""
    targets = [ctx.framebuffer(ctx.texture(CAMERA_SIZE, 4)) for _ in range(lag + 1)]
    ring = deque((target, bridge.share(target, access="r", route=route), ExitStack()) for target in targets)

    def frame():
        ring.rotate()
        target, shared, block = ring[0]
        block.close()
        target.clear()
        torch.from_dlpack(block.enter_context(shared.acquire())).max()

    total = pipelined(frame, finish, SECONDS)[1]
    for _, _, block in ring:
        block.close()
    return total


if __name__ == "__main__":
    with headless_context():
        ctx = attach_moderngl()
        stage = Stage()
        # moderngl binds this again after each call on another framebuffer, so the stage has something to draw on.
        ctx.simple_framebuffer((1, 1)).use()
        torch.zeros(1, device="cuda")
        Device().set_current()
        core_stream = Device().default_stream
        packages = ("torch", "torchgl", "cuda-core", "cuda-bindings", "moderngl", "numpy")
        print(stage.renderer, stage.version, *(f"{name} {version(name)}" for name in packages), sep=", ", end="\n\n")
        with gb.connect(compute="cuda") as bridge:
            show_tensor("256²", (256, 256), planar=False)
            show_tensor("1080p", (1920, 1080), planar=False)
            show_tensor("4K", (3840, 2160), planar=False)
            show_tensor("4K", (3840, 2160), planar=True)
            move_particles()
            read_cameras("textures")
            read_cameras("renderbuffers")
            explain_the_floor()
            go_under_the_floor()

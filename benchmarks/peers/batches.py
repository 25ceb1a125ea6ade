"""Many images in one hand-off."""

from functools import partial

import numpy as np
import torch
from cuda.bindings import driver as cu

import gfxbridge as gb
from peers import lists
from peers.bench import FLOOR, OURS, contents, noise, require
from peers.contenders import RAW, checked, many_by_raw, many_by_torchgl, register_with_core, upright

_CAMERAS, _SIZE = 64, (256, 256)


def _list_by_numpy(bench, textures, tensor, writes):
    host = tensor.cpu().pin_memory()
    pairs = list(zip(textures, host.numpy(), strict=True))
    if writes:
        return lambda: (host.copy_(tensor), [texture.write(array) for texture, array in pairs])
    return lambda: ([texture.read_into(array) for texture, array in pairs], tensor.copy_(host))


def small_textures(bench):
    movers = {OURS: lists.by_gfxbridge, RAW: many_by_raw, "torchgl": many_by_torchgl, "NumPy": _list_by_numpy}
    for verb, steps in ("write", "kernel → write → draw"), ("read", "draw → read → kernel"):
        with bench.row():
            frames = {
                name: lists.checked_frame(bench, name, mover, verb == "write", partial(upright, name, axis=1))
                for name, mover in movers.items()
            }
            bench.compare(f"{lists.COUNT} textures of {lists.SIDE}²: {steps}", frames)


def captured_frames(bench):
    """How the floor is spread over the pictures in one hand-off."""
    picture = bench.texture(_SIZE, data=noise((*_SIZE, 4)).cpu().numpy())
    canvas, shared = bench.canvas(picture), bench.share(picture, access="r")

    def frame_of(count):
        frames, batch = bench.bridge.frames(shared, count), noise((count, *_SIZE, 4))
        bench.later(frames.close)

        def frame():
            for slot in range(count):
                bench.draw(target=canvas)
                frames.capture(slot)
            frames.read(batch)
            batch.add_(1)

        frame()
        require((batch.cpu().numpy() == contents(picture) + 1).all(), f"{count} frames")
        return frame

    frames = {f"{count} in a hand-off": frame_of(count) for count in (1, 2, 4, 16, 64)}
    bench.compare("256² pictures: (draw → capture) each → read → kernel", frames)


def _read_pixels(rig, colour, depth):
    step = _SIZE[0] * _SIZE[1] * 4
    for index, camera in enumerate(rig):
        camera.read_into(colour, components=4, write_offset=index * step)
        camera.read_into(depth, components=1, attachment=-1, dtype="f4", write_offset=index * step)


def _by_gfxbridge(bench, rig, out):
    handles = ([gb.gl.Framebuffer(camera.glo, part) for camera in rig] for part in ("color", "depth"))
    shared = [bench.share(each, access="r") for each in handles]
    return lambda: bench.bridge.read(*shared, out=out)


def _by_core(bench, rig, out):
    buffers = [bench.own(bench.ctx.buffer(reserve=tensor.nbytes)) for tensor in out]
    mappings = [register_with_core(bench, buffer, flags="read_only") for buffer in buffers]

    def read():
        _read_pixels(rig, *buffers)
        with mappings[0]() as colour, mappings[1]() as depth:
            for target, source in zip(out, (colour, depth), strict=True):
                checked(cu.cuMemcpyDtoDAsync, target.data_ptr(), int(source.handle), target.nbytes, 0)

    return read


def _by_numpy(bench, rig, out):
    hosts = [tensor.cpu().pin_memory() for tensor in out]

    def read():
        _read_pixels(rig, *(host.numpy() for host in hosts))
        for target, host in zip(out, hosts, strict=True):
            target.copy_(host)

    return read


def _with_free_depth(many, bench, rig, out):
    """CUDA cannot register depth. These peers are given it in float textures, as if a shader had put it there."""
    depths = [camera.read((0, 0, *_SIZE), attachment=-1, components=1, dtype="f4") for camera in rig]
    sources = [camera.color_attachments[0] for camera in rig]
    sources += [bench.texture(_SIZE, 1, data=depth, dtype="f4") for depth in depths]
    return many(bench, sources, [*out[0], *out[1]], False)


def _camera_frame(bench, name, reader, colour_of, depth_of):
    """Only the first camera is drawn anew, since 64 draws would time the renderer."""
    rig = [bench.canvas(bench.own(colour_of(_SIZE, 4)), bench.own(depth_of(_SIZE))) for _ in range(_CAMERAS)]
    for index, camera in enumerate(rig):
        camera.clear(index / 255, 0, 0, 1, depth=index / _CAMERAS, viewport=_SIZE)
    expected = np.empty((_CAMERAS, *_SIZE, 4), "u1"), np.empty((_CAMERAS, *_SIZE, 1), "f4")
    colours, depths = out = [torch.tensor(each, device="cuda").zero_() for each in expected]
    read = reader(bench, rig, out)

    def frame():
        bench.draw(target=rig[0])
        read()
        colours.add_(1)

    frame()
    _read_pixels(rig, *expected)
    require(np.array_equal(expected[0][:, -1, -1, 0], np.arange(_CAMERAS)), "GL")
    require(np.array_equal(upright(name, colours.cpu().numpy(), axis=1), expected[0] + 1), name)
    require(np.allclose(upright(name, depths.cpu().numpy(), axis=1), expected[1], rtol=0, atol=1e-6), name)
    return frame


def cameras(attachments, bench):
    ctx = bench.ctx
    readers = {
        OURS: _by_gfxbridge,
        RAW: partial(_with_free_depth, many_by_raw),
        "cuda.core": _by_core,
        "NumPy": _by_numpy,
    }
    makers = ctx.renderbuffer, ctx.depth_renderbuffer
    if attachments == "textures":
        makers, readers["torchgl"] = (ctx.texture, ctx.depth_texture), partial(_with_free_depth, many_by_torchgl)
    frames = {name: _camera_frame(bench, name, reader, *makers) for name, reader in readers.items()}
    title = f"{_CAMERAS} cameras of 256², colour and depth {attachments}: draw → read → kernel"
    times, _ = bench.compare(title, frames)
    bench.judge("× the floor", times[OURS] / times[FLOOR], most=2.5 if attachments == "textures" else 4)

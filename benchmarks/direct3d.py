"""A 1080p Direct3D 11 texture → OpenCL kernel → texture, against a hand-written staging copy.

On Windows: python benchmarks/direct3d.py
On Linux:   tests/windows/wine.sh python benchmarks/direct3d.py
"""

import argparse
import ctypes
import sys
import warnings
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pyopencl as cl

import gfxbridge as gb
from gfxbridge._cli.bench.timing import medians
from gfxbridge._compute.opencl.api import loader

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from windows import direct3d as d3d

KERNEL = "kernel void invert(global uint *texels) { texels[get_global_id(0)] ^= 0xFFFFFFFF; }"
MAP_READ, MAP_WRITE = 1, 2
HAND_WRITTEN = "hand-written"


def hand_written(device, texture, queue, invert):
    """What a careful programmer writes: reused resources, and OpenCL copying straight from and to the mappings."""
    height, width, _ = texture.data.shape
    down, up = (
        device.texture((height, width), usage=d3d.STAGING, bind=0, cpu=cpu).pointer
        for cpu in (d3d.CPU_READ, d3d.CPU_WRITE)
    )
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, texture.data.nbytes)
    rectangle = {"buffer_origin": (0, 0), "host_origin": (0, 0), "region": (width * 4, height)}

    def copy(mapping, *, inward):
        host = (ctypes.c_ubyte * (mapping.row_pitch * height)).from_address(mapping.address)
        padded = {} if mapping.row_pitch == width * 4 else {**rectangle, "host_pitches": (mapping.row_pitch,)}
        cl.enqueue_copy(queue, *((buffer, host) if inward else (host, buffer)), **padded)

    def frame():
        device.command("CopyResource", down, texture.pointer)
        with device.mapped(down, "Texture2D", 0, MAP_READ) as mapping:
            copy(mapping, inward=True)
        invert(queue, (width * height,), None, buffer)
        with device.mapped(up, "Texture2D", 0, MAP_WRITE) as mapping:
            copy(mapping, inward=False)
        device.command("CopyResource", texture.pointer, up)

    return frame


def bridged(shared, queue, invert):
    def frame():
        with shared.acquire() as view:
            invert(queue, (view.size // 4,), None, view.data)

    return frame


def finished(device, frame):
    """The frame, and then a wait for Direct3D, so that no contender leaves work for the next one's clock."""
    query = device.keep(d3d.make(device.pointer, device.slots["Query"], d3d.words(0, 0)))
    end, get_data = 28, 29

    def run():
        frame()
        d3d.call(device.context, end, query)
        while d3d.call(device.context, get_data, query, None, 0, 0):
            ctypes.windll.kernel32.SwitchToThread()

    return run


def count_creations(device, undo):
    """Counts from now on. It must precede connect(), which looks the functions up."""
    created = Counter()

    def counting(api):
        def call(original, *arguments):
            created[api] += 1
            return original(*arguments)

        return call

    for kind, arguments in ("Buffer", 3), ("Texture2D", 3), ("Texture3D", 3), ("Query", 2):
        undo.enter_context(d3d.replaced_method(device.pointer, device.slots[kind], arguments, counting("Direct3D")))
    for name in "clCreateBuffer", "clCreateImage":
        setattr(loader(), name, partial(counting("OpenCL"), getattr(loader(), name)))
    return created


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=5, help="for each contender (default: 5)")
    parser.add_argument("--size", type=int, nargs=2, default=(1920, 1080), metavar=("WIDTH", "HEIGHT"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", cl.CompilerWarning)

    device = d3d.Direct3D11()
    texture = device.texture(options.size[::-1], bind=d3d.SHADER_RESOURCE | d3d.RENDER_TARGET)
    with ExitStack() as undo:
        created = count_creations(device, undo)
        bridge = undo.enter_context(gb.connect(device.handle, "opencl"))
        invert = cl.Program(bridge.context, KERNEL).build().invert
        frames = {HAND_WRITTEN: hand_written(device, texture, bridge.queue, invert)}
        for route in None, "staged":
            shared = bridge.share(texture.handle, route=route)
            frames[f"{shared.route.name}{', forced' if route else ''}"] = bridged(shared, bridge.queue, invert)

        for name, frame in frames.items():
            before = texture.read()
            frame()
            if not np.array_equal(texture.read(), ~before):
                sys.exit(f"{name} gave wrong pixels")
        frames = {name: finished(device, frame) for name, frame in frames.items()}
        if set(created) != {"Direct3D", "OpenCL"}:
            sys.exit("Creations are not being counted")
        created.clear()
        times = medians(frames, options.seconds)

        print(f"{bridge}, {options.size[0]}x{options.size[1]} RGBA8")
        for name, time in times.items():
            print(f"{name:<16}{time / 1000:8.2f} ms{time / times[HAND_WRITTEN]:7.2f} x")
        print(f"created during the frames: {created['Direct3D']} Direct3D and {created['OpenCL']} OpenCL objects")


if __name__ == "__main__":
    main()

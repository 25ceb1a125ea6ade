"""What the Direct3D tests have in common."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from windows import direct3d as d3d
from windows.direct3d import noise, same

TESTS = Path(__file__).parents[1]

# The formats with one, two and four channels of each type, from dxgiformat.h.
FAMILIES = {
    "u1": [(61, 49, 28), (62, 50, 30), (60, 48, 27)],
    "i1": [(63, 51, 31), (64, 52, 32)],
    "u2": [(56, 35, 11), (57, 36, 12)],
    "i2": [(58, 37, 13), (59, 38, 14)],
    "u4": [(42, 17, 3)],
    "i4": [(43, 18, 4)],
    "f2": [(54, 34, 10)],
    "f4": [(41, 16, 2), (39, 15, 1)],
}
DXGI_TEXELS = [
    *(
        (number, dtype, channels)
        for dtype, rows in FAMILIES.items()
        for row in rows
        for number, channels in zip(row, (1, 2, 4), strict=True)
    ),
    *((number, "u1", 4) for number in (29, 87, 90, 91)),
    *[(53, "u2", 1), (33, "u2", 2), (9, "f2", 4), (65, "u1", 1)],
    *[(5, "f4", 3), (6, "f4", 3)],
]
USAGES = {
    "default": {},
    "dynamic": {"usage": d3d.DYNAMIC, "cpu": d3d.CPU_WRITE},
    "staging-r": {"usage": d3d.STAGING, "bind": 0, "cpu": d3d.CPU_READ},
    "staging-w": {"usage": d3d.STAGING, "bind": 0, "cpu": d3d.CPU_WRITE},
    "staging-rw": {"usage": d3d.STAGING, "bind": 0, "cpu": d3d.CPU_READ | d3d.CPU_WRITE},
}
D3D9_TEXELS = [
    *[(50, "u1", 1), (81, "u2", 1), (111, "f2", 1), (114, "f4", 1), (28, "u1", 1)],
    *[(51, "u1", 2), (34, "u2", 2), (112, "f2", 2), (115, "f4", 2)],
    *[(number, "u1", 4) for number in (32, 33, 21, 22)],
    *[(36, "u2", 4), (113, "f2", 4), (116, "f4", 4)],
]
KINDS = {
    "system memory": lambda device: device.texture(pool=2),
    "render target": lambda device: device.render_target().filled(),
    "texture": lambda device: device.texture_level(),
    "render target texture": lambda device: device.texture_level(usage=1),
    "dynamic texture": lambda device: device.texture_level(usage=0x200),
}


def on(*versions):
    return pytest.mark.parametrize("device", versions, indirect=True)


on_dxgi, on_d3d9 = on("d3d10", "d3d11"), on("d3d9", "d3d9ex")


def assert_round_trip(side, resource, index=0):
    """Compute sees one part's bits, Direct3D then sees compute's, and no other part changes."""
    shared, original = side.share(resource.part(index)), resource.parts[index]
    fresh = noise(original.shape, original.dtype, seed=99)
    with shared.acquire() as view:
        assert same(side.get(view), original)
        side.put(view, fresh)
    for other, part in enumerate(resource.parts):
        assert same(resource.read(other), fresh if other == index else part)
    resource.parts[index] = fresh
    return shared


def assert_parts_and_frames_follow_the_whole(side, texture):
    """The whole stays on the side's route, while its parts and frames take one that copies through the host."""
    shared, expected = assert_round_trip(side, texture), texture.parts[0]
    frames = side.bridge.frames(shared, 1)
    frames.capture(0)
    assert (shared.route.name, frames.route.copies) == (side.route, "host")
    with shared[1:3, 2:].acquire() as view:
        assert same(side.get(view), expected[1:3, 2:])
        side.put(view, ~expected[1:3, 2:])
    assert same(frames.read(np.empty(frames.shape, "u1"))[0], expected)
    expected[1:3, 2:] ^= 255
    with shared.acquire() as view:
        assert same(side.get(view), expected)
    assert same(texture.read(), expected)


def python(*arguments, status=0):
    """What a new interpreter prints. It can import the test packages."""
    result = subprocess.run([sys.executable, *arguments], cwd=TESTS, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result.stdout

"""What the Direct3D tests have in common."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from windows.direct3d import noise, same

TESTS = Path(__file__).parents[1]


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

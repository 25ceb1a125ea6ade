"""What the Direct3D tests have in common."""

import subprocess
import sys
from pathlib import Path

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


def python(*arguments, status=0):
    """What a new interpreter prints. It can import the test packages."""
    result = subprocess.run([sys.executable, *arguments], cwd=TESTS, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result.stdout

"""What the Direct3D tests have in common."""

import pytest

from windows.direct3d import noise, same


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

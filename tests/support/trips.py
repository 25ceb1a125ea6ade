"""Hand-offs that many tests make, checked against the oracle's own reading of the resource."""

import numpy as np
import pytest

from support.formats import FORMATS, assert_same_bits, random_array
from support.objects import exists

# One of each texel size and kind.
SAMPLE = ("R8", "RG8_SNORM", "RGB8", "RGBA8", "RGB16F", "RGBA16UI", "RGB32F", "RGBA32I", "DEPTH24_STENCIL8")

where_it_exists = pytest.mark.only(lambda case: exists(case.profile, case.target, FORMATS[case.format]))


def round_trip(side, resource, shared):
    """Two blocks on an image or a buffer. The first makes its calls one by one, and the second replays them."""
    (_image_trips if hasattr(resource, "format") else _buffer_trips)(side, resource, shared)


def _image_trips(side, image, shared):
    as_shared, old = getattr(image.format, "colours", np.asarray), image.data
    assert (shared.shape, shared.dtype) == (as_shared(old).shape, as_shared(old).dtype)
    for new in image.random(2), image.random(1):
        with shared.acquire() as view:
            seen = side.get(view)
            side.put(view, as_shared(new))
        image.format.assert_same(seen, as_shared(old))
        image.assert_holds(old := new)


def _buffer_trips(side, buffer, shared):
    for seed in 2, 1:
        old, new = buffer.read(), random_array(shared.shape, shared.dtype, seed=seed)
        with shared.acquire() as view:
            seen = side.get(view)
            side.put(view, new)
        assert_same_bits(seen, old.view(shared.dtype).reshape(shared.shape))
        assert_same_bits(buffer.read(), new.reshape(-1).view("u1"))


def assert_every_use_raises(shared, error, match):
    for use in (shared.acquire().__enter__, shared.read, lambda: shared.write(np.zeros(shared.shape, shared.dtype))):
        with pytest.raises(error, match=match):
            use()

"""CUDA goes on sharing the storage that an object had when it was registered. None of that may show."""

import numpy as np
import pytest

import gfxbridge as gb

pytestmark = pytest.mark.gpu


@pytest.fixture
def ctx(context):
    from gfxbridge._integrations.moderngl_context import attach_moderngl

    return attach_moderngl()


@pytest.fixture
def bridge(context):
    with gb.connect(compute="cuda") as made:
        yield made


def test_a_texture_that_grows_mipmaps(ctx, bridge):
    texture = ctx.texture((64, 64), 4)
    shared = bridge.share(texture, route="native")
    shared.write(np.full(shared.shape, 1, "u1"))
    texture.build_mipmaps()
    texture.write(bytes([2]) * 64 * 64 * 4)
    assert (shared.read().get() == 2).all()
    shared.write(np.full(shared.shape, 3, "u1"))
    assert set(texture.read()) == {3}


def test_a_texture_that_is_defined_again(objects, bridge):
    image = objects.image()
    shared = bridge.share(image.handle, route="native")
    shared.read()
    image.define(image.extents)
    image.fill(~image.data)
    np.testing.assert_array_equal(shared.read().get(), ~image.data)


def test_an_orphaned_buffer_is_followed_in_every_batch(ctx, bridge):
    buffer = ctx.buffer(reserve=4096)
    shared, other = bridge.share(buffer, route="native"), bridge.buffer(4, "u1")
    for value in range(1, 5):
        buffer.orphan()
        buffer.write(bytes([value]) * 4096)
        with bridge.acquire(*[shared, other][: 1 + value % 2]) as (view, *_):
            assert (view.get() == value).all()

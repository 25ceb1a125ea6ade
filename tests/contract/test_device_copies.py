"""What the device routes do only for large buffers, for large batches, or on one driver."""

import itertools

import numpy as np
import pytest
from support import enums as GL
from support import state
from support.formats import assert_same_bits, random_array
from support.objects import read_buffer
from support.trips import round_trip

import gfxbridge as gb

pytestmark = pytest.mark.only(lambda case: case.route in ("native", "external"))


@pytest.mark.parametrize("nbytes", [1 << 20, (1 << 20) + 13])
def test_a_large_buffer_is_copied_whole_and_leaves_the_hosts_bindings(side, objects, nbytes):
    gl, (first, second) = objects.gl, random_array((2, nbytes))
    buffer, bystander = objects.buffer(first), objects.buffer(random_array(1024))
    if objects.context.profile != "gl33":
        gl.BindBufferRange(GL.SHADER_STORAGE_BUFFER, 1, bystander.name, 256, 512)
    before = state.snapshot(gl)
    with side.share(buffer).acquire() as view:
        assert_same_bits(side.get(view), first)
        side.put(view, second)
    assert state.snapshot(gl) == before
    assert_same_bits(buffer.read(), second)


@pytest.mark.only(lambda case: case.profile in ("core", "compat"))
@pytest.mark.parametrize("unit", range(8))
def test_a_texture_that_the_host_has_on_an_image_unit_stays_there_and_can_be_read(side, objects, unit):
    gl, theirs = objects.gl, objects.image(immutable=True)
    gl.BindImageTexture(unit, theirs.name, 0, 0, 0, GL.READ_ONLY, GL.R32F)
    side.share(objects.image(seed=1)).read()
    assert gl.ask("GetIntegeri_v", GL.IMAGE_BINDING_NAME, unit) == theirs.name
    theirs.assert_holds(theirs.data)


@pytest.mark.parametrize("kind", ["texture", "buffer"])
def test_what_one_binding_cannot_hold_moves_in_parts(side, objects, monkeypatch, kind):
    monkeypatch.setitem(vars(side.bridge._engine.graphics.shaders), "largest_buffer", 300_000)
    if kind == "texture":
        image = objects.image("RG32UI", extents=(1001, 67))
        round_trip(side, image, side.share(image))
    else:
        buffer = objects.buffer(random_array(999_999))
        round_trip(side, buffer, side.share(buffer))


def test_every_readback_of_an_aliased_buffer_is_fresh(side, objects):
    """NVIDIA's driver would answer all but the first from a copy in host memory."""
    shared = side.buffer(256, "u4")
    for frame in range(1, 4):
        with shared.acquire() as view:
            side.put(view, np.full(256, frame, "u4"))
        assert (read_buffer(objects.context, shared.name, 256, "u4") == frame).all()


@pytest.mark.parametrize("when", ["before", "inside"])
@pytest.mark.parametrize("change", ["deleted", "resized"])
def test_a_change_to_one_image_of_many_is_named(side, objects, change, when):
    images = [objects.image() for _ in range(4)]
    shared = side.share(images)
    shared.read()
    spoil = images[2].delete if change == "deleted" else lambda: images[2].define((3, 3))
    if when == "before":
        spoil()
    with pytest.raises(gb.ResourceError, match=f"texture {images[2].name} was {change}"), shared.acquire():
        assert when == "inside"
        spoil()
    images[3].assert_holds(images[3].data)


@pytest.mark.only(lambda case: not (case.immutable and case.profile.startswith("gl33")))
@pytest.mark.parametrize("immutable", [False, True])
@pytest.mark.parametrize("count", [1, 4])
def test_any_base_and_last_level(side, objects, immutable, count):
    """Image units and samplers reach no level outside the two, and none at all if the base is above the last."""
    filters = GL.NEAREST, GL.NEAREST_MIPMAP_NEAREST
    for level, base, last, minifying in itertools.product((0, 1), (0, 1, 2), (0, 1, 1000), filters):
        images = [objects.image("RGBA8", "2d", (6, 5), immutable=immutable, level=level) for _ in range(count)]
        shared, new = side.share(images), random_array((count, 6, 5, 4), seed=1)
        for image in images:
            image.set(GL.TEXTURE_BASE_LEVEL, base)
            image.set(GL.TEXTURE_MAX_LEVEL, last)
            image.set(GL.TEXTURE_MIN_FILTER, minifying)
        shared.write(new)
        assert_same_bits(np.stack([image.read() for image in images]), new)
        assert_same_bits(side.get(shared.read()), new)
        side.close_shared()

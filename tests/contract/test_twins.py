"""One object that is shared twice may lose no write."""

import pytest
from support.formats import assert_same_bits

import gfxbridge as gb


def refused():
    return pytest.raises(gb.OwnershipError, match="another share of the same object")


def test_two_writable_shares_are_refused(side, objects):
    image, other = objects.image(), objects.image()
    first, second, listed = side.share(image), side.share(image), side.share([other, image])
    for pair in (first, second), (listed, first), (first[2:], second[:3]), (listed[1, :1], second):
        with refused(), side.bridge.acquire(*pair):
            pass
        with pair[0].acquire(), refused(), pair[1].acquire():
            pass
    with first.acquire(), refused():
        second.write(image.random(1))
    image.assert_holds(image.data)


def test_so_are_those_of_two_bridges(side, objects):
    image, new = objects.image(), objects.image().random(1)
    first = side.share(image)
    with gb.connect(compute="cpu") as other:
        second = other.share(image.handle)
        for outer, inner in (first, second), (second, first):
            with outer.acquire(), refused(), inner.acquire():
                pass
            with outer.acquire(), refused():
                inner.write(new)
        with first[:2].acquire() as top, second[2:].acquire() as bottom:
            side.put(top, new[:2])
            bottom[:] = new[2:]
    image.assert_holds(new)


def test_the_same_name_in_another_context_is_another_object():
    with gb.gl.Context(), gb.connect(compute="cpu") as one, one.texture((4, 4, 4), "u1").acquire():  # noqa: SIM117
        with gb.gl.Context(), gb.connect(compute="cpu") as other, other.texture((4, 4, 4), "u1").acquire():
            pass


def test_a_framebuffer_s_attachment_is_its_texture(side, objects):
    image = objects.image()
    attached = side.share(gb.gl.Framebuffer(objects.framebuffer(image)))
    with refused(), side.bridge.acquire(side.share(image), attached):
        pass


def test_what_cannot_lose_a_write_still_works(side, objects):
    image, other = objects.image(), objects.image()
    first, second, reader = side.share(image), side.share(image), side.share(image, access="r")
    listed, new = side.share([other, image]), image.random(1)
    with side.bridge.acquire(first[:2], second[2:], listed[0], reader) as (top, bottom, _, before):
        side.put(top, new[:2])
        side.put(bottom, new[2:])
        assert_same_bits(side.get(before), image.data)
    image.assert_holds(new)
    first.close()
    with side.bridge.acquire(second, side.share(other)) as (view, _):
        side.put(view, image.data)
    image.assert_holds(image.data)

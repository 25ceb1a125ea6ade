"""Driver calls that a frame must not repeat, since they would set its pace."""

import pytest

from reliability import spy


@pytest.mark.parametrize(("side_texels", "blits"), [(84, 1), (256, 16)])
def test_only_small_pictures_share_a_resolve(rig, objects, side_texels, blits):
    image, names = objects.image(target="renderbuffer", extents=(side_texels, side_texels), samples=4), []
    with rig.audit(), (side := rig.connect()).bridge:
        frames = side.bridge.frames(side.share(image, access="r"), 16)
        with spy.also(lambda call: (names.append(call.name), call.proceed())[1]):
            for slot in range(16):
                frames.capture(slot)
            frames.read()
    assert names.count("glBlitFramebuffer") == blits

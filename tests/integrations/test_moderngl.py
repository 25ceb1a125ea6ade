import numpy as np
import pytest

import gfxbridge as gb

from .arrays import ON_ANY_MACHINE, contents, noise

pytestmark = pytest.mark.parametrize("bridge", ON_ANY_MACHINE, indirect=True)


@pytest.mark.parametrize(
    ("shape", "make"),
    [
        ((24,), lambda gl, data: gl.buffer(data)),
        ((3, 5, 3), lambda gl, data: gl.texture((5, 3), 3, data)),
        ((2, 3, 5, 4), lambda gl, data: gl.texture3d((5, 3, 2), 4, data)),
        ((2, 3, 5, 1), lambda gl, data: gl.texture_array((5, 3, 2), 1, data)),
    ],
    ids=["buffer", "texture", "3d", "array"],
)
def test_objects_go_both_ways(host, bridge, shape, make):
    resource = make(host, noise(*shape))
    shared = bridge.share(resource)
    np.testing.assert_array_equal(contents(shared), noise(*shape))
    shared.write(noise(*shape, seed=1))
    assert resource.read() == noise(*shape, seed=1).tobytes()


@pytest.mark.parametrize("samples", [0, 4])
def test_render_targets(host, bridge, samples):
    for target in (host.renderbuffer((5, 3), samples=samples), host.texture((5, 3), 4, samples=samples)):
        frame = host.framebuffer(target)
        frame.clear(1, 0.2, 0, 1)
        for each in (target, frame):
            assert (contents(bridge.share(each, access="r")) == (255, 51, 0, 255)).all()


def test_release_is_noticed(host, bridge):
    buffer = host.buffer(reserve=8)
    shared = bridge.share(buffer)
    buffer.release()
    with pytest.raises(gb.ResourceError, match="deleted"):
        shared.read()
    with pytest.raises(gb.ResourceError, match="already deleted"):
        bridge.share(buffer)


def test_a_cube_map_is_shared_by_its_faces(host, bridge):
    cube, positive_x = host.texture_cube((2, 2), 4, noise(6, 2, 2, 4)), 0x8515
    with pytest.raises(gb.ArgumentError, match="one face at a time"):
        bridge.share(cube)
    faces = bridge.share([gb.gl.Texture(cube.glo, positive_x + face) for face in range(6)])
    np.testing.assert_array_equal(contents(faces), noise(6, 2, 2, 4))


def test_a_framebuffer_whose_attachment_was_released_is_refused(host, bridge):
    attachment = host.texture((4, 4), 4)
    shared = bridge.share(host.framebuffer(attachment))
    attachment.release()
    host.texture((4, 4), 4)
    with pytest.raises(gb.ResourceError, match="deleted"):
        shared.read()

"""MuJoCo's worlds, and their pictures by `mujoco.Renderer`, which is the oracle bit for bit."""

import inspect
import itertools

import numpy as np
import pytest

from gfxbridge._graphics.gl.window_system import context_set_aside

HEIGHT, WIDTH = 37, 51
EVERYTHING = {"depth": True, "segmentation": True}
on_each_machine = pytest.mark.parametrize("compute", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


def world_of(mujoco, model):
    world = mujoco.MjData(model)
    mujoco.mj_forward(model, world)
    return world


def on_host(array):
    if type(array).__module__ == "torch":
        return array.cpu().numpy()
    return array.get() if hasattr(array, "get") else array


def _metres(mujoco, renderer):
    renderer.enable_depth_rendering()
    metres = renderer.render()
    if renderer.scene.camera[0].orthographic and "orthographic" not in inspect.getsource(mujoco.Renderer.render):
        # Older versions take every camera for a perspective one.
        mujoco.mjr_readPixels(None, metres, renderer._rect, renderer._mjr_context)
        near, far = np.float32([renderer.scene.camera[0].frustum_near, renderer.scene.camera[0].frustum_far])
        return (far - metres[::-1].astype("f8") * (far - near)).astype("f4")
    return metres


def by_mujoco(mujoco, worlds, camera=-1, option=None, flags=None, size=(HEIGHT, WIDTH), room=500):
    """Colours, depths and objects, from a new renderer for each model. `camera` may be a list."""
    pictures = colours, depths, objects = [], [], []
    views = zip(worlds, camera if isinstance(camera, list) else itertools.repeat(camera), strict=False)
    for model, alike in itertools.groupby(views, lambda view: view[0].model):
        with context_set_aside(), mujoco.Renderer(model, *size, max_geom=room) as renderer:
            if flags is not None:
                renderer.scene.flags[:] = flags
            for world, viewpoint in alike:
                renderer.update_scene(world, viewpoint, option)
                assert renderer.scene.ngeom < room
                renderer.disable_segmentation_rendering()
                colours.append(renderer.render())
                depths.append(_metres(mujoco, renderer))
                renderer.enable_segmentation_rendering()
                objects.append(renderer.render())
    return [np.stack(each) for each in pictures]


def assert_equal(batch, expected):
    for ours, theirs in zip(batch, expected, strict=True):
        if theirs is None:
            assert ours is None
        else:
            np.testing.assert_array_equal(on_host(ours), theirs, strict=True)


def how_many_differ(pictures):
    return len({picture.tobytes() for picture in pictures})

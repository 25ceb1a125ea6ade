"""The kernels that address CUDA arrays. Only Direct3D 11 uses them, so here a GL texture stands in for its textures."""

import numpy as np
import pytest
from support import video

import gfxbridge as gb
from gfxbridge._compute.cuda import native
from gfxbridge._compute.cuda.driver import checked, cu

pytestmark = pytest.mark.gpu

SURFACE_LOAD_STORE = 4


@pytest.fixture
def bridge(context, monkeypatch):
    def register_image(name, description, access):
        return int(checked(cu.cuGraphicsGLRegisterImage, name.handle, name.target, SURFACE_LOAD_STORE))

    monkeypatch.setitem(native.REGISTRARS, "gl", register_image)
    with gb.connect(compute="cuda") as made:
        made._engine.graphics.has_staging_buffers = False
        yield made


@pytest.mark.parametrize("target", ["2d", "3d"])
@pytest.mark.parametrize("format", ["R8", "RG16", "RGBA8", "RGBA16F", "R32F", "RGBA32UI"])
def test_surfaces_are_read_written_and_viewed(objects, bridge, format, target):
    image = objects.image(format, target)
    shared = bridge.share(image.handle, route="native")
    assert shared._array.link.memory.is_image
    assert shared.read().get().tobytes() == image.data.tobytes()
    other = image.random(1)
    shared.write(other)
    image.assert_holds(other)
    with shared.acquire() as view:
        assert np.asarray(view).tobytes() == other.tobytes()
    image.assert_holds(other)


@pytest.mark.parametrize(("target", "extents"), [("2d", (6, 12)), ("3d", (3, 4, 6))])
def test_video_in_surfaces(objects, bridge, target, extents):
    image, frame = objects.image("RGBA8", target, extents), video.random_frame("NV12", extents)
    shared = bridge.share(image.handle, route="native")
    assert shared._array.link.memory.is_image
    samples = video.samples_of(shared.read(channels="NV12").get(), "NV12")
    for actual, exact in zip(samples, video.encoded(image.data[..., :3] / 255, "NV12"), strict=True):
        assert np.abs(actual - exact).max() <= 0.51
    shared.write(frame, channels="NV12")
    assert np.abs(image.read()[..., :3] - 255 * video.decoded(frame, "NV12")).max() <= 0.51

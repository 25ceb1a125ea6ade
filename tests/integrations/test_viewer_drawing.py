"""What the viewer draws, with no window, so that it runs on a GPU too. The oracles are matplotlib and GL's readback."""

from contextlib import closing

import cmap
import numpy as np
import pytest
import torch
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, Normalize
from support import video

import gfxbridge as gb
from gfxbridge._cli.headless import headless_context
from gfxbridge._integrations.moderngl_context import attach_moderngl
from gfxbridge._viewer.painter import Painter

from .arrays import as_grid, noise

STEPS = noise(9, 70).astype(int)
STEPS[0, :2] = 0, 255
# Half-way between a 256-colour map's steps, so that no rounding decides the colour.
METRES = ((STEPS + 0.5) / 32 + 2).astype("f4")
BATCH = noise(5, 6, 7, 3)


class Screen:
    def __init__(self, gl, painter, device):
        self.gl, self.painter, self.device = gl, painter, device

    def show(self, array, **options):
        if isinstance(array, np.ndarray) and self.device == "cuda":
            array = torch.from_numpy(array.copy()).cuda()
        picture = self.painter.take(array, **options)
        if getattr(array, "is_cuda", False):
            assert picture.route.copies != "host"
        return self.look()

    def look(self):
        width, height = size = self.painter.picture.grid.size
        framebuffer = self.gl.simple_framebuffer(size)
        framebuffer.use()
        self.painter.draw(size)
        pixels = np.frombuffer(framebuffer.read(), "u1").reshape(height, width, 3)[::-1]
        self.gl.simple_framebuffer((1, 1)).use()
        assert self.gl.error == "GL_NO_ERROR"
        return pixels


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def screen(request):
    with headless_context(), closing(Painter()) as painter:
        yield Screen(attach_moderngl(), painter, request.param)


def assert_near(pixels, colours):
    """`colours` run from 0 to 1, and may be grey or have an alpha. NVIDIA rounds a little way from the half."""
    colours = np.dstack([colours] * 3) if colours.ndim == 2 else colours
    colours = colours[..., :3] * colours[..., 3:] if colours.shape[-1] == 4 else colours
    assert pixels.shape == colours.shape
    assert np.abs(pixels - colours * 255).max() <= 0.6


@pytest.mark.parametrize(
    ("values", "limits"),
    [
        (METRES, (3, 9)),
        (METRES, (9.0, 3.0)),
        (METRES.astype("f8") * 1e-20, np.array([3e-20, 9e-20])),
        (METRES.astype("f2"), [torch.tensor(3), 9]),
        ((STEPS * 20).astype("u2"), (500, 4000)),
        ((STEPS - 128).astype("i1"), (-128, -120)),
        ((STEPS * 1000 - 9999).astype("i8"), (-5000, 200_000)),
        ((STEPS << 24).astype("u4"), (0, 1 << 32)),
        (STEPS > 99, (-1, 3)),
        (BATCH[0], (50, 200)),
        (BATCH[0].astype("f4") - 99, (-50, 100)),
    ],
)
def test_a_range(screen, values, limits):
    exact, (low, high) = values.astype("f8"), map(float, limits)
    assert_near(screen.show(values, range=limits), ((exact - low) / (high - low)).clip(0, 1))
    assert_near(screen.show(values, range="auto"), Normalize()(exact.ravel()).reshape(exact.shape))


@pytest.mark.parametrize(("dtype", "opaque"), [("u1", 255), ("i4", 255), ("u2", 65535), ("f4", 1)])
def test_alpha_keeps_its_own_range(screen, dtype, opaque):
    colours, alpha = BATCH[0] % 11 + 20, BATCH[1, ..., :1] // 86 / 3
    rgba = np.dstack([colours, alpha * opaque]).astype(dtype)
    assert_near(screen.show(rgba, range="auto"), np.dstack([(colours - 20) / 10, alpha]))


@pytest.mark.parametrize("corner", [(0, 0, 0), (1, 64, 512), (2, 63, 511)])
def test_auto_sees_every_pixel_of_a_batch(screen, corner):
    batch = np.full((3, 65, 513), -3, "f4")
    batch[corner], batch[2, 64, 0] = -1, -9
    assert_near(screen.show(batch, range="auto", channels="L"), as_grid((batch[..., None] + 9) / 8, 2)[..., 0])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([np.nan, np.inf, -np.inf, 3.4e38, -1e30, 0, 3e30], [0, 1, 0, 1, 0, 0.25, 1]),
        ([np.nan, np.inf, -np.inf], [0, 1, 0]),
        ([7, 7, np.inf], [0, 0, 1]),
    ],
)
def test_auto_passes_over_what_is_not_finite(screen, values, expected):
    assert_near(screen.show(np.float32([values]), range="auto"), np.array([expected]))


@pytest.mark.parametrize("name", ["viridis", "turbo", "magma_r", "tab10"])
def test_a_colour_map_by_name(screen, name):
    metres = METRES.copy()
    metres[1, :6] = np.nan, np.inf, -np.inf, 2, 10, 11
    assert_near(screen.show(metres, range=(2, 10), colormap=name), colormaps[name](Normalize(2, 10)(metres)))


def test_a_colour_map_as_an_object(screen):
    ends = {"under": "red", "over": "lime", "bad": "blue"}
    listed = ListedColormap(["#102030", "#405060", "#708090", "#a0b0c0"]).with_extremes(**ends)
    values = np.float32([[-1, 0, 1.5, 2.5, 4, 5, np.nan]])
    for colormap in (listed, cmap.Colormap(listed.colors, interpolation="nearest", **ends)):
        assert_near(screen.show(values, range=(0, 4), colormap=colormap), listed(values / 4))
        assert_near(screen.show(values, range=(4, 0), colormap=colormap), listed(1 - values / 4))
    ramp = screen.show(STEPS.astype("u1"), colormap=["black", "red"])
    assert_near(ramp, STEPS[..., None] * [1, 0, 0] / 255)


def test_cmap_s_own_colour_for_nan(screen):
    colormap = cmap.Colormap(["black", "white"], bad="red", nan="blue")
    values = np.float32([[0, 1, np.nan]])
    assert_near(screen.show(values, colormap=colormap), colormap(values))


@pytest.mark.parametrize("count", [3, 10, 41, 300])
def test_a_label_on_the_edge_of_its_colour_has_that_colour(screen, count):
    colours = noise(1, count, 3) / 255
    labels = np.arange(count)[None]
    for colormap in (ListedColormap(colours[0]), cmap.Colormap(colours[0], interpolation="nearest")):
        assert_near(screen.show(labels, range=(0, count), colormap=colormap), colours)


@pytest.mark.parametrize("dtype", ["u1", "i4", "i8"])
def test_each_label_has_its_own_colour(screen, dtype):
    assert_near(screen.show(STEPS.astype(dtype), colormap="viridis"), colormaps["viridis"](STEPS))


@pytest.mark.parametrize(
    ("batch", "options", "expected"),
    [
        (BATCH, {}, as_grid(BATCH, 3)),
        (BATCH[:4].transpose(0, 3, 1, 2) / 255, {}, as_grid(BATCH[:4], 2)),
        (BATCH[:, ::-1, :, ::-1], {"flip": True, "channels": "BGR", "columns": 1}, as_grid(BATCH, 1)),
        (BATCH.astype("i8"), {"columns": 99}, as_grid(BATCH, 5)),
        (BATCH[..., 0], {}, as_grid(BATCH[..., [0, 0, 0]], 3)),
        (BATCH[..., :1], {"range": (0, 255)}, as_grid(BATCH[..., [0, 0, 0]], 3)),
        (BATCH[:3, ..., 0], {"colormap": "gray"}, as_grid(BATCH[:3, ..., [0, 0, 0]], 2)),
        (BATCH[:1, ..., 0], {"colormap": "gray"}, BATCH[0][..., [0, 0, 0]]),
    ],
)
def test_a_batch_is_a_grid(screen, batch, options, expected):
    assert np.array_equal(screen.show(batch, **options), expected)


def test_video(screen):
    frame, clip = video.random_frame("NV12", (6, 12)), video.random_frame("P010", (2, 6, 12))
    expected = video.decoded(frame, "NV12", "bt601")
    assert_near(screen.show(frame, channels="NV12", matrix="bt601"), expected)
    assert_near(screen.show(video.planes_of(frame, "NV12"), channels="NV12", matrix="bt601"), expected)
    brightened = as_grid((2 * video.decoded(clip, "P010", full_range=True)).clip(0, 1), 2)
    assert_near(screen.show(clip, channels="P010", full_range=True, range=(0, 0.5)), brightened)


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        *((METRES, {"range": given}, "range is") for given in ["01", "Auto", 5, (1,), (1, 2, 3), (0, None), STEPS]),
        *((METRES, {"range": given}, "that differ") for given in [(1, 1), (1, 1 + 1e-9), (0, np.inf), (np.nan, 1)]),
        (METRES, {"colormap": "Trubo"}, "no colour map 'Trubo'.*'turbo'"),
        (METRES, {"colormap": ""}, "such as 'viridis'"),
        *((METRES, {"colormap": given}, "cmap cannot read") for given in [3, True, [], ["red", "bleu"], object()]),
        (BATCH[0], {"colormap": "magma"}, "one channel, but the image has 3"),
        (METRES, {"colormap": "magma", "channels": "BGR"}, "names 3 channels"),
        *((BATCH, {"columns": given}, "columns is") for given in [0, 1.5, "2"]),
        (BATCH[:0], {}, "not an image or a batch"),
        (np.zeros((100_000, 1, 1, 1), "u1"), {}, "100000 images, but"),
        (np.zeros((8, 12), "u1"), {"channels": "NV12"}, "not a video frame"),
        (np.zeros((9, 11), "u1"), {"channels": "NV12"}, "no odd sizes"),
    ],
)
def test_a_bad_option_leaves_the_last_picture(screen, array, options, message):
    before = screen.show(METRES, range="auto", colormap="turbo")
    with pytest.raises(gb.ArgumentError, match=message):
        screen.show(array, **options)
    assert np.array_equal(screen.look(), before)

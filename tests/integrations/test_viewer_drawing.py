"""What the viewer draws, with no window, so that it runs on a GPU too. The oracles are matplotlib and NumPy."""

import inspect

import av
import cmap
import numpy as np
import pytest
import torch
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, Normalize
from PIL import Image
from support import video

import gfxbridge as gb

from .arrays import as_grid, noise

STEPS = noise(9, 70).astype(int)
STEPS[0, :2] = 0, 255
# Half-way between a 256-colour map's steps, so that no rounding decides the colour.
METRES = ((STEPS + 0.5) / 32 + 2).astype("f4")
BATCH = noise(5, 6, 7, 3)


class Screen:
    """A viewer that is given its NumPy arrays on one device."""

    def __init__(self, viewer, device):
        self.viewer, self.device = viewer, device

    def moved(self, given):
        if isinstance(given, dict):
            return {label: self.moved(panel) for label, panel in given.items()}
        if isinstance(given, gb.Panel):
            return gb.Panel(self.moved(given.array), **given.options)
        if isinstance(given, list):
            return list(map(self.moved, given))
        return torch.from_numpy(given.copy()).to(self.device) if self.device and type(given) is np.ndarray else given

    def show(self, given, **options):
        assert self.viewer.show(self.moved(given), **options)
        if self.device == "cuda" and type(given) is np.ndarray and given.dtype not in ("u4", "u8"):
            assert self.viewer.route.copies != "host"
        return self.viewer.read()


@pytest.fixture(scope="module", params=[None, "cpu", pytest.param("cuda", marks=pytest.mark.gpu)], ids=str)
def screen(request):
    with gb.Viewer(display="none") as viewer:
        yield Screen(viewer, request.param)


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
    own = {"nan": "blue"} if "nan" in inspect.signature(cmap.Colormap).parameters else {}  # Older ones have only `bad`.
    colormap = cmap.Colormap(["black", "white"], bad="red", **own)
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


GREYS = np.arange(256).reshape(4, 64)


@pytest.mark.parametrize(
    ("dtype", "low", "step"),
    [
        ("i8", 0, 10**9),
        ("i8", 1_700_000_000_000_000_001, 1),
        ("i8", -(1 << 63), 1 << 56),
        ("u8", (1 << 64) - 256, 1),
        ("i4", -(1 << 31), 1),
        ("u4", 4_000_000_001, 3),
        ("f8", 6_378_137.0, 1e-4),
        ("f8", 0, 1e-60),
        ("f8", -1e30, 1e20),
    ],
)
def test_wide_values_keep_every_grey(screen, dtype, low, step):
    values, high = (low + GREYS.astype(object) * step).astype(dtype), low + 255 * step
    assert_near(screen.show(values, range="auto"), GREYS / 255)
    assert_near(screen.show(values, range=(high, low)), 1 - GREYS / 255)
    half = (GREYS - 64).clip(0, 128) / 128
    assert_near(screen.show([values, values], range=(low + 64 * step, low + 192 * step))[:, :64], half)


def test_wide_values_with_alpha_labels_and_gaps(screen):
    alpha = GREYS[::-1] // 5 * 5
    assert_near(screen.show(np.stack([GREYS + 10**15, alpha]), range="auto"), GREYS * alpha / 255**2)
    labels = 10**18 + np.arange(-1, 12)[None]
    expected = colormaps["tab10"](np.array([range(-1, 12)]) / 10 + 0.01)
    assert_near(screen.show(labels, range=(10**18, 10**18 + 10), colormap="tab10"), expected)
    gappy = np.array([[np.nan, np.inf, -np.inf, 1e300, 1e9, 1e9 + 1, 1e9 + 4]])
    assert_near(screen.show(gappy, range="auto"), np.array([[0, 1, 0, 1, 0, 0.25, 1]]))
    assert_near(screen.show(gappy[:, :3], range="auto"), np.array([[0, 1, 0]]))
    assert_near(screen.show(np.array([[0, 2.5e299, 1e300]]), range=(0, 1e300)), np.array([[0, 0.25, 1]]))


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        (list(BATCH), as_grid(BATCH, 3)),
        (list(BATCH[:1]), BATCH[0]),
        (list(BATCH[:3].transpose(0, 3, 1, 2) / 255), as_grid(BATCH[:3], 2)),
        (list(BATCH[:3, ..., 0]), as_grid(BATCH[:3, ..., [0, 0, 0]], 2)),
        (list(BATCH[:3, :, :3, 0]), as_grid(BATCH[:3, :, :3][..., [0, 0, 0]], 2)),
        ([BATCH[0], BATCH[1].transpose(2, 0, 1)[None] / 255, Image.fromarray(BATCH[2])], as_grid(BATCH[:3], 2)),
        ([torch.tensor(each / 255, requires_grad=True) for each in BATCH[:2]], as_grid(BATCH[:2], 2)),
        ([torch.tensor(each > 99).bfloat16() for each in BATCH[:2]], as_grid((BATCH[:2] > 99) * 255, 2)),
        (tuple(BATCH[0, ..., 0]), BATCH[0][..., [0, 0, 0]]),
    ],
    ids=["HWC", "one", "CHW", "grey", "narrow", "mixed", "with grad", "bfloat16", "rows"],
)
def test_a_list_is_a_batch(screen, members, expected):
    assert np.array_equal(screen.show(members), expected)


def test_panels_lie_side_by_side_below_their_labels(screen):
    rgb, depth = noise(40, 90, 3), ((noise(20, 50) + 0.5) / 32).astype("f4")
    panels = {"colour": rgb[::-1], "<b>depth": gb.Panel(depth, flip=False, range=(0, 8), colormap="turbo")}
    for _ in range(3):  # Two sets of textures take turns.
        picture = screen.show(panels, flip=True)
        labels, images = picture[:-40], picture[-40:]
        assert np.array_equal(images[:, :90], rgb)
        assert_near(images[:, -100:], colormaps["turbo"](depth / 8).repeat(2, 0).repeat(2, 1))
        assert labels[:, :90].max() > 150 < labels[:, -100:].max()
    renamed = screen.show({"colour": rgb, "Höhe\n": depth})[:-40]
    assert np.array_equal(renamed[:, :90], labels[:, :90])
    assert not np.array_equal(renamed, labels)


def test_a_panel_alone_and_a_misspelt_one(screen):
    assert np.array_equal(screen.show(gb.Panel(BATCH[0], channels="BGR")), BATCH[0, ..., ::-1])
    with pytest.raises(gb.ArgumentError, match=r"no option cmap=.*colormap"):
        gb.Panel(METRES, cmap="turbo")


def test_a_size_frames_every_picture():
    with gb.Viewer(size=(20, 12), display="none") as viewer:
        with pytest.raises(gb.OwnershipError, match="no picture"):
            viewer.read()
        viewer.show(BATCH[0])
        viewer.wait()
        assert np.array_equal(viewer.read(), np.pad(BATCH[0].repeat(2, 0).repeat(2, 1), ((0, 0), (3, 3), (0, 0))))
        assert viewer.url is None
    with pytest.raises(gb.OwnershipError, match="no picture"):
        viewer.read()


def test_video(screen):
    frame, clip = video.random_frame("NV12", (6, 12)), video.random_frame("P010", (2, 6, 12))
    expected = video.decoded(frame, "NV12", "bt601")
    assert_near(screen.show(frame, channels="NV12", matrix="bt601"), expected)
    assert_near(screen.show(video.planes_of(frame, "NV12"), channels="NV12", matrix="bt601"), expected)
    for channels in ("I422", "I444", "UYVY"):
        other = video.random_frame(channels, (6, 12))
        assert_near(screen.show(other, channels=channels), video.decoded(other, channels))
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
        (np.zeros((9, 11), "u1"), {"channels": "NV12"}, "^The viewer's image .* no odd sizes"),
        (BATCH[0], {"channels": "RGBA"}, "^(?!.*GL texture)"),
        ([BATCH[0], BATCH[1, :3]], {}, "images of 7×6 and 7×3.*dict"),
        ([BATCH, BATCH], {}, "Item 0 of the list is a batch"),
        ([METRES, STEPS], {"range": "auto"}, "one dtype"),
        ([METRES, METRES.astype("c8")], {}, "complex"),
        ({}, {}, "0 panels"),
        (dict.fromkeys(range(65), METRES), {}, "65 panels"),
        ({"a": {"b": METRES}}, {}, "Panel 'a': It is a dict"),
        ({"a": -METRES, "b": "cat.png"}, {}, "Panel 'b':.*not an array"),
        ({"a": gb.Panel(-METRES, range="auto"), "b": METRES.astype("c8")}, {}, "complex"),
    ],
)
def test_a_bad_option_leaves_the_last_picture(screen, array, options, message):
    before = screen.show(METRES, range="auto", colormap="turbo")
    with pytest.raises(gb.ArgumentError, match=message):
        screen.show(array, **options)
    assert np.array_equal(screen.viewer.read(), before)


@pytest.mark.parametrize("make", [Image.fromarray, av.VideoFrame.from_ndarray], ids=["Pillow", "PyAV"])
@pytest.mark.parametrize("height", [3, 7])
def test_layout_is_for_arrays_alone(screen, make, height):
    picture = noise(height, 9, 3)
    expected = screen.show({"array": picture, "picture": picture})
    given = {"array": picture.transpose(2, 0, 1), "picture": make(picture)}
    assert np.array_equal(screen.show(given, layout="CHW"), expected)

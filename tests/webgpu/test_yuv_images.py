"""pygfx's YUV textures, which are also fastplotlib's YUV images, take video frames."""

import numpy as np
import pytest
from support import video
from support.formats import assert_same_bits

import gfxbridge as gb
from webgpu import scenes

device, gfx = scenes.device, scenes.gfx
SIZE = HEIGHT, WIDTH = 10, 12


def yuv_texture(gfx, layers, colorrange="limited", width=WIDTH):
    colorspace = "yuv420p" if layers == 2 else "yuv444p"
    size = width, HEIGHT, layers
    return gfx.Texture(dim=2, size=size, format="r8unorm", colorspace=colorspace, colorrange=colorrange)


@pytest.mark.parametrize(("channels", "colorspace"), [("I420", "yuv420p"), ("NV12", "yuv420p"), ("I444", "yuv444p")])
def test_fastplotlib_draws_a_written_frame_as_it_draws_its_own(side, gfx, channels, colorspace):
    import fastplotlib

    frame = video.random_frame(channels, SIZE)
    planes = tuple(each.astype("u1") for each in video.samples_of(frame, channels))
    figure = fastplotlib.Figure(size=(100, 100), canvas="offscreen")
    image = figure[0, 0].add_image_yuv(tuple(map(np.zeros_like, planes)), colorspace=colorspace)
    figure.show(axes_visible=False)
    blank = np.array(figure.canvas.draw())
    side.share(image).write(tuple(map(side.device_array, video.planes_of(frame, channels))), channels=channels)
    ours = np.array(figure.canvas.draw())
    image.data = planes
    assert (ours != blank).any()
    assert_same_bits(ours, np.array(figure.canvas.draw()))


@pytest.mark.parametrize(
    ("channels", "coding", "layers", "colorrange", "width"),
    [
        ("P010", {"matrix": "bt2020", "full_range": False}, 2, "full", 12),
        ("YUYV", {"matrix": "bt709", "full_range": True}, 2, "limited", 6),
        ("I420", {"matrix": "bt709", "full_range": False}, 3, "limited", 12),
    ],
)
def test_a_frame_of_another_coding_keeps_its_colours(side, gfx, channels, coding, layers, colorrange, width):
    frame, shared = (
        video.random_frame(channels, (HEIGHT, width)),
        side.share(yuv_texture(gfx, layers, colorrange, width)),
    )
    shared.write(side.device_array(frame), channels=channels, flip=True, **coding)
    planes = list(side.get(shared.read())[..., 0])
    if layers == 2:
        assert not planes[1][HEIGHT // 2 :].any()
        planes[1:] = np.hsplit(planes[1][: HEIGHT // 2], 2)
    rgb = video.decoded(frame, channels, **coding, clip=False)[::-1]
    expected = video.encoded(rgb, "I420" if layers == 2 else "I444", "bt601", colorrange == "full")
    for actual, exact in zip(planes, expected, strict=True):
        assert np.abs(actual - exact).max() <= 0.51


def test_what_a_yuv_texture_refuses(side, gfx):
    shared, frame = side.share(yuv_texture(gfx, 2)), video.random_frame("I420", SIZE)
    for attempt in shared.read, shared[:, :4].write, side.share(yuv_texture(gfx, 2, width=11)).write:
        with pytest.raises(gb.ArgumentError, match="holds YUV"):
            attempt(frame, channels="I420")
    with pytest.raises(gb.ArgumentError, match="has shape"):
        shared.write(frame[3:], channels="I420")
    assert not side.get(shared.read()).any()

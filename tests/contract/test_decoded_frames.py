"""PyAV's frames in `write`, against what FFmpeg itself makes of them."""

import io

import numpy as np
import pytest
from support import video

import gfxbridge as gb
from gfxbridge._core.conversion import Options
from gfxbridge._integrations.decoded_frames import unpack

pytestmark = pytest.mark.only(lambda case: case.binding != "wgl" and not case.gpu)
HEIGHT, WIDTH = 34, 52
DOWN, ACROSS = np.indices((HEIGHT, WIDTH))
# So smooth that it hardly matters how chroma is spread, and so strong that a wrong matrix or range shows.
PICTURE = np.dstack([200 + ACROSS // 2, 20 + DOWN // 2, 60 - ACROSS // 2]).astype("u1")
BT709, BT2020, LIMITED, FULL = 1, 9, 1, 2


@pytest.fixture(scope="module")
def av():
    import av

    return av


@pytest.fixture
def written(side, objects):
    def written(frame, **options):
        image = objects.image("RGBA8", "2d", (frame.height, frame.width))
        side.share(image).write(frame, **options)
        assert (image.read()[..., 3] == 255).all()
        return image.read()[..., :3].astype(int)

    return written


def frame_of(av, format, picture=PICTURE, **tags):
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24").reformat(format=format)
    for name, value in tags.items():
        setattr(frame, name, value)
    return frame


def assert_near(actual, expected):
    assert np.abs(actual - expected).max() <= 4


@pytest.mark.parametrize("format", [*video.FFMPEG_FORMATS.values(), "yuvj420p", "yuvj422p", "yuvj444p"])
def test_an_untagged_frame_of_each_video_format(av, written, format):
    frame = frame_of(av, format, colorspace=2, color_range=0)
    assert_near(written(frame), frame.to_ndarray(format="rgb24"))
    assert_near(written(frame), PICTURE)


@pytest.mark.only(lambda case: case.compute == "cpu")
@pytest.mark.parametrize("format", ["rgb24", "bgr24", "rgba", "bgra", "argb", "abgr", "bgr0", "gray", "rgba64le"])
def test_a_frame_of_each_plain_format(av, written, format):
    frame = frame_of(av, format, PICTURE[:, :51])
    assert np.abs(written(frame) - frame.to_ndarray(format="rgb24")).max() <= format.endswith("le")


@pytest.mark.only(lambda case: case.compute == "cpu")
@pytest.mark.parametrize("color_range", [LIMITED, FULL])
@pytest.mark.parametrize("colorspace", [BT709, 4, 5, 6, 7, BT2020])
def test_tags_are_followed(av, written, colorspace, color_range):
    frame = frame_of(av, "yuv444p", colorspace=colorspace, color_range=color_range)
    assert np.abs(written(frame) - frame.to_ndarray(format="rgb24", src_color_range=color_range)).max() <= 1


def test_an_option_wins_over_a_tag(av, written):
    frame = frame_of(av, "yuv420p", colorspace=BT2020, color_range=FULL)
    samples = frame.to_ndarray()
    for options in {"matrix": "bt709"}, {"full_range": False}, {"matrix": "bt601", "full_range": False}:
        expected = video.decoded(samples, "I420", **{"matrix": "bt2020", "full_range": True} | options)
        assert np.abs(written(frame, flip=True, **options)[::-1] - 255 * expected).max() <= 0.51
    assert (written(frame_of(av, "rgb24"), channels="BGR") == PICTURE[..., ::-1]).all()


def test_an_odd_size(av, written):
    """It is cut from an even frame, since an old FFmpeg gets the last chroma of an odd row wrong."""
    even, odd = frame_of(av, "yuv420p"), av.VideoFrame(51, 33, "yuv420p")
    for planes in zip(even.planes, odd.planes, strict=True):
        source, target = (np.frombuffer(plane, "u1").reshape(-1, plane.line_size) for plane in planes)
        cut = np.s_[: planes[1].height, : planes[1].width]
        target[cut] = source[cut]
    assert_near(written(odd), PICTURE[:33, :51])


def test_a_frame_that_a_filter_turned_over(av, written):
    frame, graph = frame_of(av, "yuv420p"), av.filter.Graph()
    source = graph.add_buffer(width=WIDTH, height=HEIGHT, format="yuv420p", time_base="1/25")
    graph.link_nodes(source, graph.add("vflip"), graph.add("buffersink")).configure()
    graph.push(frame)
    turned = graph.pull()
    assert turned.planes[0].line_size < 0
    assert (written(turned) == written(frame)[::-1]).all()


def test_a_real_decoder_s_frames(av, written):
    with av.open(file := io.BytesIO(), "w", format="matroska") as container:
        stream = container.add_stream("ffv1", width=WIDTH, height=HEIGHT, pix_fmt="yuv420p10le")
        stream.codec_context.colorspace, stream.codec_context.color_range = BT709, LIMITED
        frame = frame_of(av, "rgb24").reformat(format="yuv420p10le", dst_colorspace="itu709")
        container.mux([*stream.encode(frame), *stream.encode()])
    with av.open(io.BytesIO(file.getvalue())) as container:
        (frame,) = container.decode(video=0)
    assert_near(written(frame), PICTURE)


def test_a_frame_that_cannot_be_written_changes_nothing(av, side, objects):
    image = objects.image("RGBA8", "2d", (HEIGHT, WIDTH))
    for frame, options, message in [
        (frame_of(av, "yuv410p"), {}, r"is yuv410p, which is none of nv12.*reformat"),
        (frame_of(av, "yuv420p", colorspace=8), {}, "has colorspace 8"),
        (frame_of(av, "yuv420p"), {"channels": "RGB"}, "this PyAV frame is yuv420p. Drop channels="),
        (frame_of(av, "yuv420p"), {"channels": "NV12"}, "Pass Y and UV"),
        (frame_of(av, "yuv420p"), {"matrix": "bt470"}, "matrix is 'bt470'"),
        (frame_of(av, "yuv420p", PICTURE[2:]), {}, r"shapes \(34, 52\).*have shapes \[\(32, 52\)"),
        ([frame_of(av, "yuv420p")], {}, "Write each to its own image"),
        (av.VideoFrame(), {}, "has no pixels"),
    ]:
        with pytest.raises(gb.ArgumentError, match=message):
            side.share(image).write(frame, **options)
    image.assert_holds(image.data)


@pytest.mark.parametrize(("strides", "in_bytes"), [((12, 2, 1), (24, 4, 2)), ((32, 4, 2), (32, 4, 2))])
def test_pynvvideocodec_s_strides_become_bytes(strides, in_bytes):
    """tests/cuda has the real decoder."""
    interface = {"shape": (3, 6, 2), "typestr": "|u2", "strides": strides}
    view = type("CAIMemoryView", (), {"__module__": "_PyNvVideoCodec", "__cuda_array_interface__": interface})
    (plane,), _, is_borrowed = unpack([view()], Options(channels="P010"))
    assert is_borrowed and plane.__cuda_array_interface__["strides"] == in_bytes

"""Decoders' frames on CUDA, in objects shaped like theirs. tests/cuda/test_decoders.py has the real decoders."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import raw_cuda, video

pytestmark = pytest.mark.only(lambda case: case.compute == "cuda")
SIZE = 6, 12
FRAME = video.random_frame("P010", SIZE)


def assert_written(side, objects, given, **options):
    image = objects.image("RGBA8", "2d", SIZE)
    side.share(image).write(given, **options)
    assert np.abs(image.read()[..., :3] - 255 * video.decoded(FRAME, "P010")).max() <= 0.51


def test_pynvvideocodec_s_planes_while_its_stream_is_still_filling_them(side, objects):
    stream = raw_cuda.new_stream(blocking=False)
    arrays = [raw_cuda.Array(np.atleast_3d(plane), stream) for plane in video.planes_of(FRAME, "P010")]
    view = type("CAIMemoryView", (SimpleNamespace,), {"__module__": "_PyNvVideoCodec"})
    as_it_says = [{"strides": [12, array.shape[2], 1], "stream": 2} for array in arrays]
    planes = [
        view(__cuda_array_interface__=array.__cuda_array_interface__ | said)
        for array, said in zip(arrays, as_it_says, strict=True)
    ]
    assert_written(side, objects, planes, channels="P010")
    raw_cuda.call(raw_cuda.cu.cuStreamDestroy, stream)


def test_a_pyav_frame(side, objects):
    arrays = [raw_cuda.Array(np.pad(rows, ((0, 0), (0, 4)))) for rows in (FRAME[:6], FRAME[6:])]
    frame = type("VideoFrame", (SimpleNamespace,), {"__module__": "av.video.frame"})(
        height=6,
        width=12,
        format=SimpleNamespace(name="cuda"),
        sw_format=SimpleNamespace(name="p010le"),
        colorspace=1,
        color_range=1,
        planes=[SimpleNamespace(buffer_ptr=each.__cuda_array_interface__["data"][0], line_size=32) for each in arrays],
    )
    assert_written(side, objects, frame)

"""NVDEC's frames, through PyNvVideoCodec and PyAV, against FFmpeg's software decoder, which gives the same samples."""

import numpy as np
import pytest
from support import video

import gfxbridge as gb

pytestmark = pytest.mark.gpu
SIZE = HEIGHT, WIDTH = 192, 272
COUNT = 24
DELAY = 10_000_000  # of the GPU's cycles, which is many times what decoding a frame takes
CODECS = {"NV12": ("libx264", "yuv420p", "I420"), "P010": ("libx265", "yuv420p10le", "I010")}


@pytest.fixture(scope="module", params=CODECS)
def clip(request, tmp_path_factory):
    """What NVDEC gives, a file tagged BT.709, and the RGB of each of its frames."""
    av, (codec, format, planar) = pytest.importorskip("av"), CODECS[request.param]
    path = str(tmp_path_factory.mktemp("clips") / "noise.mp4")
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, width=WIDTH, height=HEIGHT, pix_fmt=format, options={"preset": "fast"})
        stream.codec_context.colorspace = 1
        for seed in range(COUNT):
            noise = np.random.default_rng(seed).integers(0, 256, (*SIZE, 3), "u1")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noise, format="rgb24")))
        container.mux(stream.encode())
    with av.open(path) as container:
        frames = [[np.from_dlpack(plane) for plane in frame.planes] for frame in container.decode(video=0)]
    colours = [video.decoded(np.concatenate(planes, None).reshape(-1, WIDTH), planar) for planes in frames]
    return request.param, path, 255 * np.stack(colours)


def assert_each_frame_arrives(objects, clip, frames, compute="cuda", **options):
    """Each write waits behind slow work on its stream, while the decoder is free to go on."""
    import torch

    images = [objects.image("RGBA8", "2d", SIZE) for _ in range(COUNT)]
    with gb.connect(compute=compute) as bridge, torch.cuda.stream(torch.cuda.Stream()):
        targets = [bridge.share(image.handle) for image in images]
        for shared in 3 * targets:  # A resource's first writes make things, and may wait for the GPU as they do.
            shared.write(torch.zeros(*SIZE, 4, dtype=torch.uint8, device="cuda"))
        torch.cuda.synchronize()
        for shared, frame in zip(targets, frames, strict=True):
            torch.cuda._sleep(DELAY)
            shared.write(frame, **options)
        errors = [np.abs(image.read()[..., :3] - rgb).max() for image, rgb in zip(images, clip[2], strict=True)]
    assert max(errors) <= 0.51, np.round(errors)


@pytest.mark.parametrize("form", ["frame", "planes"])
def test_pynvvideocodec(objects, clip, form):
    nvc = pytest.importorskip("PyNvVideoCodec")
    packets = nvc.CreateDemuxer(filename=clip[1])
    decoder = nvc.CreateDecoder(gpuid=0, codec=packets.GetNvCodecId(), usedevicememory=True)
    frames = (frame if form == "frame" else frame.cuda() for packet in packets for frame in decoder.Decode(packet))
    assert_each_frame_arrives(objects, clip, frames, channels=clip[0])


@pytest.mark.parametrize("form", ["frame", "planes"])
def test_pynvvideocodec_on_a_slow_stream_of_its_own(objects, clip, form):
    import torch
    from cuda.bindings import driver

    nvc, stream = pytest.importorskip("PyNvVideoCodec"), torch.cuda.Stream()
    packets, context = nvc.CreateDemuxer(filename=clip[1]), int(driver.cuDevicePrimaryCtxRetain(0)[1])
    where = {"gpuid": 0, "cudacontext": context, "cudastream": stream.cuda_stream}
    decoder = nvc.CreateDecoder(codec=packets.GetNvCodecId(), usedevicememory=True, **where)

    def frames():
        for packet in packets:
            with torch.cuda.stream(stream):
                torch.cuda._sleep(3 * DELAY)
            yield from (frame if form == "frame" else frame.cuda() for frame in decoder.Decode(packet))

    assert_each_frame_arrives(objects, clip, frames(), channels=clip[0])


@pytest.mark.parametrize("compute", ["cuda", "cpu"])
def test_pyav(objects, clip, compute):
    import av

    # FFmpeg refuses to take the primary context itself once another library has started it.
    in_ours = {"primary_ctx": "0", "current_ctx": "1"}
    on_nvdec = av.codec.hwaccel.HWAccel("cuda", allow_software_fallback=False, options=in_ours, is_hw_owned=True)

    def frames():
        with av.open(clip[1], hwaccel=on_nvdec) as container:
            for frame in container.decode(video=0):
                assert frame.format.name == "cuda"
                yield frame

    assert_each_frame_arrives(objects, clip, frames(), compute)

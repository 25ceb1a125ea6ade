"""What is particular to CUDA, with no framework: on a GPU, or on the stand-in."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support import raw_cuda
from support.formats import assert_same_bits, random_array
from support.slow import CUDA_SOURCE

import gfxbridge as gb

pytestmark = pytest.mark.only(lambda case: case.compute == "cuda")
ROWS = {"first": slice(3, None, -1), "last": slice(None, 3, -1)}


@pytest.mark.parametrize("rows", ROWS)
def test_reversed_rows_with_flip_are_a_plain_copy_from_the_lowest_row(side, objects, rows):
    image, data = objects.image(extents=(4, 5)), random_array((8, 5, 4), seed=1)
    shared, whole = side.share(image), raw_cuda.Array(data)
    shared.read(whole[ROWS[rows]], flip=True)
    data[ROWS[rows]] = image.data[::-1]
    assert_same_bits(raw_cuda.get(whole), data)
    raw_cuda.put(whole, ~data)
    shared.write(whole[ROWS[rows]], flip=True)
    image.assert_holds(~image.data)


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("index", [np.s_[:, :, 1:5], np.s_[::-1, :, 4:], np.s_[::-1, ::-1, 2:6]], ids=str)
def test_texels_that_lie_off_their_own_alignment(side, objects, index, flip):
    image, data = objects.image(), random_array((7, 13, 8), seed=1)
    side.share(image).write(raw_cuda.Array(data)[index], flip=flip)
    image.assert_holds(data[index][:: -1 if flip else 1])


def test_an_array_s_own_stream_is_waited_for_and_then_waits(side, objects):
    image, stream = objects.image("R32UI"), raw_cuda.new_stream()
    shared, array = side.share(image), raw_cuda.Array(image.data, stream)
    for turn in (1, 2):
        raw_cuda.launch(CUDA_SOURCE, "slow", array, image.data.size, 1_000_000)
        shared.write(array)
        image.assert_holds(image.data + turn)
    image.fill(image.data)
    shared.read(array)
    assert_same_bits(raw_cuda.get(array), image.data)


def test_hand_offs_on_different_streams_keep_their_order(side, objects):
    image = objects.image("R32UI")
    shared = side.share(image)
    for stream in raw_cuda.new_stream(), None, raw_cuda.new_stream():
        with shared.acquire(stream=stream) as view:
            raw_cuda.launch(CUDA_SOURCE, "slow", view, image.data.size, 1_000_000)
    result = shared.read(stream=raw_cuda.new_stream())
    shared.write(image.data)
    assert_same_bits(raw_cuda.get(result), image.data + 3)


@pytest.mark.parametrize("mode", ["GLOBAL", "RELAXED"])
@pytest.mark.parametrize("captured", ["the given stream", "a blocking stream", "the bridge's stream"])
def test_a_graph_capture_is_refused_and_stays_valid(side, objects, captured, mode):
    image = objects.image()
    with gb.connect(compute="cuda") as bridge:
        shared, array = bridge.share(image.handle, route=side.route), raw_cuda.Array(~image.data)
        stream = bridge.stream if "bridge" in captured else raw_cuda.new_stream(blocking="blocking" in captured)
        given = {"stream": stream} if "given" in captured else {}
        uses = [
            lambda: shared.write(array, **given),
            lambda: shared.write(~image.data, **given),
            lambda: shared.read(**given),
            lambda: bridge.read(shared, out=[array], **given),
            lambda: shared.acquire(**given).__enter__(),
        ]
        with raw_cuda.capture(stream, mode):
            for use in uses:
                with pytest.raises(gb.OwnershipError, match="graph is being captured"):
                    use()
        image.assert_holds(image.data)
        shared.write(array, **given)
        image.assert_holds(~image.data)


@pytest.mark.only(lambda case: case.side_name == "cuda-external")
def test_what_needs_a_staging_buffer_takes_external_and_the_rest_native(side, objects):
    image, buffer = side.bridge.share(objects.image().handle), side.bridge.share(objects.buffer(np.zeros(4)).handle)
    with image, buffer:
        assert (image.route.name, buffer.route.name) == ("external", "native")
        assert "Not native: it copies as much" in image.route.reason


def test_warp_s_stream_waits_for_a_read(side, objects, monkeypatch):
    """Only the names are Warp's. Its protocols, like this array's, do not say which stream is to wait."""
    image, stream = objects.image("R32UI"), raw_cuda.new_stream()
    shared, memory = side.share(image), raw_cuda.Array(0 * image.data, stream)

    class WarpArray:
        device = SimpleNamespace(stream=SimpleNamespace(cuda_stream=stream))
        __cuda_array_interface__ = memory.__cuda_array_interface__ | {"stream": None}

    monkeypatch.setitem(sys.modules, "warp", SimpleNamespace(array=WarpArray))
    for _ in range(2):
        raw_cuda.launch(CUDA_SOURCE, "slow", memory, image.data.size, 1_000_000)
        shared.read(WarpArray())
        assert_same_bits(raw_cuda.get(memory), image.data)

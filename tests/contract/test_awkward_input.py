"""Legitimate input in an unusual form gives the usual result, and the rest a message that names the cause."""

import ast
import re

import numpy as np
import pytest
from support.formats import assert_same_bits, random_array

import gfxbridge as gb

pytestmark = pytest.mark.only(lambda case: case.profile == "core")
RECORD = np.dtype([("position", "f4", 3), ("age", "u4")])


@pytest.mark.parametrize("form", ["record array", "big-endian"])
def test_records(side, objects, form):
    buffer, records = objects.buffer(np.zeros(64, "u1")), np.ones(4, RECORD)
    given = records.view(np.recarray) if form == "record array" else records.astype(RECORD.newbyteorder(">"))
    side.share(buffer, dtype=RECORD, shape=np.array([4])).write(given)
    assert buffer.read().tobytes() == records.tobytes()


def test_an_endless_timeout(objects):
    image = objects.image()
    with gb.connect(compute="cpu", timeout=float("inf")) as bridge:
        assert_same_bits(bridge.share(image.handle).read(), image.data)


def test_malformed_options(side, objects):
    shared = side.share(objects.image())
    with pytest.raises(gb.ArgumentError, match="up to four"):
        shared.read(channels="RGBAL")
    for out in (3, np.zeros(shared.shape, "u1")):
        with pytest.raises(gb.ArgumentError, match="Pass a list"):
            side.bridge.read(shared, out=out)


@pytest.mark.only(lambda case: case.route == "mapped")
def test_one_buffer_shared_twice_is_acquired_once(side, objects):
    buffer = objects.buffer(random_array(64))
    first, second = side.share(buffer), side.share(buffer)
    with pytest.raises(gb.OwnershipError, match="another share"), side.bridge.acquire(first, second):
        pass
    assert_same_bits(side.get(second.read()), buffer.read())


def test_a_batch_of_one_fills_a_buffer(side, objects):
    buffer, data = objects.buffer(np.zeros((5, 3), "f4")), random_array((1, 5, 3), "f4")
    shared = side.share(buffer, dtype="f4", shape=(5, 3))
    shared.write(side.device_array(data))
    assert buffer.read().tobytes() == data.tobytes()
    assert_same_bits(shared.read(np.empty_like(data)), data)


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "f8"])
def test_a_broadcast_array_of_the_wrong_shape_is_refused_before_it_is_copied(side, objects, dtype):
    with pytest.raises(gb.ArgumentError, match="takes shape"):
        side.share(objects.image()).write(np.broadcast_to(np.ones(1, dtype), (500_000, 500_000, 4)))


@pytest.mark.parametrize("options", [{}, {"layout": "CHW"}, {"channels": "BGR"}, {"channels": "R", "layout": "CHW"}])
@pytest.mark.parametrize("wrong", [(9, 9, 3), (7, 13, 2), (2, 7, 13)])
def test_the_shape_that_a_message_asks_for_is_accepted(side, objects, options, wrong):
    shared = side.share(objects.image())
    with pytest.raises(gb.ArgumentError) as refusal:
        shared.read(np.empty(wrong, "u1"), **options)
    if asked := re.search(r"(?:takes|Use) shape (\(.*?\))", str(refusal.value)):
        shared.read(np.empty(ast.literal_eval(asked[1]), "u1"), **options)
    else:
        assert "Name each of the array's channels" in str(refusal.value)


@pytest.mark.parametrize("target", ["2d", "renderbuffer"])
def test_an_image_that_a_list_has_twice_is_refused_for_writing_and_logged_for_reading(side, objects, target, caplog):
    image, other = objects.image(target=target), objects.image(target=target, seed=1)
    handles = [image.handle, other.handle, gb.gl.Framebuffer(objects.framebuffer(image))]
    with pytest.raises(gb.ArgumentError, match="twice"):
        side.bridge.share(handles)
    with side.bridge.share(handles, access="r") as shared:
        assert_same_bits(side.get(shared.read()), np.stack([image.data, other.data, image.data]))
    assert "several contexts" in caplog.text

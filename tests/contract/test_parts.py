"""`shared[index]`, against NumPy's own indexing of GL's readback."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.formats import assert_same_bits, random_array
from support.objects import read_buffer
from support.sides import copy_image
from support.slow import draw_slowly, increment_slowly

import gfxbridge as gb

S = np.s_
RECORD = np.dtype([("position", "f4", 3), ("flag", "u1"), ("age", "u2"), ("inner", [("a", "u2"), ("b", "u1", 2)])])
seeded = settings(
    max_examples=25, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def on_axis(length):
    ends = st.none() | st.integers(-length - 2, length + 2)
    return st.integers(-length, length - 1) | st.builds(slice, ends, ends)


def noise(shape, dtype, seed):
    """Any bits, in records too."""
    return np.ndarray(shape, dtype, random_array(max(1, int(np.prod(shape)) * np.dtype(dtype).itemsize), seed=seed))


class Records:
    """A structured buffer: the program's own, or one that the bridge made."""

    def __init__(self, side, objects, kind):
        self.contents, self._context = noise((40,), RECORD, 0), objects.context
        if kind == "new buffer":
            self.shared = side.buffer(40, RECORD)
            self.shared.write(self.contents)
        else:
            self.shared = side.share(objects.buffer(self.contents.view("u1")), dtype=RECORD)

    def assert_right(self):
        actual = read_buffer(self._context, self.shared.name, (self.contents.nbytes,), "u1")
        assert actual.tobytes() == self.contents.tobytes()


@pytest.fixture(params=["buffer", "new buffer"])
def records(request, side, objects):
    return Records(side, objects, request.param)


def move_both_ways(side, part, expected, seed):
    """Read, write and acquire `part`, and leave in the NumPy view `expected` what it must then hold."""
    assert (part.shape, part.dtype) == (expected.shape, expected.dtype)
    assert part.read(np.empty(part.shape, part.dtype)).tobytes() == expected.tobytes()
    expected[...] = noise(part.shape, part.dtype, seed)
    part.write(expected)
    result = part.read()
    assert result.shape == expected.shape
    with part.acquire() as view:
        assert view.shape == expected.shape
        if expected.size and expected.ndim and not expected.dtype.names:
            assert_same_bits(side.get(result), expected)
            assert_same_bits(side.get(view), expected)
            expected[:1] = noise(part.shape, part.dtype, seed + 1)[:1]
            side.put(view, expected[:1].copy())


@pytest.mark.parametrize("target", ["2d", "3d", "list"])
def test_any_box_of_an_image(side, objects, target):
    images = [objects.image(seed=n) for n in range(3)] if target == "list" else [objects.image(target=target)]
    shared = side.share(images if target == "list" else images[0])

    def readback():
        return np.stack([image.read() for image in images]).reshape(shared.shape)

    @seeded
    @given(st.tuples(*map(on_axis, shared.shape[:-1])), st.integers(0, 3), st.integers(0, 99))
    def check(index, axes, seed):
        contents = readback()
        move_both_ways(side, shared[index[:axes]], contents[index[:axes]], seed)
        assert_same_bits(readback(), contents)

    check()


def test_any_rows_and_fields_of_a_buffer(side, records):
    @seeded
    @given(on_axis(40), st.sampled_from([(), ("position",), ("flag",), ("age",), ("inner", "b")]), st.booleans())
    def check(rows, fields, rows_first):
        part, expected = records.shared, records.contents
        for index in [(rows, ...), *fields] if rows_first else [*fields, (rows, ...)]:
            part, expected = part[index], expected[index]
        move_both_ways(side, part, expected, 1)
        records.assert_right()

    check()


def test_a_part_of_a_part(side, objects):
    image = objects.image(target="3d")
    contents = image.read()
    move_both_ways(side, side.share(image)[1:][:, 2:-1][0][..., 3:9, :], contents[1:][:, 2:-1][0][..., 3:9, :], 1)
    image.assert_holds(contents)


def test_conversions_apply_to_the_part(side, objects):
    image = objects.image()
    shared, contents = side.share(image), image.read()
    patch = random_array((3, 4, 5))
    shared[2:6, 3:8].write(side.device_array(patch / np.float32(255)), layout="CHW", flip=True, channels="BGR")
    contents[2:6, 3:8] = np.dstack([*patch[::-1, ::-1], np.full((4, 5), 255, "u1")])
    image.assert_holds(contents)
    assert_same_bits(side.get(shared[1:5, 4].read(flip=True, channels="GB")), contents[1:5, 4][::-1, 1:3])
    assert_same_bits(side.get(shared[5, 2:9].read(flip=True)), contents[5, 2:9])


@pytest.mark.parametrize("target", ["2d", "3d", "list", "renderbuffer"])
def test_a_part_that_moves_each_frame(side, objects, target):
    """Each step is repeated until its calls are replayed. Now and then the part changes shape, or stays."""
    images = [objects.image(seed=n) for n in range(3)] if target == "list" else [objects.image(target=target)]
    shared = side.share(images if target == "list" else images[0])
    contents = np.stack([image.read() for image in images]).reshape(shared.shape)
    boxes = [S[n % 2, n % 3 : n % 3 + 2, n // 2 : n // 2 + 3 + n // 9][4 - contents.ndim :] for n in range(12)]
    for seed, box in enumerate([*boxes, boxes[-1]]):
        contents[box] = noise(contents[box].shape, "u1", seed)
        shared[box].write(side.device_array(contents[box].copy()))
    assert_same_bits(np.stack([image.read() for image in images]).reshape(shared.shape), contents)
    for box in boxes:
        assert_same_bits(side.get(shared[box].read()), contents[box])
    for box in boxes:
        top, bottom = map(side.get, side.bridge.read(shared[boxes[0]], shared[box]))
        assert (top.tobytes(), bottom.tobytes()) == (contents[boxes[0]].tobytes(), contents[box].tobytes())


def test_a_part_that_grows_each_frame(side, objects):
    buffer = objects.buffer(np.zeros((50_000, 2), "u4"))
    shared, contents = side.share(buffer, dtype="u4", shape=(-1, 2)), np.zeros((50_000, 2), "u4")
    for count in (1, 5, 9000, 9001, 30_000, 7, 49_999):
        contents[1 : count + 1] = random_array((count, 2), "u4", count)
        shared[1 : count + 1].write(side.device_array(contents[1 : count + 1]))
        assert_same_bits(buffer.read(), contents)


def test_the_whole_still_works_after_only_parts_were_used(side, objects):
    """Its staging has been freed by then."""
    image = objects.image(extents=(1100, 1000))
    shared = side.share(image)
    assert_same_bits(side.get(shared[5:9, 990:].read()), image.data[5:9, 990:])
    assert_same_bits(side.get(shared.read()), image.data)
    shared.write(image.random(1))
    image.assert_holds(image.random(1))


def test_a_buffer_texture_and_a_part_of_it_in_one_read(side, objects):
    """Its memory may be compute's own during the hand-off."""
    image = objects.image("RGBA8", "buffer-texture", (11,))
    shared = side.share(image)
    whole, part = side.bridge.read(shared, shared[2:5])
    assert_same_bits(side.get(whole), image.data)
    assert_same_bits(side.get(part), image.data[2:5])


def test_parts_and_wholes_in_one_hand_off(side, objects):
    image, other = objects.image(), objects.image(seed=1)
    shared, second, contents = side.share(image), side.share(other), image.read()
    indices = S[:3, :5], S[3:], S[:3, 5:], S[2:2]
    with side.bridge.acquire(*(shared[index] for index in indices), second) as (*views, _):
        for index, view in zip(indices[:3], views, strict=False):
            assert_same_bits(side.get(view), contents[index])
            contents[index] = ~contents[index]
            side.put(view, contents[index].copy())
    image.assert_holds(contents)
    results = side.bridge.read(shared[1:4], shared, shared[2:6, 1], second[0])
    for result, expected in zip(results, [contents[1:4], contents, contents[2:6, 1], other.data[0]], strict=True):
        assert_same_bits(side.get(result), expected)


@pytest.mark.parametrize("discard", [False, True])
def test_two_fields_of_the_same_rows_in_one_hand_off(side, records, discard):
    shared, contents = records.shared, records.contents
    parts = shared[3:20]["position"], shared[10:30]["age"], shared[35:]["flag"]
    expected = contents[3:20]["position"], contents[10:30]["age"], contents[35:]["flag"]
    with side.bridge.acquire(*parts, discard=discard) as views:
        for view, place in zip(views, expected, strict=True):
            place[...] = random_array(place.shape, place.dtype, 5)
            side.put(view, place.copy())
    records.assert_right()


def test_parts_keep_their_order_behind_slow_work(side, objects, pytestconfig):
    image = objects.image("R32UI", extents=(256, 256))
    shared = side.share(image)
    for value in (11, 22, 33):
        draw_slowly(objects, image, value, gpu=pytestconfig.option.gpu)
        shared[value, :9].write(np.zeros((9, 1), "u4"))
        with shared[10:40, 5:12].acquire() as view:
            increment_slowly(side.bridge, view, 100_000)
        contents = np.full(image.shape, value, "u4")
        contents[value, :9] = 0
        contents[10:40, 5:12] += 1
        image.assert_holds(contents)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (S[::2], "step 1"),
        (S[::-1], "flip=True"),
        (S[::0], "not an index"),
        (7, "out of range"),
        (S[0, -14], "out of range"),
        (S[0, 0, 0, 0], "too many"),
        (S[..., :3], "channels="),
        (S[0, 0, 0], "channels="),
        *[(index, "not an index") for index in (1.5, None, True, [0, 1], np.arange(2), "red", S[0.5:2])],
    ],
    ids=repr,
)
def test_a_bad_index_of_an_image(side, objects, index, message):
    with pytest.raises(gb.ArgumentError, match=message):
        side.share(objects.image())[index]


def test_a_bad_index_of_a_buffer(side, records):
    with pytest.raises(gb.ArgumentError, match=r"no field 'speed'\. It has 'position', 'flag'"):
        records.shared["speed"]
    with pytest.raises(gb.ArgumentError, match="first axis"):
        records.shared["position"][:5, 0]
    with pytest.raises(IndexError):
        records.shared[40]
    with pytest.raises(TypeError):
        list(records.shared)


def test_misuse_changes_nothing(side, objects, records):
    image = objects.image()
    shared, zeros = side.share(image), np.zeros((2, 13, 4), "u1")
    for pair in [(shared[:4], shared[3:]), (shared, shared[0]), (records.shared[:9], records.shared[8:]["age"])]:
        with pytest.raises(gb.OwnershipError, match="overlap"), side.bridge.acquire(*pair):
            pass
    for part in (shared[:3], shared[3:3]):
        with pytest.raises(gb.ArgumentError, match="takes shape"):
            part.write(zeros)
    with shared[:2].acquire():
        for use in (shared.read, shared[4:].read, lambda: shared[4:6].write(zeros)):
            with pytest.raises(gb.OwnershipError, match="already acquired"):
                use()
    with pytest.raises(gb.OwnershipError, match='access="r"'):
        side.share(image, access="r")[:2].write(zeros)
    part = shared[:2]
    shared.close()
    with pytest.raises(gb.OwnershipError, match="no longer shared"):
        part.write(zeros)
    image.assert_holds(image.data)
    records.assert_right()


def test_closing_inside_a_part_s_block_keeps_what_was_written(side, objects):
    image = objects.image("R32UI")
    shared, contents = side.share(image), image.read()
    with shared[2:5].acquire() as view:
        increment_slowly(side.bridge, view, 1000)
        shared.close()
    contents[2:5] += 1
    image.assert_holds(contents)


def test_a_part_keeps_its_resource_shared(side, objects):
    image = objects.image()
    part = side.bridge.share(image.handle, route=side.route)[1:3]
    assert_same_bits(side.get(part.read()), image.data[1:3])


@pytest.mark.only(lambda case: case.compute == "opencl" and (case.gpu or case.route != "native"))
def test_a_part_of_an_opencl_image_is_an_image_of_its_size(side, objects):
    image = objects.image()
    shared = side.share(image, image=True)
    for index in (S[1:4, 2:9], S[3:6, 5:12], S[:2]):
        seen = np.empty_like(image.data[index])
        with shared[index].acquire() as view:
            assert view.shape == seen.shape[1::-1]
            copy_image(side.bridge.queue, view, seen, inward=False)
        assert_same_bits(seen, image.data[index])

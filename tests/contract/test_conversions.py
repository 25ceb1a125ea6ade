"""`read` and `write`, against the arithmetic that GL's specification gives."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.formats import FORMATS, assert_same_bits, random_array, spread
from support.objects import Objects
from support.sides import Side

import gfxbridge as gb


def as_real(values, normalised):
    if not normalised or values.dtype.kind == "f":
        return values.astype("f8")
    return np.maximum(values / np.iinfo(values.dtype).max, -1)


def assert_converted(actual, source, normalised):
    """`actual` is `source` in another type: the nearest value, give or take float32's rounding."""
    assert actual.shape == source.shape
    real = as_real(source, normalised)
    if actual.dtype.kind == "f":
        precision = float(np.finfo(actual.dtype).eps) / 2 + 2**-23
        np.testing.assert_allclose(actual, real, rtol=precision, atol=np.finfo(actual.dtype).smallest_subnormal)
    elif actual.dtype == source.dtype:
        np.testing.assert_array_equal(as_real(actual, normalised), real)
    elif normalised:
        top = np.iinfo(actual.dtype).max
        exact = np.nan_to_num(real).clip(-1 if actual.dtype.kind == "i" else 0, 1) * top
        assert np.abs(actual - exact).max() <= 0.5 + top * 2**-22
    else:
        np.testing.assert_array_equal(actual, real.clip(np.iinfo(actual.dtype).min, np.iinfo(actual.dtype).max))


def values(shape, dtype):
    if np.dtype(dtype).kind != "f":
        return random_array(shape, dtype)
    array = np.random.default_rng(0).uniform(-1.25, 1.25, shape).astype(dtype)
    array.flat[:6] = [0, 1, -1, np.nan, np.inf, -np.inf][: array.size]
    return array


def arranged(array, layout, flip):
    array = np.flip(array, -3) if flip else array
    return np.moveaxis(array, -1, -3) if layout == "CHW" else array


def check_write(side, image, dtype, channels, layout, flip, carry):
    own, normalised = "RGBA"[: image.format.channels], image.format.kind != "integer"
    source = values((*image.extents, len(channels)), dtype)
    side.share(image).write(
        carry(np.ascontiguousarray(arranged(source, layout, flip))), layout=layout, flip=flip, channels=channels
    )
    stored = image.read()
    for index, name in enumerate(own):
        if name == "A" and name not in channels:
            assert (stored[..., index] == (1 if stored.dtype.kind == "f" else np.iinfo(stored.dtype).max)).all()
        else:
            assert_converted(stored[..., index], source[..., max(0, channels.find(name))], normalised)


def check_read(side, image, dtype, channels, layout, flip, carry):
    if image.format.kind == "float":
        image.fill(values(image.shape, image.dtype))
    source = arranged(image.read()[..., ["RGBA".index(name) for name in channels]], layout, flip)
    shared, options = side.share(image), {"layout": layout, "flip": flip}
    result = side.get(shared.read(dtype=dtype, channels=channels, **options))
    assert result.dtype == dtype
    assert_converted(result, source, image.format.kind != "integer")
    out = carry(np.zeros(source.shape, dtype))
    assert shared.read(out, channels=channels, **options) is out
    np.testing.assert_array_equal(out if isinstance(out, np.ndarray) else side.get(out), result)


@pytest.mark.parametrize("where", ["host", "device"])
@pytest.mark.parametrize(
    ("check", "format", "dtype", "channels", "layout", "flip"),
    [
        (check_write, "RGBA8", "f4", "RGB", "CHW", True),
        (check_write, "RGBA8", "f8", "L", "HWC", False),
        (check_write, "RGBA8", "u1", "BGR", "HWC", True),
        (check_write, "RG16_SNORM", "f2", "RG", "HWC", False),
        (check_write, "RGBA16F", "u1", "BGRA", "CHW", False),
        (check_write, "R8UI", "i4", "R", "HWC", False),
        (check_read, "RGBA8", "f4", "RGB", "CHW", True),
        (check_read, "RGBA32F", "u1", "BGRA", "HWC", False),
        (check_read, "RG8_SNORM", "f2", "GR", "CHW", False),
        (check_read, "RGB16", "u1", "RGB", "HWC", True),
    ],
)
def test_chosen_conversions(side, objects, check, format, dtype, channels, layout, flip, where):
    check(side, objects.image(format), dtype, channels, layout, flip, spread if where == "host" else side.device_array)


@pytest.mark.only(lambda case: not case.gpu and not case.sides)
@settings(max_examples=300, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_any_conversion_on_the_cpu(context, data):
    def choose(*options):
        return data.draw(st.sampled_from(options))

    pixels = choose(*(f for f in FORMATS.values() if f.kind in ("unorm", "snorm", "integer", "float")))
    extents = data.draw(st.lists(st.integers(1, 5), min_size=2, max_size=3))
    others = ("u4", "i4", "i8") if pixels.kind == "integer" else ("f2", "f4", "f8")
    dtype, channels = choose("u1", "i1", "u2", "i2", *others), "RGBA"[: pixels.channels]
    channels = "".join(data.draw(st.permutations(choose(channels, channels[:3]))))
    with closing(Objects(context)) as objects, gb.connect(compute="cpu") as bridge:
        image = objects.image(pixels.name, "2d" if len(extents) == 2 else "3d", extents)
        options = choose("HWC", "CHW"), choose(False, True), choose(np.copy, np.asfortranarray, spread)
        choose(check_read, check_write)(Side(bridge, None), image, dtype, channels, *options)


def test_arrays_as_people_bring_them(side, objects):
    image = objects.image("RGBA16")
    shared, data = side.share(image), image.random(1)
    grey = np.dstack([data[..., 0]] * 3 + [np.full((7, 13), 65535, "u2")])
    for array, expected in [
        (data.astype(">u2"), data),
        (data[..., 0], grey),
        (data[None], data),
        (np.broadcast_to(data[0, 0], data.shape),) * 2,
        (np.frombuffer(b"\0" + data.tobytes(), "u2", offset=1).reshape(data.shape), data),
    ]:
        shared.write(array)
        image.assert_holds(expected)


def test_a_result_belongs_to_the_caller(side, objects):
    buffer = objects.buffer(random_array(64))
    with side.share(buffer) as shared:
        result = shared.read()
        shared.write(np.zeros(64, "u1"))
    assert_same_bits(side.get(result), random_array(64))


needs_torch = pytest.mark.only(lambda case: case.gpu or not case.sides)


@needs_torch
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_torch_tensors_in_host_memory(side, objects, dtype):
    import torch

    image = objects.image()
    shared = side.share(image)
    tensor = torch.from_numpy(values((4, 13, 7), "f4")).to(getattr(torch, dtype)).requires_grad_().transpose(1, 2)
    shared.write(tensor, layout="CHW")
    assert_converted(image.read(), tensor.detach().float().permute(1, 2, 0).numpy(), normalised=True)
    out = torch.zeros(7, 13, 4, dtype=tensor.dtype)
    shared.read(out)
    torch.testing.assert_close(out, torch.from_numpy(image.read() / 255).to(tensor.dtype))


def test_an_object_that_speaks_only_dlpack(side, objects):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    image, out = objects.image(), np.zeros((7, 13, 4), "u1")
    shared = side.share(image)
    shared.write(Foreign(~image.data))
    image.assert_holds(~image.data)
    shared.read(Foreign(out))
    assert_same_bits(out, ~image.data)


def test_each_resource_of_a_read_has_a_dtype_of_its_own(side, objects):
    images = [objects.image(), objects.image("R32F"), objects.image("RG16")]
    shared = [side.share(image) for image in images]
    colour, depth, same = map(side.get, side.bridge.read(*shared, dtype=["f4", np.float64, None]))
    assert_same_bits(colour, images[0].data / np.float32(255))
    assert np.array_equal(depth, images[1].data, equal_nan=True) and depth.dtype == "f8"
    assert_same_bits(same, images[2].data)
    with pytest.raises(gb.ArgumentError, match="dtype= has 2 types for 3 resources"):
        side.bridge.read(*shared, dtype=["f4", None])


def test_a_list_of_fields_is_still_one_dtype(side, objects):
    fields = [("position", "f4"), ("age", "u4")]
    data = np.arange(8, dtype="u4").view(fields)
    shared = [side.share(objects.buffer(data), dtype=fields) for _ in range(2)]
    for result in side.bridge.read(*shared, dtype=fields, out=[np.empty_like(data), np.empty_like(data)]):
        assert (result == data).all()

"""`arrays="torch"` and `"cupy"`. GL's own readback is the oracle."""

import gc
import logging
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import gfxbridge as gb

ON_THE_HOST = [("torch", "cpu", "mapped"), ("torch", "cpu", "staged")]
ON_CUDA = [(name, "cuda", route) for name in ("torch", "cupy") for route in ("native", "external", "staged")]
SLOW_CYCLES = 100_000_000  # about 50 ms
SPIN = 'extern "C" __global__ void spin(long long n) { n += clock64(); while (clock64() < n); }'


def sides(cases):
    marked = [pytest.param(case, id="-".join(case), marks=[pytest.mark.gpu] * (case in ON_CUDA)) for case in cases]
    return pytest.mark.parametrize("side", marked, indirect=True)


every_side, with_torch = sides(ON_THE_HOST + ON_CUDA), sides(ON_THE_HOST + ON_CUDA[:3])


@pytest.fixture
def side(request, context):
    name, compute, route = request.param

    def get(array):
        if name == "cupy":
            assert type(array) is sys.modules["cupy"].ndarray
            return array.get()
        assert (type(array), array.device.type) == (torch.Tensor, compute)
        return array.cpu().numpy()

    with gb.connect(compute=compute, arrays=name) as bridge:

        def share(made, **options):
            return bridge.share(made.handle, route=route, **options)

        yield SimpleNamespace(name=name, bridge=bridge, share=share, get=get)


@every_side
@pytest.mark.parametrize("pixels", ["RGBA8", "R16", "RG32UI", "RGBA16F", "R32F"])
def test_results_and_views_are_the_library_s(side, objects, pixels):
    image = objects.image(pixels)
    shared = side.share(image)
    with shared.acquire() as view:
        assert side.get(view).tobytes() == image.data.tobytes()
    result = side.get(shared.read(layout="CHW", flip=True))
    assert result.dtype == image.data.dtype
    assert result.tobytes() == image.data[::-1].transpose(2, 0, 1).tobytes()


@every_side
def test_each_block_writes_through_its_view(side, objects):
    image = objects.image()
    shared, expected = side.share(image), image.data.copy()
    for step in range(1, 6):
        with shared.acquire() as view:
            view += step
        shared.write(shared.read(flip=True))
        expected = (expected + step)[::-1]
        image.assert_holds(expected)


@every_side
def test_parts_frames_and_batches(side, objects):
    image, buffer = objects.image(), objects.buffer(np.arange(12, dtype="f4"))
    shared, points = side.share(image), side.share(buffer, dtype=[("at", "f4", 2), ("size", "f4")])
    frames = side.bridge.frames(shared, 2)
    frames.capture(1)
    batch, part, nothing, sizes = map(side.get, side.bridge.read(frames, shared[2:5], shared[:0], points["size"]))
    np.testing.assert_array_equal(batch, [0 * image.data, image.data])
    np.testing.assert_array_equal(part, image.data[2:5])
    assert (nothing.shape, sizes.tolist()) == ((0, *image.shape[1:]), [2, 5, 8, 11])
    with side.bridge.acquire(points[1:3]["at"], shared[:0]) as (at, nothing):
        at *= -1
        assert side.get(nothing).size == 0
    assert np.frombuffer(buffer.read(), "f4").tolist() == [0, 1, 2, -3, -4, 5, -6, -7, 8, 9, 10, 11]


@every_side
def test_a_result_outlives_later_reads_and_the_bridge(side, objects):
    image = objects.image()
    shared = side.share(image)
    first = shared.read()
    shared.write(~image.data)
    second = shared.read()
    side.bridge.close()
    gc.collect()
    np.testing.assert_array_equal([side.get(first), side.get(second)], [image.data, ~image.data])


@every_side
def test_out_is_still_returned_as_it_is(side, objects):
    image = objects.image()
    out = np.empty_like(image.data)
    assert side.share(image).read(out) is out
    np.testing.assert_array_equal(out, image.data)


@with_torch
def test_bfloat16(side, objects):
    image = objects.image()
    expected = (torch.from_numpy(image.data) / 255).bfloat16()
    assert torch.equal(side.share(image).read(dtype=torch.bfloat16).cpu(), expected)


@with_torch
def test_torch_has_no_structures(side, objects):
    buffer = objects.buffer(np.arange(4, dtype="f4"))
    points = side.share(buffer, dtype=[("x", "f4"), ("y", "f4")])
    for use in points.read, points.acquire().__enter__:
        with pytest.raises(gb.ArgumentError, match="Take one field"):
            use()
    assert points["y"].read().tolist() == [1, 3]


@with_torch
@pytest.mark.filterwarnings("error")
def test_a_tensor_ends_with_its_block(side, objects):
    shared = side.share(objects.image("R32F"), access="r")
    with shared.acquire() as view:
        weight = torch.ones((), device=view.device, requires_grad=True)
        loss = (view[1:] * weight).sum()
    for use in view.sum, view.cpu, view.data_ptr, lambda: weight + view, lambda: view[0]:
        with pytest.raises(gb.OwnershipError, match="after its `with` block"):
            use()
    with pytest.raises(gb.OwnershipError, match="after its `with` block"):
        side.share(objects.image("R32F")).write(view)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    assert "expired" in repr(view)


@with_torch
def test_torch_s_modes_do_not_outlast_a_block(side, objects):
    image = objects.image()
    shared = side.share(image)
    with torch.inference_mode(), shared.acquire() as view:
        view += 1
    with shared.acquire() as view:
        view += 1
    with torch.device("meta"):
        result = shared.read()
    np.testing.assert_array_equal(side.get(result), image.data + 2)


@sides(ON_CUDA)
@pytest.mark.parametrize("elsewhere", [False, True], ids=["its own stream", "another stream"])
def test_order_behind_slow_work_on_a_side_stream(side, objects, elsewhere):
    image = objects.image()
    shared, other = side.share(image), torch.cuda.Stream() if elsewhere else None
    if side.name == "torch":
        scope, stall = torch.cuda.stream(torch.cuda.Stream()), torch.cuda._sleep
    else:
        cupy = sys.modules["cupy"]
        scope, kernel = cupy.cuda.Stream(non_blocking=True), cupy.RawKernel(SPIN, "spin")

        def stall(cycles):
            kernel((1,), (1,), (np.int64(cycles),))

    with scope:
        for step in 1, 2:  # The first compiles kernels, which waits.
            with shared.acquire(stream=other) as view:
                stall(SLOW_CYCLES)
                view += 1
            freed = shared.read(stream=other)
            stall(SLOW_CYCLES)
            freed[...] = 0
            del freed  # The next result takes its memory, under the fill that is still to come.
            np.testing.assert_array_equal(side.get(shared.read(stream=other)), image.data + step)
    image.assert_holds(image.data + 2)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_with_no_compute_it_picks_the_library_s_gpu(context, name):
    with gb.connect(arrays=name) as bridge:
        assert bridge.compute == "cuda"


def test_a_torch_without_a_gpu_gets_the_host_and_not_opencl(objects, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    image = objects.image()
    with gb.connect(arrays="torch") as bridge:
        shared = bridge.share(image.handle)
        assert (bridge.compute, shared.read().tolist()) == ("cpu", image.data.tolist())
        assert "no CUDA device" in shared.route.reason


def test_a_rocm_torch_gets_the_host_with_a_true_reason(objects, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.version, "hip", "6.4")
    with gb.connect(arrays="torch") as bridge:
        assert "ROCm" in bridge.share(objects.image().handle).route.reason


def test_without_the_bindings_torch_gets_the_host_and_cupy_an_error(context, monkeypatch, caplog):
    from gfxbridge._compute.cuda import devices

    def list_devices():
        raise gb.UnavailableError("Install the bindings.")

    monkeypatch.setattr(devices, "list_devices", list_devices)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with caplog.at_level(logging.WARNING), gb.connect(arrays="torch") as bridge:
        assert bridge.compute == "cpu"
    assert "Install the bindings." in caplog.text
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace())
    with pytest.raises(gb.UnavailableError, match="Install the bindings"):
        gb.connect(arrays="cupy")
    with pytest.raises(gb.ArgumentError, match=r'Drop compute=, or pass compute="cuda"\.'):
        gb.connect(compute="cpu", arrays="cupy")


def test_bad_choices_are_refused(context, monkeypatch):
    for name in "jax", "", torch, ["torch"]:
        with pytest.raises(gb.ArgumentError, match='Pass "torch", "cupy" or "numpy"'):
            gb.connect(arrays=name)
    with pytest.raises(gb.ArgumentError, match='pass compute="cuda" or compute="cpu"'):
        gb.connect(compute="opencl", arrays="torch")
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(gb.UnavailableError, match="needs cupy"):
        gb.connect(arrays="cupy")


@pytest.mark.parametrize("consumer", [torch.from_dlpack, np.from_dlpack])
def test_opencl_s_arrays_say_what_to_pass(objects, consumer):
    image = objects.image()
    with gb.connect(compute="opencl") as bridge, gb.connect(compute="cpu") as other:
        shared = bridge.share(image.handle)
        result = shared.read(flip=True)
        with shared.acquire() as view:
            for array in result, view:
                with pytest.raises(BufferError, match='Pass arrays="torch"'):
                    consumer(array)
        other.share(image.handle).write(result)
    image.assert_holds(image.data[::-1])


@every_side
def test_slices_keep_their_frames_and_their_memory(side, objects):
    image, history = objects.image(), []
    shared = side.share(image)
    for frame in range(4):
        image.fill(image.random(frame))
        with shared.acquire() as view:
            history.append(view[..., :3])
            late = view[:1]
        history[-1] = history[-1][1:]
        late += 1
        image.assert_holds(image.random(frame))
    with side.bridge.buffer(1 << 24, "f4").acquire() as view:
        view += 1
        points = view[::4096]
    side.bridge.close()
    del view, shared
    gc.collect()
    for frame, kept in enumerate(history):
        np.testing.assert_array_equal(
            side.get(kept + 0 if side.name == "torch" else kept.copy()), image.random(frame)[1:, :, :3]
        )
    assert points.sum().item() == 4096


@every_side
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_write_to_a_read_only_buffer_raises_or_is_lost(side, objects, mode):
    buffer = objects.buffer(np.ones(16, "f4"))
    shared = side.share(buffer, dtype="f4", access="r")
    with shared.acquire() as view:
        copy = view * 2
        copy += 1
    is_seen = side.name == "cupy" or shared.route.copies == "none"
    with (
        pytest.raises(gb.OwnershipError, match='access="r"') if is_seen else nullcontext(),
        mode(),
        shared.acquire() as view,
    ):
        view[4:] *= 3
    if side.name == "cupy" or not is_seen:
        assert buffer.read().tolist() == [1] * 16
    assert side.get(shared.read())[0] == 1


@pytest.mark.parametrize(
    "reshape",
    [lambda view: view.unsqueeze_(0), torch.Tensor.t_, lambda view: view.resize_(16).unsqueeze_(1)],
    ids=["shape", "strides", "twice"],
)
def test_reshaping_a_read_only_view_in_place_is_no_write(objects, reshape):
    buffer = objects.buffer(np.ones(16, "f4"))
    with gb.connect(compute="cpu", arrays="torch") as bridge:
        shared = bridge.share(buffer.handle, dtype="f4", shape=(4, 4), access="r")
        with shared.acquire() as view:
            reshape(view)
        with shared.acquire() as view:
            assert view.shape == (4, 4)
            assert view.is_contiguous()


@with_torch
def test_autograd_hears_of_a_read_into_out(side, objects):
    image = objects.image("R32F")
    image.fill(np.full(image.shape, 2, "f4"))
    shared = side.share(image)
    pixels = shared.read()
    weight = torch.ones((), device=pixels.device, requires_grad=True)
    loss = (weight * pixels).sum()
    shared.read(pixels)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    # What is overwritten passes no gradient on, as after `copy_`.
    both = weight * torch.stack([pixels, pixels])
    shared.read(both[0])
    both.sum().backward()
    assert weight.grad.item() == 2 * pixels.numel()


@with_torch
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_tensor_with_no_memory_of_its_own_is_refused(side, objects):
    image = objects.image("R32F")
    shared = side.share(image)
    plain = torch.ones_like(shared.read())
    for tensor in torch.masked.masked_tensor(plain, plain > 0), torch.quantize_per_tensor(plain, 1.0, 0, torch.quint8):
        for use in shared.write, shared.read:
            with pytest.raises(gb.ArgumentError, match="plain"):
                use(tensor)
    with pytest.raises(gb.ArgumentError, match="plain"):
        torch.vmap(shared.write)(plain[None])
    image.assert_holds(image.data)

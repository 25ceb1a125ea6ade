"""CUDA with torch, CuPy and JAX, on a real GPU. GL's own readback is the oracle."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import gfxbridge as gb
from gfxbridge._compute.cuda.driver import context_in_use, cu
from gfxbridge._compute.cuda.pool import Pool

pytestmark = pytest.mark.gpu

# JAX would otherwise take three quarters of the GPU, in each test process.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

EXTENTS = (67, 131)
SLOW_CYCLES = 100_000_000  # about 50 ms
SPIN = 'extern "C" __global__ void spin(long long n) { n += clock64(); while (clock64() < n); }'


@pytest.fixture
def bridge(context):
    with gb.connect(compute="cuda") as made:
        yield made


@pytest.fixture(params=["native", "external", "staged"])
def route(request):
    return request.param


@pytest.fixture
def image(objects):
    return objects.image("RGBA8", extents=EXTENTS)


@pytest.fixture
def shared(image, bridge, route):
    return bridge.share(image.handle, route=route)


@pytest.fixture
def cupy():
    import cupy

    return cupy


@pytest.fixture
def jax():
    import jax

    return jax


def quantised(planes):
    """RGBA8 of float planes, by GL's rule."""
    rgb = np.rint(np.clip(np.asarray(planes, np.float32), 0, 1) * np.float32(255)).astype(np.uint8)
    return np.dstack([*rgb, np.full(EXTENTS, 255, np.uint8)])


def test_no_argument_picks_cuda_on_the_graphics_gpu(image):
    with gb.connect() as bridge:
        assert (bridge.compute, bridge.share(image.handle).route.copies) == ("cuda", "device")
    with gb.connect(compute=torch.device("cuda", 0)) as bridge:
        assert bridge.compute == "cuda"
    with pytest.raises(gb.UnavailableError, match='no "cuda:99"'):
        gb.connect(compute="cuda:99")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_a_models_output_is_written(image, shared, dtype):
    batch = (torch.rand(1, 3, *EXTENTS, device="cuda", requires_grad=True) * 1.2 - 0.1).to(dtype)
    shared.write(batch, layout="CHW", flip=True, channels="BGR")
    image.assert_holds(quantised(batch[0].detach().float().cpu().numpy()[::-1, ::-1]))


def test_strided_grey_and_host_tensors_are_written(image, shared):
    wide = torch.randint(0, 256, (EXTENTS[1], 2 * EXTENTS[0], 5), dtype=torch.uint8, device="cuda")
    for tensor in (wide[:, ::2, 1:].permute(1, 0, 2), wide.cpu()[:, 1::2, :4].permute(1, 0, 2)):
        shared.write(tensor)
        image.assert_holds(tensor.cpu().numpy())
    grey = torch.rand(EXTENTS, device="cuda")
    shared.write(grey)
    image.assert_holds(quantised([grey.cpu().numpy()] * 3))


def test_texels_that_start_off_their_alignment_are_written(image, shared):
    tensor = torch.randint(0, 256, (image.data.size + 1,), dtype=torch.uint8, device="cuda")[1:].view(image.shape)
    shared.write(tensor)
    image.assert_holds(tensor.cpu().numpy())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_reading_gives_and_fills_tensors(image, shared, dtype):
    expected = (torch.from_numpy(image.data[..., :3].astype("f4") / np.float32(255))).to(dtype).permute(2, 0, 1)
    assert torch.equal(torch.from_dlpack(shared.read(layout="CHW", dtype=dtype, channels="RGB")).cpu(), expected)
    batch = torch.zeros(2, 3, *EXTENTS, dtype=dtype, device="cuda").to(memory_format=torch.channels_last)
    out = batch[1]
    assert shared.read(out, layout="CHW") is out
    assert torch.equal(batch[1].cpu(), expected)
    assert not batch[0].any()


def test_cupy_arrays_go_both_ways(image, shared, cupy):
    np.testing.assert_array_equal(cupy.asarray(shared.read()).get(), image.data)
    with shared.acquire() as view:
        cupy.asarray(view)[...] ^= 0xFF
    image.assert_holds(~image.data)
    shared.write(cupy.asarray(image.data)[::-1, ::-1])
    image.assert_holds(image.data[::-1, ::-1])


def test_jax_arrays_go_both_ways(image, shared, jax):
    frame = jax.dlpack.from_dlpack(shared.read())
    np.testing.assert_array_equal(frame, image.data)
    shared.write(255 - frame)
    image.assert_holds(~image.data)
    planes = jax.numpy.asarray(np.random.default_rng(0).random((3, *EXTENTS)), "bfloat16")
    shared.write(planes, layout="CHW")
    image.assert_holds(quantised(planes))
    with shared.acquire() as view:
        assert int(jax.dlpack.from_dlpack(view)[..., 3].min()) == 255
    with pytest.raises(gb.ArgumentError, match="JAX"):
        shared.read(frame)


def test_an_array_with_only_the_cuda_array_interface_is_ordered(image, shared):
    side, tensor = torch.cuda.Stream(), torch.zeros(image.shape, dtype=torch.uint8, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLOW_CYCLES)
        tensor += 9
    interface = {**tensor.__cuda_array_interface__, "version": 3, "stream": side.cuda_stream}
    shared.write(SimpleNamespace(__cuda_array_interface__=interface))
    image.assert_holds(np.full(image.shape, 9, np.uint8))


def test_an_interfaces_stream_waits_until_its_array_has_been_read(image, shared):
    theirs, ours = torch.cuda.Stream(), torch.cuda.Stream()
    tensor = torch.full(image.shape, 9, dtype=torch.uint8, device="cuda")
    interface = {**tensor.__cuda_array_interface__, "version": 3, "stream": theirs.cuda_stream}
    torch.cuda.synchronize()
    with torch.cuda.stream(ours):
        torch.cuda._sleep(SLOW_CYCLES)
    shared.write(SimpleNamespace(__cuda_array_interface__=interface), stream=ours)
    with torch.cuda.stream(theirs):
        tensor.zero_()
    image.assert_holds(np.full(image.shape, 9, np.uint8))


def test_a_copy_of_a_view_outlives_its_block(image, shared, cupy):
    with shared.acquire() as view:
        copy = cupy.from_dlpack(view, copy=True)
        cupy.from_dlpack(view)[...] ^= 0xFF
    np.testing.assert_array_equal(copy.get(), image.data)
    image.assert_holds(~image.data)


def test_every_framework_takes_a_read_only_view(image, bridge, cupy, jax):
    with bridge.share(image.handle, access="r").acquire() as view:
        for array in torch.from_dlpack(view).cpu(), cupy.from_dlpack(view).get(), jax.dlpack.from_dlpack(view):
            np.testing.assert_array_equal(array, image.data)


@pytest.mark.parametrize("kind", ["dropped", "per-thread"])
def test_a_cupy_stream_of_another_thread_is_waited_for(image, shared, cupy, kind):
    def invert(view):
        with cupy.cuda.Stream(non_blocking=True) if kind == "dropped" else cupy.cuda.Stream.ptds:
            array = cupy.from_dlpack(view)
            cupy.RawKernel(SPIN, "spin")((1,), (1,), (np.int64(SLOW_CYCLES),))
            array ^= 0xFF

    with ThreadPoolExecutor(1) as worker, shared.acquire(stream=torch.cuda.Stream()) as view:
        worker.submit(invert, view).result()
    image.assert_holds(~image.data)


@pytest.mark.parametrize("how", ["current", "passed", "entered-inside", "array-interface", "own"])
def test_a_slow_kernel_on_a_side_stream_is_waited_for(image, bridge, shared, how):
    side = torch.cuda.ExternalStream(bridge.stream) if how == "own" else torch.cuda.Stream()
    with (
        torch.cuda.stream(side if how == "current" else None),
        shared.acquire(stream=side if how == "passed" else None) as view,
        torch.cuda.stream(side),
    ):
        tensor = torch.as_tensor(view, device="cuda") if how == "array-interface" else torch.from_dlpack(view)
        torch.cuda._sleep(SLOW_CYCLES)
        tensor.bitwise_not_()
    image.assert_holds(~image.data)


def test_writing_waits_for_the_tensors_stream_and_holds_its_memory(image, shared):
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.zeros(image.shape, dtype=torch.uint8, device="cuda")
        torch.cuda._sleep(SLOW_CYCLES)
        tensor += 5
        shared.write(tensor, stream=torch.cuda.Stream())
        tensor.zero_()
    image.assert_holds(np.full(image.shape, 5, np.uint8))


def test_cupys_current_stream_is_honoured(image, shared, cupy):
    with cupy.cuda.Stream(non_blocking=True) as side, shared.acquire() as view:
        with torch.cuda.stream(torch.cuda.ExternalStream(side.ptr)):
            torch.cuda._sleep(SLOW_CYCLES)
        cupy.from_dlpack(view)[...] ^= 0xFF
    del side
    np.testing.assert_array_equal(shared.read().get(), ~image.data)


def test_a_dropped_result_is_not_reused_under_a_slow_reader(image, shared):
    side, first = torch.cuda.Stream(), image.data
    with torch.cuda.stream(side):
        copy = torch.empty(image.shape, dtype=torch.uint8, device="cuda")
    frame = torch.from_dlpack(shared.read())
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLOW_CYCLES)
        copy.copy_(frame)
    del frame
    for _ in range(3):
        shared.read(flip=True)
    side.synchronize()
    np.testing.assert_array_equal(copy.cpu(), first)


def test_a_result_that_is_filled_again_is_waited_for_again(image, shared):
    side = torch.cuda.Stream()
    frame = shared.read(stream=side)
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLOW_CYCLES)
    shared.read(frame, flip=True, stream=side)
    np.testing.assert_array_equal(frame.get(), image.data[::-1])


@pytest.mark.parametrize("passed", [False, True])
def test_each_copy_of_a_view_sees_the_work_before_it(image, shared, passed):
    side = torch.cuda.Stream()
    with shared.acquire(stream=side if passed else None) as view:
        view.get()
        with torch.cuda.stream(side):
            tensor = torch.from_dlpack(view)
            torch.cuda._sleep(SLOW_CYCLES)
            tensor.bitwise_not_()
        np.testing.assert_array_equal(view.get(), ~image.data)


def test_a_pinned_tensor_is_filled(image, shared):
    out = torch.zeros(image.shape, dtype=torch.uint8).pin_memory()
    np.testing.assert_array_equal(shared.read(out), image.data)


def test_close_waits_for_a_running_kernel(image, bridge, shared):
    side = torch.cuda.Stream()
    with torch.cuda.stream(side), shared.acquire() as view:
        tensor = torch.from_dlpack(view)
        torch.cuda._sleep(4 * SLOW_CYCLES)
        tensor.bitwise_not_()
        done = side.record_event()
        del tensor
    bridge.close()
    assert done.query()
    image.assert_holds(~image.data)


def test_results_outlive_their_bridge(image, bridge, shared):
    tensor = torch.from_dlpack(shared.read())
    bridge.close()
    gc.collect()
    np.testing.assert_array_equal(tensor.cpu(), image.data)


def test_a_pool_with_no_bridge_keeps_nothing(bridge):
    device = context_in_use(0)
    pool = Pool(device)
    pool.join(bridge)
    pool.allocate(1 << 20, 1)
    pool.leave(bridge)
    torch.cuda.synchronize()
    reserved = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
    assert int(device.call(cu.cuMemPoolGetAttribute, pool._pool, reserved)) == 0


def test_a_view_is_refused_after_its_block(shared):
    with shared.acquire() as view:
        pass
    with pytest.raises(gb.OwnershipError, match="after its `with` block"):
        torch.from_dlpack(view)


def test_a_kernel_past_the_deadline_raises(image):
    with gb.connect(compute="cuda", timeout=0.02) as bridge:
        shared = bridge.share(image.handle, route="staged")
        with pytest.raises(gb.DeadlineError), shared.acquire():
            torch.cuda._sleep(10 * SLOW_CYCLES)
        torch.cuda.synchronize()
    image.assert_holds(image.data)


def test_bad_arguments_change_nothing(image, shared):
    with pytest.raises(gb.ArgumentError, match='layout="CHW"'):
        shared.write(torch.zeros(3, *EXTENTS, device="cuda"))
    with pytest.raises(gb.ArgumentError, match="complex64"):
        shared.write(torch.zeros(image.shape, dtype=torch.complex64, device="cuda"))
    with pytest.raises(gb.ArgumentError, match="stream is 7"):
        shared.read(stream=7)
    image.assert_holds(image.data)


def test_a_cuda_tensor_is_written_through_an_opencl_bridge(image):
    with gb.connect(compute="opencl") as bridge:
        bridge.share(image.handle).write(torch.from_numpy(~image.data).cuda())
    image.assert_holds(~image.data)


def test_the_egl_index_of_the_gpu_is_found():
    assert gb.egl_device_index("cuda:0") == gb.egl_device_index(torch.device("cuda:0")) >= 0


ON_MESA = """
import moderngl, torch, gfxbridge as gb
from support.contexts import BINDINGS
from gfxbridge._integrations.moderngl_context import attach_moderngl
context = BINDINGS["egl"]("core")
context.make_current()
texture = attach_moderngl().texture((5, 3), 3)
shared = gb.connect(compute="cuda").share(texture)
shared.write(torch.arange(45, dtype=torch.uint8, device="cuda").view(3, 5, 3))
assert texture.read() == bytes(range(45))
print(shared.route)
"""


def test_mesas_gl_pairs_with_cuda_by_staging(pytestconfig):
    """`MESA_EGL_VENDOR_FILE` names Mesa's vendor file where it is not in the usual place."""
    vendor = os.environ.get("MESA_EGL_VENDOR_FILE", "/usr/share/glvnd/egl_vendor.d/50_mesa.json")
    if not os.path.exists(vendor):
        pytest.skip("Mesa is not installed beside NVIDIA's driver")
    paths = [str(pytestconfig.rootpath / "tests"), *sys.path]
    environment = os.environ | {"__EGL_VENDOR_LIBRARY_FILENAMES": vendor, "PYTHONPATH": os.pathsep.join(paths)}
    run = subprocess.run([sys.executable, "-c", ON_MESA], env=environment, capture_output=True, text=True)
    assert run.stdout.startswith("staged"), run.stderr
    assert "llvmpipe" in run.stdout
    assert torch.cuda.get_device_name() in run.stdout
    assert run.stderr.count("copying through host memory") == 1


def test_cupy_s_reversed_rows_with_flip(shared, image, cupy):
    rows = cupy.zeros((2 * EXTENTS[0], *image.shape[1:]), "u1")
    half = rows[: EXTENTS[0]][::-1]
    shared.read(half, flip=True)
    np.testing.assert_array_equal(rows.get(), np.concatenate([image.data, np.zeros_like(image.data)]))
    cupy.invert(rows, out=rows)
    shared.write(half, flip=True)
    image.assert_holds(~image.data)


def test_a_frame_loop_notices_each_way_that_a_tensor_can_differ(objects, bridge, route):
    image = objects.image("RGBA32F", extents=(8, 8))
    shared = bridge.share(image.handle, route=route)
    forms = [
        lambda tensor: tensor.transpose(0, 1),
        lambda tensor: tensor._neg_view(),
        lambda tensor: tensor.to_sparse(),
        lambda tensor: tensor.cpu(),
        lambda tensor: tensor.half(),
        lambda tensor: tensor[:1].expand(8, 8, 4),
    ]
    for form in forms:
        for _ in range(4):
            shared.write(tensor := torch.rand(8, 8, 4, device="cuda"))
            image.assert_holds(tensor.cpu().numpy())
        shared.write(other := form(torch.rand(8, 8, 4, device="cuda")))
        image.assert_holds(other.to_dense().resolve_neg().float().cpu().numpy())

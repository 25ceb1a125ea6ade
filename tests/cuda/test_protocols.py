"""DLPack, `__cuda_array_interface__` and the order of streams, on a stand-in whose device memory is host memory."""

import ctypes
import sys
import weakref
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import gfxbridge as gb
from gfxbridge._compute import dlpack, host_arrays
from gfxbridge._compute.cuda import compiler, context, devices, driver, kernels, pool, streams
from gfxbridge._compute.cuda.arrays import CUDAArrays
from gfxbridge._compute.cuda.device_array import Owned
from gfxbridge._compute.cuda.memory import Linear
from gfxbridge._core import conversion
from gfxbridge._core.elements import BFLOAT16, ELEMENTS, element_of

LEGACY, PER_THREAD, OURS, THEIRS = 1, 2, 0x1000, 0x2000
READ_ONLY, IS_COPIED = 1, 2


class StandIn:
    """A `CUDAContext`. `waits` holds a pair for each time that one stream was put after another."""

    ordinal, context, has_pools, is_the_programs = 0, 0, True, False

    def __init__(self):
        self.calls, self.waits, self.blocks, self.pointers = [], [], {}, {}
        self._recorded = defaultdict(lambda: None)

    def run(self, function, *arguments):
        name = function.__name__
        self.calls.append((name, *arguments))
        if name == "cuEventQuery":
            return (0,)
        if name == "cuStreamIsCapturing":
            return 0, 0
        if name == "cuPointerGetAttribute":
            found = self.pointers.get(arguments[1], arguments[1])
            return (1, None) if found is None else (0, 0 if "ORDINAL" in arguments[0].name else found)
        if name.startswith("cuMemAlloc"):
            block = np.zeros(arguments[0], "u1")
            self.blocks[block.ctypes.data] = block
            return 0, block.ctypes.data
        if name.startswith("cuMemcpy"):
            ctypes.memmove(*arguments[:3])
        elif name == "cuEventRecord":
            self._recorded[arguments[0]] = arguments[1]
        elif name == "cuStreamWaitEvent":
            self.waits.append((arguments[0], self._recorded[arguments[1]]))
        return 0, 0x10000 + len(self.calls)

    def call(self, function, *arguments):
        return self.run(function, *arguments)[-1]

    free = manage = call

    wait_for_device = driver.CUDAContext.wait_for_device

    def relaxed(self, function, *arguments):
        return function(*arguments)

    def require_usable(self, *, by_caller):
        pass

    def names(self, *prefixes):
        return [name for name, *_ in self.calls if name.startswith(prefixes)]


@pytest.fixture
def device(monkeypatch):
    made = StandIn()
    monkeypatch.setattr(context, "context_in_use", lambda ordinal: made)
    monkeypatch.setattr(pool, "checked", lambda version: 13000)
    monkeypatch.setattr(streams, "torch_stream", lambda ordinal: LEGACY)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    return made


@pytest.fixture
def arrays(device):
    return CUDAArrays(devices.Device(0, None), 1)


@pytest.fixture
def queue(arrays, device):
    made = arrays.begin(OURS)
    device.waits.clear()
    return made


def view_of(data, arrays, queue, *, writable=True):
    return arrays.view("it", data.shape, data.dtype, writable).open(Linear(data.ctypes.data, data), queue)


def on_host(capsule):
    dlpack._contents(capsule)[0].device_type = dlpack.CPU
    return torch.from_dlpack(capsule)


def flags_of(capsule):
    return ctypes.c_uint64.from_address(dlpack._capsule_pointer(capsule, b"dltensor_versioned") + 24).value


def interfaced(data, **entries):
    return SimpleNamespace(__cuda_array_interface__=data.__array_interface__ | entries, data=data)


def exporting(export, kind=dlpack.CUDA, **others):
    return SimpleNamespace(__dlpack_device__=lambda: (kind, 0), __dlpack__=export, **others)


def producer(data, **forced):
    return exporting(lambda stream, **options: data.__dlpack__(**options | forced))


def refuse(*_, **__):
    raise BufferError("no")


def test_an_interfaces_stream_is_waited_for_and_then_waits(arrays, device, queue):
    data = np.zeros(3)
    alive = weakref.ref(data)
    operand = arrays.adopt(interfaced(data, stream=THEIRS), queue, writable=True)
    assert device.waits == [(OURS, THEIRS)]
    arrays.used(operand, queue)
    assert device.waits == [(OURS, THEIRS), (THEIRS, OURS)]
    del data, operand
    assert alive() is not None


def test_an_interfaces_pointer_is_looked_up_in_our_context(arrays, device, queue):
    data = np.zeros(3)
    device.pointers[data.ctypes.data] = 0x5000
    assert arrays.adopt(interfaced(data), queue, writable=False).location == 0x5000
    device.pointers[data.ctypes.data] = None
    assert arrays.adopt(interfaced(data), queue, writable=False) is None


@pytest.mark.parametrize(("dtype", "described"), [("V6", False), ("V6", True), ("u2,f4", True)])
def test_an_interface_needs_no_descr(arrays, queue, dtype, described):
    array = interfaced(np.zeros(3, dtype))
    if not described:
        del array.__cuda_array_interface__["descr"]
    assert arrays.adopt(array, queue, writable=False).geometry.element == element_of(np.dtype(dtype))


def test_a_read_only_capsule_is_read_but_not_filled(arrays, queue):
    data = np.zeros(3)
    data.flags.writeable = False
    assert arrays.adopt(producer(data), queue, writable=False).location == data.ctypes.data
    with pytest.raises(gb.ArgumentError, match="read-only"):
        arrays.adopt(producer(data), queue, writable=True)


def test_a_copied_capsule_is_not_filled(arrays, queue):
    with pytest.raises(gb.ArgumentError, match="only copies"):
        arrays.adopt(producer(np.zeros(3), copy=True), queue, writable=True)


def test_a_producer_from_before_versions_is_taken(arrays, queue):
    data = np.zeros(())
    operand = arrays.adopt(exporting(lambda stream: data.__dlpack__()), queue, writable=True)
    assert operand[:2] == ((ELEMENTS["float64"], (), ()), data.ctypes.data)


def test_a_capsule_of_another_major_version_is_not_read(arrays, queue):
    capsule = np.zeros(3).__dlpack__(max_version=(1, 0))
    dlpack._contents(capsule)[1].major = 2
    assert arrays.adopt(exporting(lambda **_: capsule), queue, writable=False) is None


def test_what_dlpack_refuses_goes_another_way(arrays, queue):
    data = np.zeros(3, "M8[s]")
    assert arrays.adopt(view_of(data, arrays, queue), queue, writable=False).location == data.ctypes.data
    spread = SimpleNamespace(__dlpack_device__=refuse)
    assert arrays.adopt(spread, queue, writable=True) is None
    with pytest.raises(gb.ArgumentError, match="neither"):
        host_arrays.writable(spread)


@pytest.mark.parametrize("form", [(0, 4, 1), (1, 12, 1), (2, 128, 1), (5, 32, 1), (6, 1, 1), (4, 8, 2), (2, 32, 4)])
def test_an_unknown_dlpack_type_is_taken_for_no_other(form):
    capsule = np.zeros(3).__dlpack__()
    tensor = dlpack._contents(capsule)[0]
    tensor.code, tensor.bits, tensor.lanes = form
    assert dlpack.describe(capsule)[0].element.name.startswith("DLPack type")


def test_null_strides_and_an_offset_are_understood():
    data = np.zeros((2, 3), "u2")
    capsule = data.__dlpack__(max_version=(1, 0))
    tensor = dlpack._contents(capsule)[0]
    tensor.strides, tensor.byte_offset = None, 4
    assert dlpack.describe(capsule) == ((ELEMENTS["uint16"], (2, 3), (6, 2)), data.ctypes.data + 4, 0)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "i8", "f8", "c8", "c16"])
def test_each_type_that_dlpack_has_is_exported(arrays, queue, dtype):
    data = np.arange(3).astype(dtype)
    np.testing.assert_array_equal(on_host(view_of(data, arrays, queue).__dlpack__()).numpy(), data, strict=True)


@pytest.mark.parametrize("writable", [False, True])
def test_a_view_says_whether_it_is_read_only(arrays, queue, writable):
    view = view_of(np.arange(3), arrays, queue, writable=writable)
    capsule = view.__dlpack__(max_version=(1, 0))
    assert flags_of(capsule) == (0 if writable else READ_ONLY)
    assert on_host(capsule).tolist() == on_host(view.__dlpack__()).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("stream", "used"), [(THEIRS, THEIRS), (None, LEGACY), (-1, LEGACY)])
def test_a_copy_is_made_on_the_consumers_stream(arrays, device, queue, stream, used):
    data = np.arange(3)
    capsule = view_of(data, arrays, queue, writable=False).__dlpack__(stream=stream, max_version=(1, 0), copy=True)
    data[:] = 9
    assert flags_of(capsule) == IS_COPIED
    assert [call[-1] for call in device.calls if call[0] == "cuMemcpyDtoDAsync"] == [used]
    assert device.waits == [(used, OURS)]
    assert used in queue.others
    assert bool(device.names("cuEventQuery")) == (stream == -1)
    assert on_host(capsule).tolist() == [0, 1, 2]


def test_an_export_to_the_host_says_that_it_is_a_copy(arrays, queue):
    view = view_of(np.arange(3), arrays, queue)
    assert flags_of(view.__dlpack__(max_version=(1, 0), dl_device=(dlpack.CPU, 0))) == IS_COPIED
    with pytest.raises(BufferError):
        view.__dlpack__(dl_device=(dlpack.CPU, 0), copy=False)


@pytest.mark.parametrize("dtype", ["u2", "f2"])
def test_bfloat16_reaches_the_host_by_its_bits(queue, dtype):
    """float16 stands for the bfloat16 dtype of ml_dtypes, which casts by value."""
    bits = np.array(0xC040, "u2")
    array = Owned(bits.ctypes.data, None, (), np.dtype(dtype), BFLOAT16, queue)
    array.written(queue)
    assert isinstance(array.get(), np.ndarray)
    assert array.get() == -3


def test_a_threads_default_stream_is_reached_through_the_legacy_one(arrays, device, queue):
    view_of(np.zeros(3), arrays, queue).__dlpack__(stream=PER_THREAD)
    arrays.closing(queue)
    assert set(device.waits) == {(LEGACY, OURS), (OURS, LEGACY)}
    assert arrays.begin(PER_THREAD).handle == LEGACY


def test_a_cupy_stream_lives_until_the_release_has_waited_for_it(arrays, queue, monkeypatch):
    class Stream:
        ptr = THEIRS

    stack = [Stream()]
    alive, cuda = weakref.ref(stack[0]), SimpleNamespace(get_current_stream=lambda ordinal: stack[0])
    cuda.runtime = SimpleNamespace(is_hip=False)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    view_of(np.zeros(3), arrays, queue).__dlpack__(stream=THEIRS)
    stack.clear()
    assert alive() is not None


def test_a_host_array_that_gives_only_copies_is_not_filled():
    data = np.zeros(3)

    class Copying:
        __dlpack_device__ = data.__dlpack_device__

        def __array__(self, dtype=None, copy=None):
            return np.array(data, "f4", copy=copy)

    def export(copy=None, **options):
        return refuse() if copy is False else data.__dlpack__(copy=True, **options)

    for array in Copying(), exporting(export, dlpack.CPU):
        assert host_arrays.readable(array)[0].shape == (3,)
        with pytest.raises(gb.ArgumentError):
            host_arrays.writable(array)


@pytest.mark.parametrize("protocol", ["__array__", "__dlpack__"])
def test_a_host_array_that_cannot_be_told_not_to_copy_is_filled_where_it_lies(protocol):
    data = np.zeros(3)
    methods = {
        "__array__": lambda dtype=None: data,
        "__dlpack__": lambda stream=None: data.__dlpack__(max_version=(1, 0)),
    }
    older = SimpleNamespace(__dlpack_device__=data.__dlpack_device__, **{protocol: methods[protocol]})
    host_arrays.writable(older)[0][:] = 1
    assert data.tolist() == [1, 1, 1]


@pytest.mark.parametrize(("stride", "address", "aligned"), [(8, 0x1004, True), (5, 0x1000, False), (8, 0x1002, False)])
def test_no_kernel_runs_on_misaligned_elements(device, queue, monkeypatch, stride, address, aligned):
    monkeypatch.setattr(kernels, "_kernel", lambda *_: 0)
    real, memory = ELEMENTS["float32"], Linear(0x8000, None)
    stored, array = conversion.Stored("it", real, (3,), None), conversion.Geometry(real, (3,), (stride,))

    def convert():
        kernels.launcher(device, conversion.plan(stored, array, conversion.Options(), writes=True), memory)(
            queue, address, memory
        )

    if aligned:
        convert()
    else:
        with pytest.raises(gb.ArgumentError, match="multiples of 4"):
            convert()
    assert len(device.names("cuLaunchKernel")) == aligned


def test_a_pool_keeps_memory_only_for_its_users_and_never_synchronises(device):
    results = pool.pool_of(device)
    results.join("a bridge")
    results.allocate(16, OURS)
    results.leave("a bridge")
    assert [int(call[3]) for call in device.calls if call[0] == "cuMemPoolSetAttribute"] == [1 << 30, 0]
    waits = ("cuStreamSynchronize", "cuCtxSynchronize")
    assert device.names("cuMemFreeAsync", "cuMemPoolTrimTo", *waits) == ["cuMemFreeAsync", "cuMemPoolTrimTo"]


def test_a_device_without_pools_gives_results(device):
    device.has_pools = False
    pool.pool_of(device).allocate(16, OURS)
    assert device.names("cu") == ["cuMemAlloc", "cuMemFree"]


@pytest.mark.parametrize("name", ["CONTAINED", "TENSOR_MEMORY_LEAK", "MPS_CLIENT_TERMINATED", "DEVICE_UNAVAILABLE"])
def test_only_an_error_that_lasts_means_a_lost_device(name):
    error = driver.failure("It", getattr(driver.cu.CUresult, f"CUDA_ERROR_{name}"))
    assert type(error) is (gb.DriverError if name == "DEVICE_UNAVAILABLE" else gb.DeviceLostError)


def test_a_driver_with_no_device_is_unavailable(monkeypatch):
    monkeypatch.setattr(driver, "start", list)
    with pytest.raises(gb.UnavailableError, match="no device"):
        devices.list_devices()


def test_a_gpu_older_than_nvrtc_is_named():
    with pytest.raises(gb.UnavailableError, match="sm_30"):
        compiler.compile_for(30, "")

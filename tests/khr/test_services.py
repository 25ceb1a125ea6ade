"""Host memory, shared virtual memory, membership and on-device queues."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest

import gfxbridge as gb
from gfxbridge import khr
from gfxbridge._khronos.services.device_queues import Ledger
from khr.helpers import READ_WRITE, fails, pretend

FINE, ATOMICS = 0x400, 0x800
CAPABILITIES, HAS_COARSE, HAS_FINE, HAS_SYSTEM, HAS_ATOMICS = 0x1053, 1, 2, 4, 8
RESTRICTED, ANYWHERE = HAS_COARSE | HAS_FINE | HAS_ATOMICS, HAS_COARSE | HAS_FINE | HAS_ATOMICS | HAS_SYSTEM
BITS, SIZE, MOST_QUEUES = 0x1093, 0x1094, 0x1051
ON_DEVICE, DEFAULT = [(BITS, 1 | 4)], [(BITS, 1 | 4 | 8)]


def count_into(queue, memory, items=1000):
    source = "kernel void count(global int *total) { atomic_inc(total); }"
    cl.Program(queue.context, source).build().count(queue, (items,), None, memory).wait()


def watch(api, monkeypatch, name):
    """The arguments of each later call of a driver's function."""
    calls, real = [], getattr(api, name)
    monkeypatch.setattr(api, name, lambda *arguments: calls.append(arguments) or real(*arguments))
    return calls


@pytest.fixture
def pair(platform, api, monkeypatch):
    """Makes a context of two devices that claim the given SVM capabilities."""

    def make(*capabilities):
        devices = platform.get_devices()
        claims = {device.int_ptr: {CAPABILITIES: bits} for device, bits in zip(devices, capabilities, strict=False)}
        monkeypatch.setattr(api, "info", pretend(api.info, claims))
        return cl.Context(devices), devices

    return make


@pytest.mark.needs("two devices")
def test_membership(platform):
    first, second = platform.get_devices()
    context = khr.create_context(None, [second])
    assert [khr.contains_device(context, each) for each in (first, second)] == [False, True]
    assert khr.get_default_device_command_queue(context, first) is None
    assert khr.svm_alloc(context, READ_WRITE, 64, device=first) is None
    with fails(-33):
        khr.create_command_queue_with_properties(context, first)


@pytest.mark.parametrize("alignment", [0, 1, 64, 4096, 1 << 21])
def test_host_memory_is_aligned_and_usable(plain, alignment):
    array, queue = khr.host_alloc(plain, 1001, alignment), cl.CommandQueue(plain)
    assert (array.shape, array.dtype, array.ctypes.data % (alignment or 128)) == ((1001,), np.uint8, 0)
    cl.enqueue_copy(queue, array, cl.Buffer(plain, cl.mem_flags.COPY_HOST_PTR, hostbuf=bytes([7] * 1001)))
    assert (array == 7).all()


@pytest.mark.parametrize(("size", "alignment", "code"), [(0, 0, -30), (-1, 0, -30), (8, 24, -30), (1 << 63, 0, -30)])
def test_host_memory_refuses(plain, size, alignment, code):
    with fails(code):
        khr.host_alloc(plain, size, alignment)


def test_more_host_memory_than_exists_is_out_of_memory(plain):
    with pytest.raises(gb.OutOfMemoryError):
        khr.host_alloc(plain, 1 << 60)


@pytest.mark.needs("cpu")
def test_kernels_can_do_atomics_in_host_memory(plain):
    total, queue = khr.host_alloc(plain, 4, atomics=True).view("i4"), cl.CommandQueue(plain)
    total[0] = 0
    count_into(queue, cl.Buffer(plain, cl.mem_flags.USE_HOST_PTR, hostbuf=total))
    assert total[0] == 1000


@pytest.mark.needs("intel")
def test_a_devices_own_allocator_serves_until_the_last_view_goes(plain, platform, api):
    address = api.clGetExtensionFunctionAddressForPlatform(platform.int_ptr, b"clGetMemAllocInfoINTEL")
    ask = ctypes.CFUNCTYPE(*[ctypes.c_size_t] * 7)(address)

    def is_the_drivers():
        kind = ctypes.c_uint32()
        ask(plain.int_ptr, start, 0x419A, 4, ctypes.addressof(kind), 0)
        return kind.value == 0x4197  # MEM_TYPE_HOST_INTEL

    view = khr.host_alloc(plain, 4096, 4096)[8:]
    start = view.ctypes.data
    assert is_the_drivers()
    del view
    assert not is_the_drivers()


@pytest.mark.needs("two devices")
@pytest.mark.parametrize("atomics", [False, True])
def test_the_first_device_with_an_allocator_serves_and_frees(platform, api, monkeypatch, atomics):
    discrete = {cl.device_info.TYPE: cl.device_type.GPU, cl.device_info.HOST_UNIFIED_MEMORY: 0}
    context = cl.Context(platform.get_devices())
    monkeypatch.setattr(api, "info", pretend(api.info, {context.devices[1].int_ptr: discrete}))
    names = ("clSVMAlloc", "clSVMFree") if atomics else ("clEnqueueMapBuffer", "clEnqueueUnmapMemObject")
    made, freed = (watch(api, monkeypatch, name) for name in names)
    array = khr.host_alloc(context, 100, atomics=atomics)
    array[:] = 1
    assert (len(made), len(freed)) == (1, 0)
    del array
    assert len(freed) == 1


@pytest.mark.needs("pocl")
def test_atomics_that_no_device_can_do_are_refused(plain, device, api, monkeypatch):
    discrete = {cl.device_info.TYPE: cl.device_type.GPU, cl.device_info.HOST_UNIFIED_MEMORY: 0, CAPABILITIES: 1}
    monkeypatch.setattr(api, "info", pretend(api.info, {device.int_ptr: discrete}))
    with fails(-59):
        khr.host_alloc(plain, 4, atomics=True)


@pytest.mark.parametrize(
    "flags", [0, READ_WRITE, *(pytest.param(f, marks=pytest.mark.needs("cpu")) for f in (FINE, FINE | ATOMICS))]
)
def test_every_device_works_in_the_same_svm(platform, flags):
    context = cl.Context(platform.get_devices()[:2])
    queues = [cl.CommandQueue(context, device) for device in context.devices]
    memory = khr.svm_alloc(context, flags, 256)
    assert memory.devices == context.devices and memory.svm_ptr % 128 == 0
    with memory.map_rw(queues[0]) as mapped:
        mapped[:] = 0
    queues[0].finish()
    for queue in queues:
        count_into(queue, memory)
    with memory.map_ro(queues[0]) as mapped:
        assert mapped.view("i4")[0] == 1000 * len(queues)
    queues[0].finish()
    khr.svm_free(context, memory)


@pytest.mark.parametrize(
    ("flags", "size", "alignment", "cause"),
    [
        (1 | 2, 8, 0, "flags"),
        (1 | 8, 8, 0, "flags"),
        (ATOMICS, 8, 0, "needs SVM_FINE"),
        (1, 0, 0, "size"),
        (1, 1 << 60, 0, "limit"),
        (1, 8, 24, "power of two"),
    ],
)
def test_a_refused_svm_allocation_is_none_with_its_cause_logged(plain, caplog, flags, size, alignment, cause):
    assert khr.svm_alloc(plain, flags, size, alignment) is None
    assert cause in caplog.text


@pytest.mark.needs("two devices")
@pytest.mark.parametrize(
    ("capabilities", "flags", "preferred", "order"),
    [
        ((RESTRICTED, RESTRICTED), 0, None, [0, 1]),
        ((RESTRICTED, RESTRICTED), 0, 1, [1, 0]),
        ((ANYWHERE, ANYWHERE), 0, 1, [1, 0]),
        ((ANYWHERE, RESTRICTED), 0, None, [1, 0]),
        ((ANYWHERE, RESTRICTED), 0, 0, [1, 0]),
        ((RESTRICTED, ANYWHERE), 0, 1, [0, 1]),
        ((0, RESTRICTED), 0, 0, [1]),
        ((HAS_COARSE, ANYWHERE), FINE | ATOMICS, 0, [1]),
        ((HAS_COARSE, HAS_COARSE | HAS_FINE), FINE | ATOMICS, None, None),
        ((HAS_COARSE, RESTRICTED), FINE, None, None),
        ((0, 0), 0, None, None),
    ],
    ids=str,
)
def test_svm_visits_a_restricted_device_first_and_frees_only_its_participants(
    pair, api, monkeypatch, capabilities, flags, preferred, order
):
    context, devices = pair(*capabilities)
    visits, releases = (watch(api, monkeypatch, name) for name in ("clCreateCommandQueue", "clReleaseDevice"))
    memory = khr.svm_alloc(context, flags, 64, device=None if preferred is None else devices[preferred])
    assert (memory and memory.devices) == (order and [devices[index] for index in order])
    khr.svm_free(context, memory)
    expected = [devices[index].int_ptr for index in order or ()]
    assert [call[1] for call in visits] == expected == [call[0] for call in reversed(releases)]


@pytest.mark.needs("two devices")
def test_a_later_devices_failure_rolls_svm_back(pair, api, monkeypatch):
    context, _ = pair()
    outcomes, freed, real = iter([False, True]), watch(api, monkeypatch, "clSVMFree"), api.clEnqueueSVMMap
    monkeypatch.setattr(api, "clEnqueueSVMMap", lambda *arguments: -5 if next(outcomes) else real(*arguments))
    assert khr.svm_alloc(context, READ_WRITE, 64) is None
    assert len(freed) == 1


def test_svm_is_freed_once_and_in_its_own_context(plain, device, api, monkeypatch):
    freed, memory = watch(api, monkeypatch, "clSVMFree"), khr.svm_alloc(plain, READ_WRITE, 64)
    for context, wrong in ((cl.Context([device]), memory), (plain, np.zeros(1))):
        with fails(-30):
            khr.svm_free(context, wrong)
    khr.svm_free(plain, memory)
    with fails(-30, "already free"):
        khr.svm_free(plain, memory)
    assert freed == [(plain.int_ptr, memory.svm_ptr)]


def test_threads_get_memory_of_their_own(plain):
    with ThreadPoolExecutor(4) as pool:
        shared = list(pool.map(lambda _: khr.svm_alloc(plain, READ_WRITE, 64), range(16)))
        host = list(pool.map(lambda _: khr.host_alloc(plain, 64), range(16)))
        assert len({*(each.svm_ptr for each in shared), *(each.ctypes.data for each in host)}) == 32
        list(pool.map(lambda each: khr.svm_free(plain, each), shared))


@pytest.mark.parametrize(
    "pairs", [[(BITS, 4)], [(BITS, 1 | 8)], [(SIZE, 1024)], [(BITS, 0), (BITS, 0)], [(0, 0)], [BITS, 1]], ids=str
)
def test_queue_properties_are_checked(plain, device, pairs):
    with fails(-30):
        khr.create_command_queue_with_properties(plain, device, pairs)


def test_a_host_queue_is_an_ordinary_one(plain, device):
    queue = khr.create_command_queue_with_properties(plain, device, [(BITS, 2)])
    assert (queue.properties, queue.device, queue.reference_count) == (2, device, 1)
    with fails(-36):
        khr.set_default_device_command_queue(plain, device, queue)


@pytest.mark.needs("pocl")
def test_a_device_without_on_device_queues_says_so(plain, device):
    with fails(-35):
        khr.create_command_queue_with_properties(plain, device, ON_DEVICE)


@pytest.mark.needs("intel")
def test_the_default_queue_is_shared_replaced_and_cleared(plain, device):
    def default():
        return khr.get_default_device_command_queue(plain, device)

    other = khr.create_command_queue_with_properties(plain, device, ON_DEVICE)
    assert default() is None
    first, second = (khr.create_command_queue_with_properties(plain, device, DEFAULT) for _ in range(2))
    assert first == second == default() != other
    del first
    assert default() == second
    del second
    assert default() is None
    khr.set_default_device_command_queue(plain, device, other)
    assert default() == other == other.get_info(0x1095)  # QUEUE_DEVICE_DEFAULT
    with fails(-30, "limit"):
        khr.create_command_queue_with_properties(plain, device, [*ON_DEVICE, (SIZE, 1 << 40)])


@pytest.mark.needs("intel")
def test_a_kernel_enqueues_on_the_default_queue(plain, device):
    source = """kernel void parent(global int *total) {
        enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_1D(9), ^{ atomic_inc(total); });
    }"""
    on_device = khr.create_command_queue_with_properties(plain, device, DEFAULT)
    total = khr.svm_alloc(plain, FINE | ATOMICS, 4)
    total.mem[:] = 0
    cl.Program(plain, source).build("-cl-std=CL2.0").parent(cl.CommandQueue(plain), (1,), None, total).wait()
    assert total.mem.view("i4")[0] == 9 and khr.get_default_device_command_queue(plain, device) == on_device
    khr.svm_free(plain, total)


@pytest.mark.needs("intel")
def test_racing_threads_never_pass_the_limit_and_a_dropped_queue_frees_its_place(plain, device, api, monkeypatch):
    monkeypatch.setattr(api, "info", pretend(api.info, {device.int_ptr: {MOST_QUEUES: 3}}))

    def attempt(context):
        try:
            return khr.create_command_queue_with_properties(context, device, ON_DEVICE)
        except Exception as error:
            return error.code

    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(attempt, [plain] * 24))
    assert sum(isinstance(each, int) and each == -6 for each in outcomes) == 21
    assert isinstance(attempt(cl.Context([device])), cl.CommandQueue)
    del outcomes
    gc.collect()
    assert isinstance(attempt(plain), cl.CommandQueue)


def test_the_count_of_queues_cannot_underflow():
    with fails(-36, "more often"):
        Ledger().release(0x1000)

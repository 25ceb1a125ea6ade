"""OpenCL drivers that use freedoms which PoCL, Intel's and NVIDIA's do not. Stand-ins play them."""

import ctypes
import struct

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from support.formats import assert_same_bits, random_array
from support.sides import OpenCLSide
from support.standins import DRIVER_UUID, ImportsMemory, StandIn, answer
from support.trips import round_trip

import gfxbridge as gb
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._compute.opencl.opening import best_device

pytestmark = pytest.mark.only(lambda case: not case.gpu and not case.sides)

_SINGLE_FP_CONFIG, _PROFILE, _VERSION, _HAS_COMPILER, _MAX_WORK_ITEMS = 0x101B, 0x102E, 0x102F, 0x1028, 0x1005
_ROUND_TO_NEAREST_WITH_NANS = 6
_USE_HOST_PTR, _COPY_HOST_PTR, _MAP_READ = 8, 32, 1
_INVALID_WORK_GROUP_SIZE, _OUT_OF_HOST_MEMORY = -54, -6


class KeepsACopy(StandIn):
    """Caches host memory as an integrated GPU may, and copies it out at every map, whatever the flags."""

    def __init__(self):
        super().__init__()
        self._hosts, self._written = {}, {}

    def clCreateBuffer(self, context, flags, nbytes, host, error):
        adopts = flags & _USE_HOST_PTR
        flags ^= adopts and _USE_HOST_PTR | _COPY_HOST_PTR
        handle = self.real.clCreateBuffer(context, flags, nbytes, host, error)
        self._hosts[handle] = adopts and (nbytes, host)
        return handle

    def clEnqueueMapBuffer(self, queue, handle, blocking, flags, *rest):
        if not self._hosts[handle]:
            return self.real.clEnqueueMapBuffer(queue, handle, blocking, flags, *rest)
        self._written[handle] = flags != _MAP_READ
        self.real.call("clEnqueueReadBuffer", queue, handle, True, 0, *self._hosts[handle], 0, None, None)
        return self._hosts[handle][1]

    def clEnqueueUnmapMemObject(self, queue, handle, address, *events):
        if not self._hosts[handle]:
            return self.real.clEnqueueUnmapMemObject(queue, handle, address, *events)
        if self._written[handle]:
            return self.real.clEnqueueWriteBuffer(queue, handle, True, 0, *self._hosts[handle], *events)
        return 0


def test_a_driver_that_keeps_a_copy_of_host_memory(objects):
    buffer = objects.buffer(random_array(100))
    with KeepsACopy().connect() as bridge:
        shared = bridge.share(buffer.handle, route="mapped")
        for seed in (1, 2):
            buffer.fill(random_array(100, seed=seed))
            with shared.acquire() as view:
                assert_same_bits(view.get(), random_array(100, seed=seed))
                view.set(random_array(100, seed=seed + 2))
            assert_same_bits(buffer.read(), random_array(100, seed=seed + 2))


class DividesRoughly(StandIn):
    """Multiplies by the reciprocal."""

    def __init__(self):
        super().__init__()
        self.device_info[_SINGLE_FP_CONFIG] = struct.pack("Q", _ROUND_TO_NEAREST_WITH_NANS)

    def clCreateProgramWithSource(self, context, count, sources, *rest):
        text = ctypes.c_char_p.from_address(sources).value
        self.divisions = text.count(b"/ divisor")
        rough = ctypes.c_char_p(text.replace(b"/ divisor", b"* (1 / divisor)"))
        return self.real.clCreateProgramWithSource(context, 1, ctypes.byref(rough), *rest)


@pytest.mark.only(lambda case: case.profile != "es")
@pytest.mark.parametrize(("format", "dtype"), [("R8", "u1"), ("R16", "u2"), ("R8_SNORM", "i1"), ("R16_SNORM", "i2")])
def test_a_driver_that_divides_roughly_gives_numpy_s_floats(objects, format, dtype):
    limits = np.iinfo(dtype)
    every = np.arange(limits.min, limits.max + 1).clip(-limits.max).astype(dtype).reshape(-1, 256, 1)
    image = objects.image(format, extents=every.shape[:2])
    image.fill(every)
    with (driver := DividesRoughly()).connect() as bridge:
        assert_same_bits(bridge.share(image.handle).read(dtype="f4").get(), every / np.float32(limits.max))
    assert driver.divisions


class LacksFma(DividesRoughly):
    """As rusticl on llvmpipe, with some versions of libclc."""

    def clCreateProgramWithSource(self, context, count, sources, *rest):
        text = ctypes.c_char_p(
            b"#undef fma\n#define fma(...) no_such_thing\n" + ctypes.c_char_p.from_address(sources).value
        )
        return super().clCreateProgramWithSource(context, 1, ctypes.addressof(text), *rest)


def test_a_driver_that_cannot_build_fma(objects):
    image = objects.image()
    with (driver := LacksFma()).connect() as bridge:
        assert_same_bits(bridge.share(image.handle).read(dtype="f4").get(), image.data / np.float32(255))
    assert driver.divisions


class HasSmallGroups(StandIn):
    def __init__(self, in_a_group, on_each_axis):
        super().__init__()
        self._in_a_group, self._on_each_axis = in_a_group, on_each_axis
        self.device_info[_MAX_WORK_ITEMS] = struct.pack("3N", *on_each_axis)

    def clGetKernelWorkGroupInfo(self, kernel, device, parameter, *tail):
        return answer(struct.pack("N", self._in_a_group), *tail)

    def clEnqueueNDRangeKernel(self, queue, kernel, rank, offset, grid, block, *events):
        sizes = np.frombuffer(ctypes.string_at(block, 8 * rank), "u8")
        if sizes.prod() > self._in_a_group or (sizes > self._on_each_axis).any():
            return _INVALID_WORK_GROUP_SIZE
        return self.real.clEnqueueNDRangeKernel(queue, kernel, rank, offset, grid, block, *events)


@pytest.mark.parametrize("limits", [(1, (1, 1, 1)), (24, (256, 256, 256)), (256, (256, 4, 1))])
@pytest.mark.parametrize("width", [3, 20, 70])
def test_a_driver_with_small_work_groups(objects, limits, width):
    image = objects.image(extents=(9, width))
    with HasSmallGroups(*limits).connect() as bridge:
        assert_same_bits(bridge.share(image.handle).read(flip=True).get(), image.data[::-1])


@pytest.mark.parametrize(
    "lacking", [{_VERSION: b"OpenCL 1.1 Mesa"}, {_PROFILE: b"EMBEDDED_PROFILE"}, {_HAS_COMPILER: bytes(4)}]
)
def test_a_device_that_lacks_what_we_use_is_the_last_choice(context, lacking):
    driver = StandIn()
    driver.device_info |= lacking
    with driver.connect() as bridge:
        engine = bridge._engine
        poor, sound = engine.compute.device, Device(driver.real, engine.compute.device.handle)
        assert best_device([poor, sound], engine.graphics) is sound


class OfAnotherVendor(ImportsMemory):
    """Accepts the exporter's descriptors, and if it `misreads` them gives memory of its own."""

    def __init__(self, gl, misreads):
        super().__init__(gl)
        self.device_info[DRIVER_UUID] = b"another driver's"
        self._misreads = misreads

    def clCreateBufferWithProperties(self, context, properties, flags, nbytes, host, error):
        handle = super().clCreateBufferWithProperties(context, properties, flags, nbytes, host, error)
        if self._misreads:
            self.clReleaseMemObject(handle)
            return self.real.clCreateBuffer(context, flags, nbytes, None, error)
        return handle


imports = pytest.mark.only(lambda case: case.profile in ("core", "compat"))


@imports
@pytest.mark.parametrize(("misreads", "route"), [(False, "external"), (True, "mapped")])
def test_a_driver_that_is_not_the_exporter_s_must_pass_a_round_trip(objects, misreads, route):
    image, buffer = objects.image(), objects.buffer(random_array(100))
    with OfAnotherVendor(objects.gl, misreads).connect() as bridge:
        side = OpenCLSide(bridge, None)
        shared = [side.share(image), side.share(buffer), side.buffer(4, "u1")]
        assert {(each.route.name, "trial round trip" in each.route.reason) for each in shared} == {(route, misreads)}
        round_trip(side, image, shared[0])
        round_trip(side, buffer, shared[1])


class RefusesARelease(ImportsMemory):
    refuses = False

    def clEnqueueReleaseExternalMemObjectsKHR(self, *arguments):
        return _OUT_OF_HOST_MEMORY if self.refuses else super().clEnqueueReleaseExternalMemObjectsKHR(*arguments)


@imports
def test_gl_takes_nothing_from_memory_that_was_not_released(objects):
    image, driver = objects.image(), RefusesARelease(objects.gl)
    with driver.connect() as bridge:
        shared = bridge.share(image.handle, route="external")
        driver.refuses = True
        with pytest.raises(gb.OutOfMemoryError):
            shared.write(image.random(1))
        driver.refuses = False
        image.assert_holds(image.data)


@pytest.mark.parametrize("waits_in", ["block", "write"])
def test_a_queue_whose_work_we_wait_for_is_flushed(objects, monkeypatch, waits_in):
    image, flushed = objects.image("R32UI"), []
    with gb.connect(compute="opencl") as bridge:
        shared, other = bridge.share(image.handle), cl.CommandQueue(bridge.context)
        array, gate = cl.array.to_device(bridge.queue, image.data), cl.UserEvent(bridge.context)

        def flush(queue):
            if queue != bridge.queue:
                flushed.append(queue)
                gate.set_status(cl.command_execution_status.COMPLETE)

        def fill_when_flushed(target):
            target.add_event(cl.enqueue_fill_buffer(other, target.data, np.uint32(7), 0, target.nbytes, [gate]))

        monkeypatch.setattr(cl.CommandQueue, "flush", flush)
        if waits_in == "block":
            with shared.acquire() as view:
                fill_when_flushed(view)
        else:
            fill_when_flushed(array)
            shared.write(array)
        assert flushed == [other]
        image.assert_holds(np.full_like(image.data, 7))

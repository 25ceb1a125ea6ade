"""The compute sides that meet wgpu. No CPU driver imports Vulkan's objects, so there `external` has a stand-in."""

import ctypes
import os
import struct
from contextlib import closing

import pyopencl as cl
from support import cuda_standin, standins
from support.sides import SIDES, WITH_WGPU, RawCUDASide

import gfxbridge as gb
from gfxbridge._ffi import I32, PTR, U32, U64, Functions
from gfxbridge._graphics.vulkan import exporter as vulkan
from gfxbridge._graphics.vulkan.api import Structure, create
from gfxbridge._graphics.wgpu.device import WgpuDevice

ON_MESA = ("cpu-mapped", "opencl-staged", "opencl-external")
ON_GPU = WITH_WGPU

_QUEUE_CALLS = {
    "vkGetDeviceQueue": (None, PTR, U32, U32, PTR),
    "vkQueueSubmit": (I32, PTR, U32, PTR, U64),
    "vkQueueWaitIdle": (I32, PTR),
}
_DEVICE_NAME = 0x102B
_ALL_COMMANDS = ctypes.c_uint32(0x10000)


class ImportsFromWgpu(standins.ImportsMemory):
    """lavapipe exports no semaphore. So these are plain ones, and this signals and waits on wgpu's own queue.

    The layer, the driver and Vulkan's validation thus see real semaphores.
    """

    def __init__(self, device, *, semaphores=True):
        with closing(WgpuDevice(device, 60)) as graphics:
            super().__init__(graphics, semaphores=semaphores)
            chain = graphics._chain
        # As NVIDIA's drivers do, it gives the GPU the name that Vulkan gives it.
        self.device_info[_DEVICE_NAME] = graphics.adapter.name.encode()
        if not chain:
            return
        vk, self._queue = chain.functions(), PTR()
        calls = Functions(_QUEUE_CALLS, lambda name: vk.vkGetDeviceProcAddr(chain.device, name.encode()))
        calls.vkGetDeviceQueue(chain.device, chain.queue_family, 0, ctypes.byref(self._queue))
        self._submit, self._wait = calls.vkQueueSubmit, calls.vkQueueWaitIdle
        vulkan.Allocator.has_semaphores = property(lambda _: True, lambda *_: None)
        vulkan.Allocator.create_semaphore, vulkan.Allocator.export_semaphore = _plain_semaphore, _in_a_file

    @staticmethod
    def uuids_of(graphics):
        return graphics._uuids or (bytes(16), bytes(16))

    def clCreateSemaphoreWithPropertiesKHR(self, context, properties, error):
        with open((ctypes.c_size_t * 4).from_address(properties)[3], "rb") as file:
            return int(os.pread(file.fileno(), 32, 0))

    def clReleaseSemaphoreKHR(self, semaphore):
        return 0

    def clEnqueueWaitSemaphoresKHR(self, queue, count, semaphores, payloads, *events):
        self._run(count, semaphores, 0, 0)
        return self.real.clEnqueueMarkerWithWaitList(queue, *events)

    def clEnqueueSignalSemaphoresKHR(self, queue, count, semaphores, payloads, *events):
        cl.CommandQueue.from_int_ptr(queue).finish()
        self._run(0, 0, count, semaphores)
        return self.real.clEnqueueMarkerWithWaitList(queue, *events)

    def _run(self, wait_count, waits, signal_count, signals):
        stages = ctypes.addressof(_ALL_COMMANDS)
        batch = struct.pack("iPIPPIPIP", 4, 0, wait_count, waits, stages, 0, 0, signal_count, signals)
        assert not (self._submit(self._queue, 1, batch, 0) or self._wait(self._queue))


def _plain_semaphore(exporter):
    return create(exporter._vk, "vkCreateSemaphore", exporter._device, Structure("SemaphoreCreateInfo", 0))


def _in_a_file(exporter, semaphore):
    descriptor = os.memfd_create("semaphore")
    os.write(descriptor, b"%d" % semaphore)
    return vulkan.Exported(descriptor)


def _pair_with_cuda(device):
    """The stand-in's semaphores are not Vulkan's, so the host does the waiting."""
    with closing(WgpuDevice(device, 60)) as graphics:
        cuda_standin.load().uuid[:] = graphics.adapter.uuid
    vulkan.Allocator.has_semaphores = property(lambda _: False, lambda *_: None)


def side_on(bridge, route):
    on_standin = bridge.compute == "cuda" and cuda_standin.is_loaded()
    return (RawCUDASide if on_standin else SIDES[bridge.compute])(bridge, route)


def connect(side, device, *, gpu, semaphores=True, **options):
    """A bridge that has the route of a side such as "opencl-external"."""
    if side.startswith("cuda") and not gpu:
        _pair_with_cuda(device)
    if gpu or side != "opencl-external":
        return gb.connect(device, side.partition("-")[0], **options)
    return ImportsFromWgpu(device, semaphores=semaphores).connect(graphics=device, **options)

"""Exportable memory and semaphores, on a Vulkan device of our own or on the program's."""

import ctypes
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import NamedTuple

from gfxbridge._core.errors import OutOfMemoryError, RouteError
from gfxbridge._core.records import Exported
from gfxbridge._ffi import I32, TEXT, U32, Functions
from gfxbridge._graphics.vulkan.api import (
    NO_DRIVER,
    PROPERTIES_BYTES,
    SIGNATURES,
    Structure,
    check,
    create,
    listed,
    loader,
)

_VERSION_1_1 = 1 << 22 | 1 << 12
_OPAQUE_FD = 1
_DEVICE_LOCAL = 1
_DEDICATED_ONLY, _MEMORY_EXPORTABLE, _SEMAPHORE_EXPORTABLE = 1, 2, 1
EVERY_BUFFER_USAGE = 0x1FF
_MEMORY_FD, _SEMAPHORE_FD = b"VK_KHR_external_memory_fd", b"VK_KHR_external_semaphore_fd"
_EXTENSION_RECORD_BYTES = 260


@cache
def _instance() -> int:
    """Never destroyed: on NVIDIA, the host program's EGL contexts stop working when an instance goes."""
    application = Structure("ApplicationInfo", None, 0, None, 0, _VERSION_1_1)
    return create(loader(), "vkCreateInstance", Structure("InstanceCreateInfo", 0, application, 0, 0, 0, 0))


class Allocation(NamedTuple):
    """Exportable memory, and a buffer that fits it and is not yet bound."""

    buffer: int
    memory: int
    export: Callable[[], Exported]
    keep: Callable[[], object]  # leaves the freeing of both to the caller


class Allocator:
    """Allocates on a device that has `exporting_extensions`. Imports outlive what they were exported from."""

    def __init__(self, vk: Functions, physical: int, open_device: Callable[[], int]) -> None:
        # The device comes last, since a refusal would otherwise leave a new one behind.
        present = _extensions(vk, physical)
        self._largest_buffer = _largest_buffer(vk, physical) if b"VK_KHR_maintenance4" in present else None
        self._dedicated_only = _needs_dedicated_memory(vk, physical)
        self.has_semaphores = _SEMAPHORE_FD in present and _exports_semaphores(vk, physical)
        self._memory_types = _memory_types(vk, physical)
        self._device = open_device()
        self._vk = device_functions(vk, self._device)

    @contextmanager
    def memory(self, nbytes: int) -> Iterator[Callable[[], Exported]]:
        """Allocate device memory, and yield a function that gives a fresh descriptor for it."""
        with self.allocation(nbytes) as allocation:
            yield allocation.export

    @contextmanager
    def allocation(self, nbytes: int) -> Iterator[Allocation]:
        if self._largest_buffer and nbytes > self._largest_buffer:
            raise OutOfMemoryError(
                f"{nbytes} bytes is past the limit of {self._largest_buffer} for one Vulkan buffer. Split the resource."
            )
        vk, device = self._vk, self._device
        with ExitStack() as cleanup:
            external = Structure("ExternalMemoryBufferCreateInfo", _OPAQUE_FD)
            info = Structure("BufferCreateInfo", 0, nbytes, EVERY_BUFFER_USAGE, 0, 0, None, chain=external)
            buffer = create(vk, "vkCreateBuffer", device, info)
            cleanup.callback(vk.vkDestroyBuffer, device, buffer, None)

            dedication = Structure("MemoryDedicatedRequirements")
            needs = Structure("MemoryRequirements2", chain=dedication)
            vk.vkGetBufferMemoryRequirements2(device, Structure("BufferMemoryRequirementsInfo2", buffer), needs)
            size, _, allowed_types = needs.fields()
            dedicated = self._dedicated_only or bool(dedication.fields()[1])

            owner = Structure("MemoryDedicatedAllocateInfo", 0, buffer) if dedicated else None
            export = Structure("ExportMemoryAllocateInfo", _OPAQUE_FD, chain=owner)
            info = Structure("MemoryAllocateInfo", size, self._memory_type(allowed_types, size), chain=export)
            memory = create(vk, "vkAllocateMemory", device, info)
            cleanup.callback(vk.vkFreeMemory, device, memory, None)
            request = Structure("MemoryGetFdInfoKHR", memory, _OPAQUE_FD)

            def export_memory() -> Exported:
                return Exported(self._descriptor("vkGetMemoryFdKHR", request), size, dedicated)

            yield Allocation(buffer, memory, export_memory, cleanup.pop_all)

    @contextmanager
    def semaphore(self) -> Iterator[Callable[[], Exported]]:
        """Make a binary semaphore, and yield a function that gives a fresh descriptor for it."""
        semaphore = self.create_semaphore()
        try:
            yield partial(self.export_semaphore, semaphore)
        finally:
            self.destroy_semaphore(semaphore)

    def create_semaphore(self) -> int:
        info = Structure("SemaphoreCreateInfo", 0, chain=Structure("ExportSemaphoreCreateInfo", _OPAQUE_FD))
        return create(self._vk, "vkCreateSemaphore", self._device, info)

    def export_semaphore(self, semaphore: int) -> Exported:
        request = Structure("SemaphoreGetFdInfoKHR", semaphore, _OPAQUE_FD)
        return Exported(self._descriptor("vkGetSemaphoreFdKHR", request))

    def destroy_semaphore(self, semaphore: int) -> None:
        self._vk.vkDestroySemaphore(self._device, semaphore, None)

    def _memory_type(self, allowed: int, size: int) -> int:
        heaps = {i: heap for i, heap in self._memory_types.items() if allowed >> i & 1}
        for index, heap_bytes in heaps.items():
            if size <= heap_bytes:
                return index
        raise OutOfMemoryError(
            f"{size} bytes is more than the GPU's {max(heaps.values(), default=0)}. Use a smaller resource."
        )

    def _descriptor(self, call: str, request: Structure) -> int:
        fd = I32()
        check(call, getattr(self._vk, call)(self._device, request, ctypes.byref(fd)))
        return fd.value


def device_functions(vk: Functions, device: int) -> Functions:
    return Functions(SIGNATURES, lambda name: vk.vkGetDeviceProcAddr(device, name.encode()))


def uuids(vk: Functions, physical: int) -> tuple[bytes, bytes] | None:
    """The device's and its driver's. None before Vulkan 1.1."""
    properties = ctypes.create_string_buffer(PROPERTIES_BYTES)
    vk.vkGetPhysicalDeviceProperties(physical, properties)
    if U32.from_buffer(properties).value < _VERSION_1_1:
        return None
    identity = Structure("PhysicalDeviceIDProperties")
    vk.vkGetPhysicalDeviceProperties2(physical, Structure("PhysicalDeviceProperties2", chain=identity))
    return identity.fields()[0], identity.fields()[1]


def exporting_extensions(vk: Functions, physical: int) -> list[bytes]:
    present = _extensions(vk, physical)
    if _MEMORY_FD not in present:
        raise RouteError("the Vulkan driver lacks VK_KHR_external_memory_fd")
    return [name for name in (_MEMORY_FD, _SEMAPHORE_FD) if name in present]


def _on_a_new_device(gpu: tuple[bytes, bytes]) -> Allocator:
    """The device never runs work."""
    vk = loader()
    for (physical,) in struct.iter_unpack("P", listed(vk, "vkEnumeratePhysicalDevices", 8, _instance())):
        if uuids(vk, physical) == gpu:
            extensions = exporting_extensions(vk, physical)
            queue = Structure("DeviceQueueCreateInfo", 0, 0, 1, ctypes.c_float(1))
            names = (TEXT * len(extensions))(*extensions)
            info = Structure("DeviceCreateInfo", 0, 1, queue, 0, None, len(names), names, None)
            return Allocator(vk, physical, partial(create, vk, "vkCreateDevice", physical, info))
    raise RouteError(NO_DRIVER)


def _extensions(vk: Functions, physical: int) -> set[bytes]:
    records = listed(vk, "vkEnumerateDeviceExtensionProperties", _EXTENSION_RECORD_BYTES, physical, None)
    return {name.partition(b"\0")[0] for name, _ in struct.iter_unpack("256sI", records)}


def _largest_buffer(vk: Functions, physical: int) -> int:
    limits = Structure("PhysicalDeviceMaintenance4Properties")
    vk.vkGetPhysicalDeviceProperties2(physical, Structure("PhysicalDeviceProperties2", chain=limits))
    return int(limits.fields()[0])


def _needs_dedicated_memory(vk: Functions, physical: int) -> bool:
    question = Structure("PhysicalDeviceExternalBufferInfo", 0, EVERY_BUFFER_USAGE, _OPAQUE_FD)
    answer = Structure("ExternalBufferProperties")
    vk.vkGetPhysicalDeviceExternalBufferProperties(physical, question, answer)
    features = answer.fields()[0]
    if not features & _MEMORY_EXPORTABLE:
        raise RouteError("the Vulkan driver cannot export buffers")
    return bool(features & _DEDICATED_ONLY)


def _exports_semaphores(vk: Functions, physical: int) -> bool:
    question = Structure("PhysicalDeviceExternalSemaphoreInfo", _OPAQUE_FD)
    answer = Structure("ExternalSemaphoreProperties")
    vk.vkGetPhysicalDeviceExternalSemaphoreProperties(physical, question, answer)
    return bool(answer.fields()[2] & _SEMAPHORE_EXPORTABLE)


def _memory_types(vk: Functions, physical: int) -> dict[int, int]:
    """The heap size of each device-local memory type."""
    layout = struct.Struct("I64II" + "QI0Q" * 16)
    properties = ctypes.create_string_buffer(layout.size)
    vk.vkGetPhysicalDeviceMemoryProperties(physical, properties)
    count, *rest = layout.unpack(properties.raw)
    flags, heaps, heap_sizes = rest[0:64:2], rest[1:64:2], rest[65::2]
    return {i: heap_sizes[heaps[i]] for i in range(count) if flags[i] & _DEVICE_LOCAL}


_starting = threading.Lock()
# For each GPU: its exporter, or why it can have none.
_exporters: dict[tuple[bytes, bytes], Allocator | str] = {}


def exporter(device_uuid: bytes, driver_uuid: bytes) -> Allocator:
    """The process's one exporter for a GPU: starting Vulkan takes about 0.2 s, even in vain."""
    gpu = device_uuid, driver_uuid
    with _starting:
        if gpu not in _exporters:
            try:
                _exporters[gpu] = _on_a_new_device(gpu)
            except RouteError as refusal:
                _exporters[gpu] = str(refusal)
    if isinstance(found := _exporters[gpu], str):
        raise RouteError(found)
    return found

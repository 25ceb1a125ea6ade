"""Exportable memory and semaphores, from Vulkan because every vendor has it."""

import ctypes
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from gfxbridge._core.errors import DeviceLostError, DriverError, OutOfMemoryError, RouteError
from gfxbridge._core.records import Exported
from gfxbridge._ffi import I32, PTR, TEXT, U32, U64, Functions, exports

_SIGNATURES = {
    "vkCreateInstance": (I32, PTR, PTR, PTR),
    "vkEnumeratePhysicalDevices": (I32, PTR, PTR, PTR),
    "vkEnumerateDeviceExtensionProperties": (I32, PTR, PTR, PTR, PTR),
    "vkGetPhysicalDeviceProperties": (None, PTR, PTR),
    "vkGetPhysicalDeviceExternalBufferProperties": (None, PTR, PTR, PTR),
    "vkGetPhysicalDeviceExternalSemaphoreProperties": (None, PTR, PTR, PTR),
    "vkGetPhysicalDeviceProperties2": (None, PTR, PTR),
    "vkGetPhysicalDeviceMemoryProperties": (None, PTR, PTR),
    "vkCreateDevice": (I32, PTR, PTR, PTR, PTR),
    "vkGetDeviceProcAddr": (PTR, PTR, TEXT),
    "vkCreateBuffer": (I32, PTR, PTR, PTR, PTR),
    "vkDestroyBuffer": (None, PTR, U64, PTR),
    "vkGetBufferMemoryRequirements2": (None, PTR, PTR, PTR),
    "vkAllocateMemory": (I32, PTR, PTR, PTR, PTR),
    "vkFreeMemory": (None, PTR, U64, PTR),
    "vkGetMemoryFdKHR": (I32, PTR, PTR, PTR),
    "vkCreateSemaphore": (I32, PTR, PTR, PTR, PTR),
    "vkDestroySemaphore": (None, PTR, U64, PTR),
    "vkGetSemaphoreFdKHR": (I32, PTR, PTR, PTR),
}

_PROPERTIES_BYTES = 824

# Each structure's sType, and the layout of its fields after sType and pNext, in `struct` notation.
_STRUCTURES = {
    "ApplicationInfo": (0, "PIPII"),
    "InstanceCreateInfo": (1, "IPIPIP"),
    "DeviceQueueCreateInfo": (2, "IIIP"),
    "DeviceCreateInfo": (3, "IIPIPIPP"),
    "MemoryAllocateInfo": (5, "QI"),
    "SemaphoreCreateInfo": (9, "I"),
    "BufferCreateInfo": (12, "IQIIIP"),
    "PhysicalDeviceProperties2": (1000059001, f"{_PROPERTIES_BYTES}s"),
    "PhysicalDeviceExternalBufferInfo": (1000071002, "III"),
    "ExternalBufferProperties": (1000071003, "III"),
    "PhysicalDeviceIDProperties": (1000071004, "16s16s8sII"),
    "ExternalMemoryBufferCreateInfo": (1000072000, "I"),
    "ExportMemoryAllocateInfo": (1000072002, "I"),
    "MemoryGetFdInfoKHR": (1000074002, "QI"),
    "PhysicalDeviceExternalSemaphoreInfo": (1000076000, "I"),
    "ExternalSemaphoreProperties": (1000076001, "III"),
    "ExportSemaphoreCreateInfo": (1000077000, "I"),
    "SemaphoreGetFdInfoKHR": (1000079001, "QI"),
    "MemoryDedicatedRequirements": (1000127000, "II"),
    "MemoryDedicatedAllocateInfo": (1000127001, "QQ"),
    "BufferMemoryRequirementsInfo2": (1000146000, "Q"),
    "MemoryRequirements2": (1000146003, "QQI"),
    "PhysicalDeviceMaintenance4Properties": (1000413001, "Q"),
}

_VERSION_1_1 = 1 << 22 | 1 << 12
_OPAQUE_FD = 1
_DEVICE_LOCAL = 1
_DEDICATED_ONLY, _MEMORY_EXPORTABLE, _SEMAPHORE_EXPORTABLE = 1, 2, 1
_INCOMPATIBLE_DRIVER = -9
_EVERY_BUFFER_USAGE = 0x1FF
_MEMORY_FD, _SEMAPHORE_FD = b"VK_KHR_external_memory_fd", b"VK_KHR_external_semaphore_fd"
_EXTENSION_RECORD_BYTES = 260
_NO_DRIVER = "no Vulkan driver runs on the graphics GPU; install the vendor's Vulkan driver"


class _Structure:
    """A Vulkan structure that keeps alive what it points to. With no fields it starts as zeros."""

    def __init__(self, name: str, *fields: Any, chain: "_Structure | None" = None) -> None:
        kind, layout = _STRUCTURES[name]
        self._layout = struct.Struct(f"IP{layout}0P")
        self._kept = (chain, fields)
        self._as_parameter_ = ctypes.create_string_buffer(self._layout.size)
        values = [kind, *map(_word, (chain, *fields))]
        struct.pack_into(f"IP{layout}" if fields else "IP", self._as_parameter_, 0, *values)

    def fields(self) -> tuple[Any, ...]:
        return self._layout.unpack(self._as_parameter_.raw)[2:]


def _word(value: Any) -> int:
    if value is None or isinstance(value, int):
        return value or 0
    return ctypes.addressof(getattr(value, "_as_parameter_", value))


def _check(call: str, result: int) -> None:
    if result in (-1, -2):
        raise OutOfMemoryError(f"{call} ran out of memory. Close other shared resources, or use smaller ones.")
    if result == -4:
        raise DeviceLostError(f"{call} reports that the GPU was lost. Restart the program.")
    if result == _INCOMPATIBLE_DRIVER:
        raise RouteError(_NO_DRIVER)
    if result < 0:
        raise DriverError(f"{call} failed with VkResult {result}. Check the GPU's Vulkan driver.")


def _create(functions: Functions, call: str, *arguments: Any) -> int:
    handle = U64()
    _check(call, getattr(functions, call)(*arguments, None, ctypes.byref(handle)))
    return handle.value


def _enumerate(functions: Functions, call: str, item_bytes: int, *arguments: Any) -> bytes:
    count = U32()
    _check(call, getattr(functions, call)(*arguments, ctypes.byref(count), None))
    items = ctypes.create_string_buffer(count.value * item_bytes)
    _check(call, getattr(functions, call)(*arguments, ctypes.byref(count), items))
    return items.raw[: count.value * item_bytes]


def _loader() -> Functions:
    try:
        return Functions(_SIGNATURES, exports(ctypes.CDLL("libvulkan.so.1")))
    except OSError:
        raise RouteError("the Vulkan loader is missing; install it (Debian, Ubuntu: libvulkan1)") from None


@cache
def _instance() -> int:
    """Never destroyed: on NVIDIA, the host program's EGL contexts stop working when an instance goes."""
    application = _Structure("ApplicationInfo", None, 0, None, 0, _VERSION_1_1)
    return _create(_loader(), "vkCreateInstance", _Structure("InstanceCreateInfo", 0, application, 0, 0, 0, 0))


class Exporter:
    """A Vulkan device that never runs work. Imports outlive the objects that they were exported from."""

    def __init__(self, device_uuid: bytes, driver_uuid: bytes) -> None:
        vk = _loader()
        physical = _find_physical_device(vk, _instance(), (device_uuid, driver_uuid))
        present = _extensions(vk, physical)
        if _MEMORY_FD not in present:
            raise RouteError("the Vulkan driver lacks VK_KHR_external_memory_fd")
        extensions = [name for name in (_MEMORY_FD, _SEMAPHORE_FD) if name in present]
        self._largest_buffer = _largest_buffer(vk, physical) if b"VK_KHR_maintenance4" in present else None
        self._dedicated_only = _needs_dedicated_memory(vk, physical)
        queue = _Structure("DeviceQueueCreateInfo", 0, 0, 1, ctypes.c_float(1))
        names = (TEXT * len(extensions))(*extensions)
        info = _Structure("DeviceCreateInfo", 0, 1, queue, 0, None, len(names), names, None)
        self._device = _create(vk, "vkCreateDevice", physical, info)
        self.has_semaphores = _SEMAPHORE_FD in extensions and _exports_semaphores(vk, physical)
        self._vk = Functions(_SIGNATURES, lambda name: vk.vkGetDeviceProcAddr(self._device, name.encode()))
        self._memory_types = _memory_types(vk, physical)

    @contextmanager
    def memory(self, nbytes: int) -> Iterator[Callable[[], Exported]]:
        """Allocate device memory, and yield a function that gives a fresh descriptor for it."""
        if self._largest_buffer and nbytes > self._largest_buffer:
            raise OutOfMemoryError(
                f"{nbytes} bytes is past the limit of {self._largest_buffer} for one Vulkan buffer. Split the resource."
            )
        vk, device = self._vk, self._device
        with ExitStack() as cleanup:
            external = _Structure("ExternalMemoryBufferCreateInfo", _OPAQUE_FD)
            info = _Structure("BufferCreateInfo", 0, nbytes, _EVERY_BUFFER_USAGE, 0, 0, None, chain=external)
            buffer = _create(vk, "vkCreateBuffer", device, info)
            cleanup.callback(vk.vkDestroyBuffer, device, buffer, None)

            dedication = _Structure("MemoryDedicatedRequirements")
            needs = _Structure("MemoryRequirements2", chain=dedication)
            vk.vkGetBufferMemoryRequirements2(device, _Structure("BufferMemoryRequirementsInfo2", buffer), needs)
            size, _, allowed_types = needs.fields()
            dedicated = self._dedicated_only or bool(dedication.fields()[1])

            owner = _Structure("MemoryDedicatedAllocateInfo", 0, buffer) if dedicated else None
            export = _Structure("ExportMemoryAllocateInfo", _OPAQUE_FD, chain=owner)
            info = _Structure("MemoryAllocateInfo", size, self._memory_type(allowed_types, size), chain=export)
            memory = _create(vk, "vkAllocateMemory", device, info)
            cleanup.callback(vk.vkFreeMemory, device, memory, None)
            request = _Structure("MemoryGetFdInfoKHR", memory, _OPAQUE_FD)
            yield lambda: Exported(self._descriptor("vkGetMemoryFdKHR", request), size, dedicated)

    @contextmanager
    def semaphore(self) -> Iterator[Callable[[], Exported]]:
        """Make a binary semaphore, and yield a function that gives a fresh descriptor for it."""
        info = _Structure("SemaphoreCreateInfo", 0, chain=_Structure("ExportSemaphoreCreateInfo", _OPAQUE_FD))
        semaphore = _create(self._vk, "vkCreateSemaphore", self._device, info)
        try:
            request = _Structure("SemaphoreGetFdInfoKHR", semaphore, _OPAQUE_FD)
            yield lambda: Exported(self._descriptor("vkGetSemaphoreFdKHR", request))
        finally:
            self._vk.vkDestroySemaphore(self._device, semaphore, None)

    def _memory_type(self, allowed: int, size: int) -> int:
        heaps = {i: heap for i, heap in self._memory_types.items() if allowed >> i & 1}
        for index, heap_bytes in heaps.items():
            if size <= heap_bytes:
                return index
        raise OutOfMemoryError(
            f"{size} bytes is more than the GPU's {max(heaps.values(), default=0)}. Use a smaller resource."
        )

    def _descriptor(self, call: str, request: _Structure) -> int:
        fd = I32()
        _check(call, getattr(self._vk, call)(self._device, request, ctypes.byref(fd)))
        return fd.value


def _find_physical_device(vk: Functions, instance: int, uuids: tuple[bytes, bytes]) -> int:
    for (physical,) in struct.iter_unpack("P", _enumerate(vk, "vkEnumeratePhysicalDevices", 8, instance)):
        properties = ctypes.create_string_buffer(_PROPERTIES_BYTES)
        vk.vkGetPhysicalDeviceProperties(physical, properties)
        if U32.from_buffer(properties).value < _VERSION_1_1:
            continue
        identity = _Structure("PhysicalDeviceIDProperties")
        vk.vkGetPhysicalDeviceProperties2(physical, _Structure("PhysicalDeviceProperties2", chain=identity))
        if identity.fields()[:2] == uuids:
            return int(physical)
    raise RouteError(_NO_DRIVER)


def _extensions(vk: Functions, physical: int) -> set[bytes]:
    records = _enumerate(vk, "vkEnumerateDeviceExtensionProperties", _EXTENSION_RECORD_BYTES, physical, None)
    return {name.partition(b"\0")[0] for name, _ in struct.iter_unpack("256sI", records)}


def _largest_buffer(vk: Functions, physical: int) -> int:
    limits = _Structure("PhysicalDeviceMaintenance4Properties")
    vk.vkGetPhysicalDeviceProperties2(physical, _Structure("PhysicalDeviceProperties2", chain=limits))
    return int(limits.fields()[0])


def _needs_dedicated_memory(vk: Functions, physical: int) -> bool:
    question = _Structure("PhysicalDeviceExternalBufferInfo", 0, _EVERY_BUFFER_USAGE, _OPAQUE_FD)
    answer = _Structure("ExternalBufferProperties")
    vk.vkGetPhysicalDeviceExternalBufferProperties(physical, question, answer)
    features = answer.fields()[0]
    if not features & _MEMORY_EXPORTABLE:
        raise RouteError("the Vulkan driver cannot export buffers")
    return bool(features & _DEDICATED_ONLY)


def _exports_semaphores(vk: Functions, physical: int) -> bool:
    question = _Structure("PhysicalDeviceExternalSemaphoreInfo", _OPAQUE_FD)
    answer = _Structure("ExternalSemaphoreProperties")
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
_exporters: dict[tuple[bytes, bytes], Exporter | str] = {}


def exporter(device_uuid: bytes, driver_uuid: bytes) -> Exporter:
    """The process's one exporter for a GPU: starting Vulkan takes about 0.2 s, even in vain."""
    gpu = device_uuid, driver_uuid
    with _starting:
        if gpu not in _exporters:
            try:
                _exporters[gpu] = Exporter(*gpu)
            except RouteError as refusal:
                _exporters[gpu] = str(refusal)
    if isinstance(found := _exporters[gpu], str):
        raise RouteError(found)
    return found

"""The Vulkan functions and structures that we use, and the one place where its error codes become exceptions."""

import ctypes
import struct
from typing import Any

from gfxbridge._core.errors import DeviceLostError, DriverError, OutOfMemoryError, RouteError
from gfxbridge._ffi import I32, PTR, TEXT, U32, U64, Functions, exports

SIGNATURES = {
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
    "vkCreateCommandPool": (I32, PTR, PTR, PTR, PTR),
    "vkDestroyCommandPool": (None, PTR, U64, PTR),
    "vkAllocateCommandBuffers": (I32, PTR, PTR, PTR),
    "vkBeginCommandBuffer": (I32, PTR, PTR),
    "vkCmdPipelineBarrier": (None, PTR, U32, U32, U32, U32, PTR, U32, PTR, U32, PTR),
    "vkEndCommandBuffer": (I32, PTR),
}

PROPERTIES_BYTES = 824

# Each structure's sType, and the layout of its fields after sType and pNext, in `struct` notation.
_STRUCTURES = {
    "ApplicationInfo": (0, "PIPII"),
    "InstanceCreateInfo": (1, "IPIPIP"),
    "DeviceQueueCreateInfo": (2, "IIIP"),
    "DeviceCreateInfo": (3, "IIPIPIPP"),
    "MemoryAllocateInfo": (5, "QI"),
    "SemaphoreCreateInfo": (9, "I"),
    "BufferCreateInfo": (12, "IQIIIP"),
    "CommandPoolCreateInfo": (39, "II"),
    "CommandBufferAllocateInfo": (40, "QII"),
    "CommandBufferBeginInfo": (42, "IP"),
    "BufferMemoryBarrier": (44, "IIIIQQQ"),
    "PhysicalDeviceProperties2": (1000059001, f"{PROPERTIES_BYTES}s"),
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

_INCOMPATIBLE_DRIVER = -9
NO_DRIVER = "no Vulkan driver runs on the graphics GPU; install the vendor's Vulkan driver"


class Structure:
    """A Vulkan structure that keeps alive what it points to. With no fields it starts as zeros."""

    def __init__(self, name: str, *fields: Any, chain: "Structure | None" = None) -> None:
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


def check(call: str, result: int) -> None:
    if result in (-1, -2):
        raise OutOfMemoryError(f"{call} ran out of memory. Close other shared resources, or use smaller ones.")
    if result == -4:
        raise DeviceLostError(f"{call} reports that the GPU was lost. Restart the program.")
    if result == _INCOMPATIBLE_DRIVER:
        raise RouteError(NO_DRIVER)
    if result < 0:
        raise DriverError(f"{call} failed with VkResult {result}. Check the GPU's Vulkan driver.")


def create(functions: Functions, call: str, *arguments: Any) -> int:
    handle = U64()
    check(call, getattr(functions, call)(*arguments, None, ctypes.byref(handle)))
    return handle.value


def listed(functions: Functions, call: str, item_bytes: int, *arguments: Any) -> bytes:
    count = U32()
    check(call, getattr(functions, call)(*arguments, ctypes.byref(count), None))
    items = ctypes.create_string_buffer(count.value * item_bytes)
    check(call, getattr(functions, call)(*arguments, ctypes.byref(count), items))
    return items.raw[: count.value * item_bytes]


def loader() -> Functions:
    try:
        return Functions(SIGNATURES, exports(ctypes.CDLL("libvulkan.so.1")))
    except OSError:
        raise RouteError("the Vulkan loader is missing; install it (Debian, Ubuntu: libvulkan1)") from None

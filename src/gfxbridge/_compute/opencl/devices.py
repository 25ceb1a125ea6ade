"""OpenCL devices and their identities."""

import struct
from enum import Enum
from functools import cached_property

from gfxbridge._compute.opencl.api import OpenCL
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import DriverError
from gfxbridge._core.identity import Adapter, pci_address

# Of cl_nv_device_attribute_query, but not in Khronos' headers.
_NV_PCI_BUS, _NV_PCI_SLOT, _NV_PCI_DOMAIN = 0x4008, 0x4009, 0x400A


class Vendor(Enum):
    """The makers of drivers with habits that we must know, by how their platforms' vendor strings start."""

    INTEL = "Intel"
    AMD = "Advanced Micro Devices"
    MESA = "Mesa"


class Device:
    def __init__(self, api: OpenCL, handle: int) -> None:
        self.api = api
        self.handle = handle
        self.platform = self.number(CL.DEVICE_PLATFORM)
        self.extensions = frozenset(self.text(CL.DEVICE_EXTENSIONS).split())

    def info(self, parameter: int) -> bytes:
        return self.api.info("clGetDeviceInfo", self.handle, parameter)

    def number(self, parameter: int) -> int:
        return self.api.number("clGetDeviceInfo", self.handle, parameter)

    def text(self, parameter: int) -> str:
        return self.api.text("clGetDeviceInfo", self.handle, parameter)

    @cached_property
    def extension_api(self) -> OpenCL:
        return self.api.extensions_of(self.platform)

    @cached_property
    def max_allocation(self) -> int:
        return self.number(CL.DEVICE_MAX_MEM_ALLOC_SIZE)

    @property
    def works_in_host_memory(self) -> bool:
        return bool(self.number(CL.DEVICE_TYPE) & CL.DEVICE_TYPE_CPU or self.number(CL.DEVICE_HOST_UNIFIED_MEMORY))

    @cached_property
    def vendor(self) -> Vendor | None:
        """Who made the driver, which need not be who made the device."""
        name = self.api.text("clGetPlatformInfo", self.platform, CL.PLATFORM_VENDOR)
        return next((vendor for vendor in Vendor if name.startswith(vendor.value)), None)

    @cached_property
    def is_intels_cpu_driver(self) -> bool:
        return self.vendor is Vendor.INTEL and bool(self.number(CL.DEVICE_TYPE) & CL.DEVICE_TYPE_CPU)

    @property
    def driver_uuid(self) -> bytes | None:
        return self.info(CL.DRIVER_UUID_KHR) if "cl_khr_device_uuid" in self.extensions else None

    @property
    def is_sufficient(self) -> bool:
        """Whether it promises what we use: OpenCL 1.2, a compiler and 64-bit integers."""
        has_longs = self.text(CL.DEVICE_PROFILE) == "FULL_PROFILE" or "cles_khr_int64" in self.extensions
        is_old = self.text(CL.DEVICE_VERSION).startswith(("OpenCL 1.0", "OpenCL 1.1"))
        return has_longs and not is_old and bool(self.number(CL.DEVICE_COMPILER_AVAILABLE))

    @property
    def strength(self) -> tuple[bool, bool, int]:
        """Orders devices: discrete GPUs, then integrated ones, then the rest; each by compute units."""
        return self.adapter.is_gpu, not self.works_in_host_memory, self.number(CL.DEVICE_MAX_COMPUTE_UNITS)

    @cached_property
    def adapter(self) -> Adapter:
        has_ids = "cl_khr_device_uuid" in self.extensions
        has_luid = has_ids and self.number(CL.DEVICE_LUID_VALID_KHR)
        return Adapter(
            name=self.text(CL.DEVICE_NAME),
            is_gpu=bool(self.number(CL.DEVICE_TYPE) & CL.DEVICE_TYPE_GPU),
            uuid=self.info(CL.DEVICE_UUID_KHR) if has_ids else None,
            pci=self._pci(),
            luid=self.info(CL.DEVICE_LUID_KHR) if has_luid else None,
            node_mask=self.number(CL.DEVICE_NODE_MASK_KHR) if has_luid else None,
        )

    def _pci(self) -> str | None:
        try:
            if "cl_khr_pci_bus_info" in self.extensions:
                return pci_address(*struct.unpack("4I", self.info(CL.DEVICE_PCI_BUS_INFO_KHR)))
            if "cl_nv_device_attribute_query" in self.extensions:
                slot = self.number(_NV_PCI_SLOT)
                return pci_address(self.number(_NV_PCI_DOMAIN), self.number(_NV_PCI_BUS), slot >> 3, slot & 7)
            if "cl_amd_device_attribute_query" in self.extensions:
                return pci_address(0, *self.info(CL.DEVICE_TOPOLOGY_AMD)[21:24])
        except DriverError:
            pass  # The vendors' extensions gained these queries over time, under one name.
        return None


def list_devices(api: OpenCL) -> list[Device]:
    """Every usable device. Having no driver, or a driver with no device, is an error code in OpenCL."""
    devices: list[Device] = []
    try:
        platforms = api.listed("clGetPlatformIDs")
    except DriverError:
        return devices
    for platform in platforms:
        try:
            found = [Device(api, handle) for handle in api.listed("clGetDeviceIDs", platform, CL.DEVICE_TYPE_ALL)]
            devices += [device for device in found if device.number(CL.DEVICE_AVAILABLE)]
        except DriverError:
            continue
    return devices

"""Which of EGL's devices is a given compute device."""

from typing import Any

from gfxbridge._api.connect import CUDA_NAME
from gfxbridge._compute.cuda import devices as cuda_devices
from gfxbridge._compute.host_arrays import is_instance
from gfxbridge._compute.opencl.api import loader
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core.errors import ArgumentError, UnavailableError
from gfxbridge._core.identity import Adapter, same_device
from gfxbridge._graphics.gl.window_system.egl import list_egl_devices, load_egl


def egl_device_index(compute: object) -> int:
    """The index of the EGL device that is the same GPU as a compute device. No context need be current.

    `compute` is "cuda", "cuda:1", a `torch.device`, or a PyOpenCL device or queue. EGL and CUDA number
    GPUs differently, and only CUDA obeys CUDA_VISIBLE_DEVICES. The result is what MUJOCO_EGL_DEVICE_ID,
    pyrender's EGL_DEVICE_ID and moderngl's `device_index` take.
    """
    wanted = _adapter_of(compute)
    adapters = [device.adapter for device in list_egl_devices(load_egl())]
    matches = [index for index, adapter in enumerate(adapters) if same_device(adapter, wanted)]
    if not matches:
        cure = (
            "Install that GPU's EGL driver; in an NVIDIA container, add graphics to NVIDIA_DRIVER_CAPABILITIES."
            if wanted.is_gpu
            else "It is not a GPU. Pass a GPU."
        )
        raise UnavailableError(f"No EGL device is {wanted.name} (EGL lists {len(adapters)}). {cure}")
    # Mesa lists a card by its PCI address even when only the vendor's driver can run it.
    return max(matches, key=lambda index: wanted.uuid is not None and adapters[index].uuid == wanted.uuid)


def _adapter_of(compute: Any) -> Adapter:
    if is_instance(compute, "torch", "device"):
        compute = str(compute)
    if isinstance(compute, str) and (cuda := CUDA_NAME.fullmatch(compute)):
        return cuda_devices.by_ordinal(cuda_devices.list_devices(), int(cuda[1] or 0)).adapter
    if is_instance(compute, "pyopencl", "CommandQueue"):
        compute = compute.device
    if is_instance(compute, "pyopencl", "Device"):
        return Device(loader(), compute.int_ptr).adapter
    raise ArgumentError(
        f'compute is {compute!r}. Pass "cuda", "cuda:1", a CUDA torch.device, or a PyOpenCL device or queue.'
    )

"""Which of EGL's devices is a given compute device."""

from gfxbridge._api import backends
from gfxbridge._core.errors import ArgumentError


def egl_device_index(compute: object) -> int:
    """The index of the EGL device that is the same GPU as a compute device. No context need be current.

    `compute` is "cuda", "cuda:1", a `torch.device`, or a PyOpenCL device or queue. EGL and CUDA number
    GPUs differently, and only CUDA obeys CUDA_VISIBLE_DEVICES. The result is what MUJOCO_EGL_DEVICE_ID,
    pyrender's EGL_DEVICE_ID and moderngl's `device_index` take.
    """
    compute = backends.device_name(compute)
    for backend in backends.compute():
        if backend.recognise(compute) and (wanted := backend.adapter_of(compute)):
            return backends.for_graphics(None).device_index(wanted)
    raise ArgumentError(
        f'compute is {compute!r}. Pass "cuda", "cuda:1", a CUDA torch.device, or a PyOpenCL device or queue.'
    )

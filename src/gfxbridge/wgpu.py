"""wgpu, pygfx and fastplotlib. Pass the `wgpu.GPUDevice` to `connect`, and share their objects as they are."""

import typing as _typing

from gfxbridge._graphics.wgpu import layer as _layer
from gfxbridge._graphics.wgpu.handles import Texture

__all__ = ["Texture", "enable"]


def enable(**instance_extras: _typing.Any) -> None:
    """Let the wgpu devices that this process makes from now on share memory with compute on the GPU.

    Call it before the program asks for an adapter, a device or a canvas. It takes the keywords of wgpu's
    `set_instance_extras`, which may also be called afterwards. The environment is left as it was.

    Where it comes too late or cannot work, sharing goes through the host, and each route's reason says why.

    Raises:
        UnavailableError: wgpu is not installed.
        ArgumentError: There are keywords, and wgpu's instance is already in use or has its extras.
    """
    _layer.enable(instance_extras)

"""Refusing the commands that use a DX9 media surface which is not acquired, as that extension alone demands."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from threading import RLock
from typing import Any

from gfxbridge._core.errors import OwnershipError
from gfxbridge._ffi import I32, PTR, SIZE, U32, U64
from gfxbridge._khronos.d3d.sharing import MEDIA_SHARING
from gfxbridge._khronos.records import Observer, SharedObject
from gfxbridge._khronos.registry import Registry
from gfxbridge._layer.arguments import Hook, read_list
from gfxbridge._layer.common import NotOurs

_EVENTS = (U32, PTR, PTR)
# Of the calls that only this module needs.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "clEnqueueCopyImage": (I32, *[PTR] * 6, *_EVENTS),
    "clEnqueueFillImage": (I32, *[PTR] * 5, *_EVENTS),
    "clEnqueueMapImage": (PTR, PTR, PTR, U32, U64, *[PTR] * 4, *_EVENTS, PTR),
    "clEnqueueMigrateMemObjects": (I32, PTR, U32, PTR, U64, *_EVENTS),
    "clEnqueueTask": (I32, PTR, PTR, *_EVENTS),
    "clCloneKernel": (PTR, PTR, PTR),
}

# Where each command has its images among the arguments that follow the queue.
_IMAGES = {
    **dict.fromkeys(("ReadImage", "WriteImage", "FillImage", "MapImage", "CopyImageToBuffer"), slice(0, 1)),
    "CopyImage": slice(0, 2),
    "CopyBufferToImage": slice(1, 2),
}
_HANDLE_BYTES = 8


def _surface(registry: Registry, handle: int) -> SharedObject | None:
    record = registry.records.get(handle)
    return record if isinstance(record, SharedObject) and record.context.extension is MEDIA_SHARING else None


def _pass_if_acquired(registry: Registry, handles: Iterable[int]) -> None:
    for handle in handles:
        # `queue` follows the commands as they are enqueued, not as they run.
        if (surface := _surface(registry, handle)) and not surface.queue:
            raise OwnershipError(
                f"{surface.link.description.label} is not acquired. Acquire it before commands use it.",
                MEDIA_SHARING.release.misuse,
            )
    raise NotOurs


def _image_command(images: slice) -> Hook:
    return lambda registry, queue, *arguments: _pass_if_acquired(registry, arguments[images])


def _migrate(registry: Registry, queue: int, count: int, listed: int, *rest: int) -> None:
    _pass_if_acquired(registry, read_list(count, listed, "memory objects"))


@dataclass
class _Kernel:
    surfaces: dict[int, SharedObject] = field(default_factory=dict)  # by argument index
    # Counted from our first sight of the kernel. Forgetting it early loses a check, but late misjudges a reused handle.
    references: int = 1


class _Kernels:
    """The kernels that have had a surface as an argument."""

    def __init__(self, watch: Observer) -> None:
        self._watch = watch
        self._kernels: dict[int, _Kernel] = {}
        self._lock = RLock()

    def _track(self, kernel: int) -> _Kernel:
        with self._lock:
            if kernel not in self._kernels:
                self._kernels[kernel] = _Kernel()
                self._watch(kernel, 1)
            return self._kernels[kernel]

    def set_argument(self, registry: Registry, kernel: int, index: int, size: int, value: int) -> int:
        if status := registry.api.clSetKernelArg(kernel, index, size, value):
            return int(status)
        if size == _HANDLE_BYTES and value and (surface := _surface(registry, SIZE.from_address(value).value)):
            self._track(kernel).surfaces[index] = surface
        elif known := self._kernels.get(kernel):
            known.surfaces.pop(index, None)
        return 0

    def clone(self, registry: Registry, kernel: int) -> int:
        clone = registry.api.create("clCloneKernel", kernel)
        if known := self._kernels.get(kernel):
            self._track(clone).surfaces.update(known.surfaces)
        return clone

    def counting(self, change: int) -> Callable[[Registry, int], None]:
        def hook(registry: Registry, kernel: int) -> None:
            with self._lock:
                if known := self._kernels.get(kernel):
                    known.references += change
                    if not known.references:
                        del self._kernels[kernel]
                        self._watch(kernel, -1)
            raise NotOurs

        return hook

    def launch(self, registry: Registry, queue: int, kernel: int, *rest: int) -> None:
        surfaces = self._kernels.get(kernel, _Kernel()).surfaces.values()
        _pass_if_acquired(registry, [surface.handle for surface in surfaces if surface.references])


def hooks(watch: Observer) -> dict[str, Hook]:
    """`watch` tells `layer.c` which kernels to bring here."""
    kernels = _Kernels(watch)
    return {
        **{f"clEnqueue{command}": _image_command(images) for command, images in _IMAGES.items()},
        "clEnqueueMigrateMemObjects": _migrate,
        "clEnqueueNDRangeKernel": kernels.launch,
        "clEnqueueTask": kernels.launch,
        "clSetKernelArg": kernels.set_argument,
        "clCloneKernel": kernels.clone,
        "clRetainKernel": kernels.counting(1),
        "clReleaseKernel": kernels.counting(-1),
    }

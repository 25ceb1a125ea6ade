"""What the devices and resources of every Direct3D version have in common."""

import threading
import weakref
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from typing import Any, NamedTuple

from typing_extensions import Self

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, ContextError, ResourceError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.records import Box
from gfxbridge._core.resource import Resource
from gfxbridge._graphics import com
from gfxbridge._graphics.d3d.handles import Handle


class Codes(NamedTuple):
    """The OpenCL error codes of one version's sharing extension."""

    invalid_device: int
    invalid_resource: int
    already_acquired: int
    not_acquired: int


CODES = {
    "d3d10": Codes(
        CL.INVALID_D3D10_DEVICE_KHR,
        CL.INVALID_D3D10_RESOURCE_KHR,
        CL.D3D10_RESOURCE_ALREADY_ACQUIRED_KHR,
        CL.D3D10_RESOURCE_NOT_ACQUIRED_KHR,
    ),
    "d3d11": Codes(
        CL.INVALID_D3D11_DEVICE_KHR,
        CL.INVALID_D3D11_RESOURCE_KHR,
        CL.D3D11_RESOURCE_ALREADY_ACQUIRED_KHR,
        CL.D3D11_RESOURCE_NOT_ACQUIRED_KHR,
    ),
    "d3d9": Codes(
        CL.INVALID_DX9_MEDIA_ADAPTER_KHR,
        CL.INVALID_DX9_MEDIA_SURFACE_KHR,
        CL.DX9_MEDIA_SURFACE_ALREADY_ACQUIRED_KHR,
        CL.DX9_MEDIA_SURFACE_NOT_ACQUIRED_KHR,
    ),
}

# Both are by device identity, since several bridges may use one device.
_locks: "weakref.WeakValueDictionary[int, threading.RLock]" = weakref.WeakValueDictionary()
_postponed: dict[int, deque[Callable[[], None]]] = {}
_registering = threading.Lock()


def not_a(pointer: int, interface: str) -> str:
    return f"{pointer:#x} is not an {interface}" if pointer else f"The {interface} pointer is null"


def invalid_device(api: str, pointer: int, interface: str) -> ContextError:
    return ContextError(
        f"{not_a(pointer, interface)}. Pass the device itself, wrapped by the module of its Direct3D version.",
        CODES[api].invalid_device,
    )


class Direct3DDevice(Graphics):
    """Any thread may use it. `with device:` brackets each run of calls that Direct3D does not serialise."""

    api: str
    device: com.Reference
    # Whether the device was made for one thread at a time, so that even a Release must not come from another.
    single_threaded: bool

    def __init__(self, api: str, device: com.Reference, timeout: float, references: ExitStack) -> None:
        self.api = api
        self.codes = CODES[api]
        self.device = device
        self.timeout = timeout
        self.identity = device.identity()
        self._references = references
        self._last_thread = threading.get_ident()
        with _registering:
            self._lock = _locks.setdefault(self.identity, threading.RLock())

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    @abstractmethod
    def require_alive(self) -> None:
        """Raise `DeviceLostError` if the device was removed, reset or lost."""

    def is_current(self) -> bool:
        return True

    def require_current(self) -> None:
        self._last_thread = threading.get_ident()
        for action in _postponed.pop(self.identity, ()):
            action()

    def when_current(self, action: Callable[[], None]) -> None:
        # A finalizer runs on whichever thread collects, perhaps while the program's own thread is drawing.
        if self.single_threaded and threading.get_ident() != self._last_thread:
            _postponed.setdefault(self.identity, deque()).append(action)
        else:
            self.require_current()
            action()

    def adopt(self, handle: Handle, interface: com.Interface, owner: com.Interface) -> com.Reference:
        """A reference to the caller's resource, which must have `interface` and be this device's."""
        resource = com.acquire(handle.ptr, interface)
        if resource is None:
            raise self.invalid_resource(
                f"{not_a(handle.ptr, interface.name)}. Pass the resource itself, not a view, in the handle of its kind."
            )
        try:
            with resource.get(owner, "GetDevice") as device:
                if device.identity() != self.identity:
                    raise self.invalid_resource(
                        f"The {interface.name} at {handle.ptr:#x} belongs to another device. Connect to that one."
                    )
        except BaseException:
            resource.release()
            raise
        return resource

    def create_buffer(self, nbytes: int, *, zeroed: bool = True) -> Resource:
        raise ArgumentError("On Direct3D, bridge.buffer() makes nothing. Create a buffer and share() it.")

    def invalid_resource(self, message: str) -> ResourceError:
        return ResourceError(message, self.codes.invalid_resource)

    def foreign_handle(self, handle: object, wanted: str) -> ResourceError:
        kind = f"{handle.api if isinstance(handle, Handle) else 'gl'}.{type(handle).__name__}"
        return self.invalid_resource(f"A bridge to a {self.api} device cannot share a gb.{kind}. Pass {wanted}.")

    def close(self) -> None:
        self.when_current(self._references.close)


class Slot(NamedTuple):
    """Room for a copy of one box. `fill` does not wait for the device."""

    fill: Callable[[], None]
    read: Callable[[int], None]  # to an address


class Direct3DResource(Resource):
    """Holds exactly one reference to the caller's object, so it can neither vanish nor change its size."""

    # The object's identity, the subresource and the plane: equal for two openings of the same storage.
    key: tuple[int, int, int]
    # Why the Khronos calls must refuse it although the Python API can use it: "immutable", for one.
    khronos_refusal: str | None = None
    # Its format's name, if that is one which no driver's sharing takes.
    unlisted_format: str | None = None

    def __init__(self, device: Direct3DDevice, resource: com.Reference, index: int, plane: int) -> None:
        self.device = device
        self.resource = resource
        self.key = resource.identity(), index, plane
        self._references = ExitStack()
        self._rebuild_mipmaps: Callable[[], None] | None = None

    @classmethod
    def of(cls, device: Direct3DDevice, resource: com.Reference, *which: Any) -> Self:
        """Takes over `resource`, even on failure."""
        try:
            return cls(device, resource, *which)
        except BaseException:
            resource.release()
            raise

    def _own(self, reference: com.Reference) -> com.Reference:
        return self._references.enter_context(reference)

    @property
    @abstractmethod
    def sample_kind(self) -> Hashable:
        """Equal for resources whose samples are alike."""

    @abstractmethod
    def sample(self) -> "Direct3DResource":
        """A small new resource of this kind, format and use, on which to try a driver's sharing."""

    @property
    def has_slots(self) -> bool:
        """Whether the device can copy a box into a slot."""
        return True

    @abstractmethod
    def create_slot(self, box: Box, owner: ExitStack) -> Slot:
        """A slot for a box of one slice, which `owner` releases."""

    @abstractmethod
    def _plan_mipmaps(self) -> Callable[[], None] | None:
        """None if this is no level of a texture."""

    def prepare_mipmaps(self) -> Callable[[], None]:
        if self.description.read_only:
            return lambda: None  # The write is about to be refused.
        self._rebuild_mipmaps = self._rebuild_mipmaps or self._plan_mipmaps()
        return self._rebuild_mipmaps or super().prepare_mipmaps()

    @property
    def identity(self) -> Hashable:
        return self.key

    def check(self) -> None:
        self.device.require_alive()

    def close(self) -> None:
        self.device.when_current(self._release)

    def _release(self) -> None:
        self._references.close()
        self.resource.release()

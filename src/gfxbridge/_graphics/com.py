"""Calling methods through a vtable, and the one place where HRESULTs become exceptions."""

import ctypes
import uuid
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

from typing_extensions import Self

from gfxbridge._core.errors import DeviceLostError, DriverError, OutOfMemoryError
from gfxbridge._ffi import I32, PTR, SIZE, U32, Functions, exports

# A method's vtable slot, its result type, then the types of its arguments after `this`.
Methods = Mapping[str, tuple[Any, ...]]

S_FALSE, NO_INTERFACE = 1, 0x80004002
DEVICE_LOST = {
    0x887A0005: "was removed",
    0x887A0006: "hung",
    0x887A0007: "was reset",
    0x887A0020: "met an error inside its driver",
    0x88760827: "met an error inside its driver",
    0x88760868: "is lost",
    0x88760869: "is lost and waits for Reset",
    0x88760870: "was removed",
    0x88760874: "hung",
}
_OUT_OF_MEMORY = (0x8007000E, 0x8876017C)


def unsigned(result: int) -> int:
    return result & 0xFFFFFFFF


def device_lost(result: int) -> DeviceLostError:
    return DeviceLostError(
        f"The Direct3D device {DEVICE_LOST.get(unsigned(result), 'was removed')} (HRESULT {unsigned(result):#x}). "
        "Close the bridge, make or reset the device, and connect again."
    )


def check(call: str, result: int) -> int:
    """Return a successful HRESULT, and raise any other."""
    if result >= 0:
        return result
    if unsigned(result) in DEVICE_LOST:
        raise device_lost(result)
    what = f"{call} failed with HRESULT {unsigned(result):#x}"
    if unsigned(result) in _OUT_OF_MEMORY:
        raise OutOfMemoryError(f"{what}: out of memory. Close other resources, or use smaller ones.")
    raise DriverError(f"{what}. Unmap or unlock the resource if you hold it; Direct3D's debug layer can say more.")


class Interface:
    """The declaration of an interface. One with no `iid` does not derive from IUnknown."""

    def __init__(self, name: str, iid: str | None, **methods: tuple[Any, ...]) -> None:
        self.name = name
        self.iid = uuid.UUID(iid).bytes_le if iid else None
        unknown: Methods = {"QueryInterface": (0, I32, PTR, PTR), "Release": (2, U32)} if iid else {}
        self.methods: Methods = {**unknown, **methods}


IUnknown = Interface("IUnknown", "00000000-0000-0000-c000-000000000046")


class Reference:
    """Owns one reference to an object. Its interface's methods are attributes, each bound on first use."""

    def __init__(self, pointer: int, interface: Interface) -> None:
        self.pointer = pointer
        self.interface = interface

    def __getattr__(self, name: str) -> Any:
        if name not in self.interface.methods:
            raise AttributeError(name)
        if not self.pointer:
            raise DriverError(f"This {self.interface.name} was already released. Connect and share again.")
        slot, result, *arguments = self.interface.methods[name]
        address = _word(_word(self.pointer) + slot * ctypes.sizeof(PTR))
        method = partial(ctypes.CFUNCTYPE(result, PTR, *arguments)(address), PTR(self.pointer))
        setattr(self, name, method)
        return method

    def call(self, name: str, *arguments: Any) -> int:
        """Call a method that returns an HRESULT."""
        result: int = getattr(self, name)(*arguments)
        return result if result >= 0 else check(f"{self.interface.name}::{name}", result)

    def get(self, interface: Interface, name: str, *arguments: Any, after: tuple[Any, ...] = ()) -> "Reference":
        """Call a method that hands out a reference through the parameter between `arguments` and `after`."""
        out = PTR()
        result = getattr(self, name)(*arguments, ctypes.byref(out), *after)
        return received(f"{self.interface.name}::{name}", result or 0, out, interface)

    def query(self, interface: Interface) -> "Reference | None":
        out = PTR()
        found = self.QueryInterface(interface.iid, ctypes.byref(out)) >= 0
        return Reference(out.value, interface) if found and out.value else None

    def identity(self) -> int:
        """The address that is the same for all of an object's interfaces."""
        with self.get(IUnknown, "QueryInterface", IUnknown.iid) as unknown:
            return unknown.pointer

    def release(self) -> None:
        """Repeatable. Later calls raise, and so never reach a freed object."""
        if self.pointer:
            release = self.Release
            self.pointer = 0
            for name in self.interface.methods:
                vars(self).pop(name, None)
            release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def received(call: str, result: int, out: ctypes.c_void_p, interface: Interface) -> Reference:
    """Take over the reference that a call wrote to `out`."""
    check(call, result)
    if not out.value:
        raise DriverError(f"{call} gave no {interface.name}. Update the graphics driver.")
    return Reference(out.value, interface)


def acquire(pointer: int, interface: Interface) -> Reference | None:
    """A reference of our own to a caller's object, or None if `pointer` is not an object with `interface`."""
    return Reference(pointer, IUnknown).query(interface) if _looks_like_an_object(pointer) else None


def _word(address: int) -> int:
    return SIZE.from_address(address).value


class _Region(ctypes.Structure):
    """MEMORY_BASIC_INFORMATION."""

    _fields_ = (("before", SIZE * 4), ("state", U32), ("protection", U32), ("type", U32))


_COMMITTED, _GUARD, _READABLE, _EXECUTABLE = 0x1000, 0x100, 0xEE, 0xF0


@cache
def _kernel32() -> Functions:
    return Functions({"VirtualQuery": (SIZE, PTR, PTR, SIZE)}, exports(ctypes.CDLL("kernel32")))


def _allows(address: int, protections: int) -> bool:
    region = _Region()
    _kernel32().VirtualQuery(address, ctypes.byref(region), ctypes.sizeof(region))
    return bool(region.state == _COMMITTED and region.protection & protections and not region.protection & _GUARD)


def _looks_like_an_object(pointer: int) -> bool:
    """Whether `pointer` leads to a table of code. That turns most wrong numbers from crashes into errors."""
    for _ in ("object", "vtable"):
        if pointer % ctypes.sizeof(PTR) or not _allows(pointer, _READABLE):
            return False
        pointer = _word(pointer)
    return _allows(pointer, _EXECUTABLE)

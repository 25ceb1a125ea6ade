"""OpenCL's C conventions: lists, property lists and the tail of an info call."""

import ctypes
import itertools
from collections.abc import Callable
from typing import Any

from gfxbridge._compute.opencl.api import words
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError
from gfxbridge._ffi import SIZE, U32

# Takes the registry, then the C arguments, less the error pointer of a call that creates something.
# Pointers are integers, and null is 0. It returns the handle, or None for success, or a status.
Hook = Callable[..., int | None]


def read_list(count: int, address: int, noun: str, code: int = CL.INVALID_VALUE) -> list[int]:
    if bool(count) != bool(address):
        raise ArgumentError(f"The list of {noun} disagrees with its count, {count}. Pass null for an empty one.", code)
    return (SIZE * count).from_address(address)[:] if count else []


def read_properties(address: int) -> list[tuple[int, int]]:
    if not address:
        return []
    listed = ctypes.cast(address, ctypes.POINTER(SIZE))
    starts = itertools.takewhile(lambda index: listed[index], itertools.count(0, 2))
    return [(listed[index], listed[index + 1]) for index in starts]


def store(kind: Any, address: int, value: int) -> None:
    """Fill an optional output."""
    if address:
        kind.from_address(address).value = value


def answer(value: bytes, room: int, address: int, size_address: int) -> None:
    if address:
        if room < len(value):
            raise ArgumentError(f"The answer takes {len(value)} bytes, and there is room for {room}. Pass more.")
        ctypes.memmove(address, value, len(value))
    store(SIZE, size_address, len(value))


def give_devices(found: list[int], capacity: int, address: int, count_address: int) -> None:
    if address:
        ctypes.memmove(address, words(*found), min(capacity, len(found)) * ctypes.sizeof(SIZE))
    store(U32, count_address, len(found))


def check_device_outputs(capacity: int, address: int, count_address: int) -> None:
    if address and not capacity:
        raise ArgumentError("The array of devices has no entries. Pass its length, or null.")
    if not address and not count_address:
        raise ArgumentError("Both outputs are null. Pass somewhere to put the devices or their count.")

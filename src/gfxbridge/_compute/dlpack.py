"""Making and reading DLPack capsules."""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gfxbridge._core.conversion import Geometry, packed
from gfxbridge._core.elements import BFLOAT16, ELEMENTS, Element, element_of

CPU, CUDA, CUDA_MANAGED = 1, 2, 13
HOST = (CPU, 3, 11)  # ordinary memory, and memory that CUDA or ROCm has pinned
READ_ONLY, IS_COPIED = 1, 2

_VERSION = (1, 0)
_NUMPY_HAS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
_KIND_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}
_BFLOAT, _COMPLEX = 4, 5
CODES = {
    **{element: _KIND_CODES[element.kind] for element in ELEMENTS.values()},
    BFLOAT16: _BFLOAT,
    **{element_of(np.dtype(name)): _COMPLEX for name in ("c8", "c16")},
}
_ELEMENTS = {(code, 8 * element.size, 1): element for element, code in CODES.items()}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _contents(capsule: object) -> tuple[_Tensor, _Versioned | None]:
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(address), None
    header = _Versioned.from_address(address)
    if name != b"dltensor_versioned" or header.major != _VERSION[0]:
        raise BufferError("The capsule is used, or of an unknown DLPack version.")
    return header.tensor, header


def flagged(capsule: Any, flags: int) -> Any:
    """Set `flags` in `capsule`, if its version has any."""
    if header := _contents(capsule)[1]:
        header.flags |= flags
    return capsule


def from_numpy(array: NDArray[Any], version: Any) -> Any:
    """An older NumPy makes only unversioned capsules, which every consumer must accept."""
    return array.__dlpack__(max_version=version) if _NUMPY_HAS_VERSIONS else array.__dlpack__()


def to_numpy(array: Any, *, is_on_host: bool) -> tuple[NDArray[Any], Element | None]:
    """`np.from_dlpack`, which before NumPy 2.2.5 gives only read-only arrays. bfloat16 comes as its bits."""
    try:
        capsule = array.__dlpack__(max_version=_VERSION, dl_device=None if is_on_host else (CPU, 0))
    except TypeError:
        capsule = array.__dlpack__()
    (element, shape, strides), address, flags = describe(capsule)
    if _contents(capsule)[0].device_type not in (*HOST, CUDA_MANAGED):
        raise BufferError("it cannot copy itself to host memory")
    if element not in CODES:
        raise BufferError(f"NumPy has no {element.name}")
    interface = {"data": (address, bool(flags & READ_ONLY)), "shape": shape, "strides": strides}
    return _around(interface, element, capsule), element if element == BFLOAT16 else None


def _around(interface: dict[str, Any], element: Element, owner: object) -> NDArray[Any]:
    typestr = f"<c{element.size}" if CODES[element] == _COMPLEX else element.storage.str
    return np.asarray(SimpleNamespace(__array_interface__={**interface, "typestr": typestr, "version": 3}, owner=owner))


def export(address: int, shape: tuple[int, ...], element: Element, ordinal: int, owner: object, version: Any) -> Any:
    """A capsule that keeps `owner` alive.

    NumPy builds it, around an address that it never reads, because its deleter is C: safe on any thread
    and while the interpreter exits, as a Python callback is not.
    """
    capsule = from_numpy(_around({"data": (address, False), "shape": shape}, element, owner), version)
    tensor = _contents(capsule)[0]
    tensor.device_type, tensor.device_id, tensor.code = CUDA, ordinal, CODES[element]
    return capsule


def request(array: Any, stream: int | None, *, writable: bool) -> object:
    """The newest kind of capsule that we and `array` both know."""
    try:
        return array.__dlpack__(stream=stream, max_version=_VERSION, copy=False if writable else None)
    except TypeError:
        return array.__dlpack__(stream=stream)


def describe(capsule: object) -> tuple[Geometry, int, int]:
    """A capsule's geometry, address and flags. It stays unconsumed, so dropping it frees the tensor."""
    tensor, header = _contents(capsule)
    code, bits, lanes = form = tensor.code, tensor.bits, tensor.lanes
    element = _ELEMENTS.get(form) or Element(f"DLPack type {code} of {lanes}x{bits} bits", "V", -(-bits * lanes // 8))
    geometry = packed(element, tuple(tensor.shape[: tensor.ndim]))
    if tensor.strides:
        geometry = geometry._replace(strides=tuple(step * element.size for step in tensor.strides[: tensor.ndim]))
    return geometry, (tensor.data or 0) + tensor.byte_offset, header.flags if header else 0

"""DLPack capsules for device memory."""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from gfxbridge._core.conversion import Geometry, packed
from gfxbridge._core.elements import BFLOAT16, Element, element_of

CPU, CUDA, CUDA_MANAGED = 1, 2, 13

_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_BFLOAT = 4
# A versioned tensor starts with its version, context, deleter and flags.
_HEADER_BYTES = {b"dltensor": 0, b"dltensor_versioned": 32}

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


def _tensor_in(capsule: object) -> _Tensor:
    name = _capsule_name(capsule)
    return _Tensor.from_address(_capsule_pointer(capsule, name) + _HEADER_BYTES[name])


def export(address: int, shape: tuple[int, ...], element: Element, ordinal: int, owner: object, version: Any) -> Any:
    """A capsule that keeps `owner` alive.

    NumPy builds it, around an address that it never reads, because its deleter is C: safe on any thread
    and while the interpreter exits, as a Python callback is not.
    """
    interface = {"data": (address, False), "shape": shape, "typestr": element.storage.str, "version": 3}
    capsule = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).__dlpack__(max_version=version)
    tensor = _tensor_in(capsule)
    tensor.device_type, tensor.device_id = CUDA, ordinal
    if element == BFLOAT16:
        tensor.code = _BFLOAT
    return capsule


def describe(capsule: object) -> tuple[Geometry, int]:
    """A capsule's geometry and address. It stays unconsumed, so dropping it frees the tensor."""
    tensor = _tensor_in(capsule)
    size = tensor.bits * tensor.lanes // 8
    if tensor.lanes == 1 and tensor.code in _KINDS:
        element = element_of(np.dtype(f"{_KINDS[tensor.code]}{size}"))
    else:
        is_bfloat = (tensor.code, size) == (_BFLOAT, 2)
        element = BFLOAT16 if is_bfloat else Element(f"DLPack type {tensor.code}", "V", size)
    geometry = packed(element, tuple(tensor.shape[: tensor.ndim]))
    if tensor.strides:
        geometry = geometry._replace(strides=tuple(step * size for step in tensor.strides[: tensor.ndim]))
    return geometry, (tensor.data or 0) + tensor.byte_offset

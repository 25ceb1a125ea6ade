"""Raising PyOpenCL's exceptions, which programs written for it catch."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import pyopencl as cl

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import InteropError

P = ParamSpec("P")
T = TypeVar("T")


def error(routine: str, code: int, message: str) -> cl.Error:
    out_of_memory = code == cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE
    kind = cl.MemoryError if out_of_memory else cl.LogicError if code <= CL.INVALID_VALUE else cl.RuntimeError
    return kind(cl._cl._ErrorRecord(routine, code, message))


def reporting(routine: str, function: Callable[P, T]) -> Callable[P, T]:
    """`function`, failing as PyOpenCL does when the C function `routine` fails."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return function(*arguments, **options)
        except InteropError as cause:
            raise error(routine, cause.code or CL.OUT_OF_RESOURCES, str(cause)) from None

    return call

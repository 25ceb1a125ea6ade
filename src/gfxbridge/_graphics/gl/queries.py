"""GL's queries: asked once, or prepared so that they are cheap enough to ask every frame."""

import ctypes
from collections.abc import Sequence
from typing import Any

from gfxbridge._ffi import Functions
from gfxbridge._ffi.call_list import Step, expect_equal

# A function's name, and its arguments before the pointer that receives the answer.
Query = tuple[Any, ...]
# Follows a query of four integers, and takes the last two.
OVERFLOW: Query = ()

# Each answer has 64 bits to itself. A 32-bit query leaves the upper half zero.
_ANSWERS = [ctypes.c_int64 * count for count in range(16)]


def _room_for(count: int) -> Any:
    return _ANSWERS[count] if count < len(_ANSWERS) else ctypes.c_int64 * count


def ask(gl: Functions, queries: Sequence[Query]) -> list[int]:
    answers = _room_for(len(queries))()
    address = ctypes.addressof(answers)
    for query in queries:
        if query:
            getattr(gl, query[0])(*query[1:], address)
        address += 8
    return list(answers[:])


def expecting(gl: Functions, queries: Sequence[Query], expected: Sequence[int], *, leading: int = 0) -> list[Step]:
    """Steps that stop a list unless the answers are as `expected`. The `leading` ones are compared first."""
    room = _room_for(len(queries))
    answers, wanted = room(), room(*expected)
    address = ctypes.addressof(answers)
    steps: list[Step] = [gl.prepare(*query, address + 8 * index) for index, query in enumerate(queries) if query]
    if leading:
        steps.insert(leading, expect_equal(answers, wanted, 8 * leading))
    return [*steps, expect_equal(answers, wanted)]

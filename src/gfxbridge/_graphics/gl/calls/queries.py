"""GL's queries, prepared so that they are cheap enough to ask every frame, and of every member of a long list."""

import ctypes
from array import array
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from gfxbridge._ffi import Functions
from gfxbridge._ffi.call_list import CallList, Cell, Expect, Step, expect_equal, for_each, run_steps

# A function's name, and its arguments before the pointer that receives the answer.
Query = tuple[Any, ...]
# As an argument, it stands for the name of the object that is asked about.
NAME = "name"
# Follows a query of four integers, and takes the last two.
OVERFLOW: Query = ()


def _asking(gl: Functions, queries: Sequence[Query]) -> tuple[list[Step], "ctypes.Array[ctypes.c_int64]"]:
    """The calls, and where they leave the answers. Each has 64 bits, of which a 32-bit query leaves half zero."""
    answers = (ctypes.c_int64 * len(queries))()
    return [gl.prepare(*query, ctypes.byref(answers, 8 * n)) for n, query in enumerate(queries) if query], answers


def ask(gl: Functions, queries: Sequence[Query]) -> list[int]:
    calls, answers = _asking(gl, queries)
    run_steps(calls)
    return answers[:]


def expecting(gl: Functions, queries: Sequence[Query], expected: Sequence[int]) -> list[Step]:
    """Steps that stop a list unless the answers are as `expected`, and zero after those."""
    calls, answers = _asking(gl, queries)
    return [*calls, expect_equal(answers, type(answers)(*expected))] if queries else []


class Questions:
    """Queries about any object of one kind. `exists` is the kind's glIs… function, if that matters."""

    def __init__(self, gl: Functions, queries: Sequence[Query], exists: str | None = None) -> None:
        self._record = (ctypes.c_int64 * (1 + len(queries)))()  # the object's name, and the answers that are expected
        self._name = name = Cell.from_buffer(self._record)
        self._calls, self._answers = _asking(gl, [tuple(name if x is NAME else x for x in each) for each in queries])
        self._ask = CallList(self._calls).run
        self._exists = gl.prepare(exists, name) if exists else lambda: 1
        self._may_be_gone = bool(exists)
        # What else may be asked of an attachment depends on the first answer, its kind of object.
        self._first_decides = bool(queries) and "Attachment" in queries[0][0]

    def exists(self, name: int) -> bool:
        self._name.value = name
        return bool(self._exists())

    def ask(self, name: int) -> list[int]:
        self._name.value = name
        self._ask()
        return self._answers[:]

    @cached_property
    def _differs(self) -> Expect:
        expected = type(self._answers).from_buffer(self._record, 8)
        steps = [*self._calls, expect_equal(self._answers, expected)]
        if self._first_decides:
            steps.insert(1, expect_equal(self._answers, expected, 8))
        return Expect(CallList([Expect(self._exists, 1)] * self._may_be_gone + steps).run)

    def differ(self, name: int, answers: Sequence[int]) -> bool:
        """Whether the object is gone, or does not give these answers."""
        self._record[:] = name, *answers  # type: ignore[call-overload]
        return bool(self._differs.call())

    def guard(self, objects: Iterable[tuple[int, Sequence[int]]]) -> Expect:
        """A step that stops a list if they `differ` for any of these names and answers."""
        records = array("q", [number for name, answers in objects for number in (name, *answers)])
        return for_each(self._record, records, self._differs)

"""Sets of GL queries that are cheap enough to ask every frame."""

import ctypes
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from gfxbridge._ffi import Call, Functions
from gfxbridge._ffi.call_list import CallList, Step, expect_equal

# A function's name, and its arguments before the pointer that receives the answer.
Query = tuple[Any, ...]
# Follows a query of four integers, and takes the last two.
OVERFLOW: Query = ()


class Queries:
    def __init__(self, gl: Functions, queries: Sequence[Query]) -> None:
        # Each answer has 64 bits to itself. A 32-bit query leaves the upper half zero.
        self.answers = (ctypes.c_int64 * len(queries))()
        self._noted = type(self.answers)()
        self._calls = [
            gl.prepare(*query, ctypes.byref(self.answers, 8 * index))
            for index, query in enumerate(queries)
            if query is not OVERFLOW
        ]

    @cached_property
    def refresh(self) -> Call:
        """Fills `answers`. For those who ask every frame, since the list takes time to make."""
        return CallList(self._calls).run

    def ask(self) -> list[int]:
        for call in self._calls:
            call()
        return self.answers[:]

    def note(self) -> list[int]:
        """Ask, and remember the answers for `guard`."""
        return self.expect(self.ask())

    def expect(self, answers: list[int]) -> list[int]:
        self._noted[: len(answers)] = answers  # type: ignore[assignment]
        return answers

    def guard(self, *, leading: int = 0) -> list[Step]:
        """Steps that stop a list if an answer has changed. The rest are asked only if the `leading` ones have not."""
        steps: list[Step] = list(self._calls)
        for count in filter(None, (len(self.answers), leading)):
            kind = ctypes.c_int64 * count
            steps.insert(count, expect_equal(kind.from_buffer(self.answers), kind.from_buffer(self._noted)))
        return steps

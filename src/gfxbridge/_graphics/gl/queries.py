"""Sets of GL queries that are cheap enough to ask every frame."""

import ctypes
from collections.abc import Sequence
from typing import Any

from gfxbridge._ffi import Functions

# A function's name, and its arguments before the pointer that receives the answer.
Query = tuple[Any, ...]


class Queries:
    def __init__(self, gl: Functions, queries: Sequence[Query]) -> None:
        # Each answer has 64 bits to itself. A 32-bit query leaves the upper half zero.
        self.answers = (ctypes.c_int64 * len(queries))()
        self._calls = [
            gl.prepare(name, *arguments, ctypes.byref(self.answers, 8 * index))
            for index, (name, *arguments) in enumerate(queries)
        ]
        self._queries = queries
        self._noted = b""

    @classmethod
    def joined(cls, gl: Functions, parts: Sequence["Queries"]) -> "Queries":
        """One set that has changed when any of `parts` has."""
        whole = cls(gl, [query for part in parts for query in part._queries])
        whole._noted = b"".join(part._noted for part in parts)
        return whole

    def ask(self) -> list[int]:
        for call in self._calls:
            call()
        return self.answers[:]

    def note(self) -> list[int]:
        """Ask, and remember the answers for `changed`."""
        answers = self.ask()
        self._noted = bytes(self.answers)
        return answers

    def changed(self) -> bool:
        for call in self._calls:
            call()
        return bytes(self.answers) != self._noted

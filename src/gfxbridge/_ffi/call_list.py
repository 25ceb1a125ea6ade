"""Lists of prepared calls, replayed from C where the helper was compiled, and else from Python."""

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from gfxbridge._ffi import F32, PTR, SIZE, U64, Call

_MOST_ARGUMENTS = 16
_WORDS_IN_A_STEP, _RESULT = 5 + _MOST_ARGUMENTS, 4
_C_FUNCTION: Any = ctypes.CFUNCTYPE(None).__base__
_ALL_BITS = (1 << 64) - 1


class Expect(NamedTuple):
    """A call that stops its list unless it returns `value`, which is not negative."""

    call: Call
    value: int


Step = Call | Expect


@cache
def compiled_replay() -> Any:
    library = Path(__file__).with_name("gfxbridge_replay.dll" if sys.platform == "win32" else "libgfxbridge_replay.so")
    return ctypes.CFUNCTYPE(SIZE)(("gfxbridge_replay", ctypes.CDLL(str(library)))) if library.exists() else None


def expect_equal(first: ctypes.Array[Any], second: ctypes.Array[Any]) -> Expect:
    """A step that compares the bytes which two arrays then hold."""
    return Expect(partial(_memcmp(), first, second, SIZE(ctypes.sizeof(first))), 0)


@cache
def _memcmp() -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_uint32)(("memcmp", ctypes.CDLL("msvcrt" if sys.platform == "win32" else None)))


class CallList:
    """`run()` makes the calls in order. It returns 0, or the number of the `Expect` that stopped it, counting from 1.

    Any callable may be a step, but only a list of nothing but `Functions.prepare`'s calls is replayed from C.
    """

    run: Callable[[], int]

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = [step if isinstance(step, Expect) else (step, None) for step in steps]
        self._words = (U64 * (_WORDS_IN_A_STEP * len(steps)))()
        replay = compiled_replay()
        if replay and all(self._encode(number, *step) for number, step in enumerate(self._steps)):
            self.run = partial(replay, self._words, SIZE(len(steps)))
            # Whoever keeps only `run` keeps the arguments too.
            vars(self.run)["steps"] = self._steps
        else:
            self.run = partial(_replay, self._steps, self._words)

    def result_of(self, number: int) -> int:
        """What the step that stopped the list returned."""
        return int(self._words[(number - 1) * _WORDS_IN_A_STEP + _RESULT])

    def _encode(self, number: int, call: Call, value: int | None) -> bool:
        if not (isinstance(call, partial) and isinstance(call.func, _C_FUNCTION)):
            return False
        if len(call.args) > _MOST_ARGUMENTS or any(isinstance(argument, F32) for argument in call.args):
            return False
        result: Any = call.func.restype
        mask = 0 if value is None else (1 << 8 * ctypes.sizeof(result)) - 1
        head = ctypes.cast(call.func, PTR).value or 0, len(call.args), mask, value or 0, 0
        start, words = number * _WORDS_IN_A_STEP, [*head, *map(_word, call.args)]
        struct.pack_into(f"{len(words)}Q", self._words, 8 * start, *words)
        return True


def _word(argument: Any) -> int:
    if isinstance(argument, ctypes._SimpleCData) and not isinstance(argument, ctypes.c_char_p):
        argument = argument.value
    if argument is None or isinstance(argument, int):
        return (argument or 0) & _ALL_BITS
    return ctypes.cast(argument, PTR).value or 0


def _replay(steps: Sequence[tuple[Call, int | None]], words: ctypes.Array[Any]) -> int:
    for number, (call, value) in enumerate(steps):
        result = call()
        if value is not None and (result or 0) != value:
            words[number * _WORDS_IN_A_STEP + _RESULT] = (result or 0) & _ALL_BITS
            return number + 1
    return 0

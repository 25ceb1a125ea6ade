"""Lists of prepared calls, replayed from C where the helper was compiled, and else from Python.

A list's `run` is itself a prepared call, so lists nest. With `Cell`s and `when`, a list can save state and restore it
without coming back to Python.
"""

import ctypes
import itertools
import sys
from array import array
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from gfxbridge._ffi import F32, PTR, SIZE, Call

_MOST_ARGUMENTS = 16
# The layout of replay.c's `struct step`, in words.
_RESULT, _ARGUMENTS = 4, 5
_PADDING = [[0] * (_MOST_ARGUMENTS - count) for count in range(_MOST_ARGUMENTS + 1)]
_C_FUNCTION: Any = ctypes.CFUNCTYPE(None).__base__
_ALL_BITS = (1 << 64) - 1


class Cell(ctypes.c_int64):
    """As an argument of a prepared call, it is read each time that the call is made."""


class Expect(NamedTuple):
    """A call that stops its list unless it returns `value`, which is not negative, in the bits of `mask`."""

    call: Call
    value: int = 0
    mask: int = _ALL_BITS


Step = Call | Expect


@cache
def compiled_replay() -> Any:
    library = Path(__file__).with_name("gfxbridge_replay.dll" if sys.platform == "win32" else "libgfxbridge_replay.so")
    return ctypes.CFUNCTYPE(SIZE)(("gfxbridge_replay", ctypes.CDLL(str(library)))) if library.exists() else None


@cache
def _libc(name: str) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_uint32)((name, ctypes.CDLL("msvcrt" if sys.platform == "win32" else None)))


def expect_equal(first: Any, second: Any, nbytes: int = 0) -> Expect:
    """A step that compares the bytes which two ctypes objects then hold, or the first `nbytes` of them."""
    size = SIZE(nbytes or ctypes.sizeof(first))
    return Expect(partial(_libc("memcmp"), ctypes.byref(first), ctypes.byref(second), size))


def assign(cell: Cell, value: Cell) -> Call:
    """A step that gives `cell` what `value` then holds."""
    if not compiled_replay():
        return lambda: setattr(cell, "value", value.value)
    return partial(_libc("memcpy"), ctypes.byref(cell), ctypes.byref(value), SIZE(ctypes.sizeof(cell)))


def unless(test: Expect, steps: Sequence[Step]) -> Expect:
    """A step that runs `steps` only if `test` would stop a list. It stops its own list if they do."""
    # The inner list stops at 1 if the test passes, and at a later number if one of `steps` stops it.
    return Expect(CallList([Expect(CallList([test]).run, 1), *steps]).run, 0, _ALL_BITS - 1)


def when(cell: Cell, steps: Sequence[Step], *, differs_from: int = 0) -> Expect:
    """`unless`, for steps that run only if `cell` then differs from a value."""
    if compiled_replay() and all(map(is_prepared, steps)):
        return unless(expect_equal(cell, Cell(differs_from)), steps)
    run = CallList(steps).run
    return Expect(lambda: cell.value != differs_from and run())


class CallList:
    """`run()` makes the calls in order. It returns 0, or the number of the `Expect` that stopped it, counting from 1.

    Any callable may be a step, but only a list of nothing but `Functions.prepare`'s calls is replayed from C.
    """

    run: Call

    def __init__(self, steps: Sequence[Step], repeats: int = 1) -> None:
        replay = compiled_replay()
        if replay and all(map(is_prepared, steps)):
            kept: list[object] = [*steps]
            words: list[int] = []
            for step in steps:
                words += _encoded(step, kept)
            self._words = array("Q", words) * repeats
            self.run = partial(replay, PTR(self._words.buffer_info()[0]), SIZE(len(steps) * repeats))
            # Whoever keeps only `run` keeps the arguments too.
            vars(self.run)["kept"] = self._words, kept
        else:
            self._words = array("Q", bytes(8 * _ARGUMENTS))
            rows = [(number, *_as_expect(step)) for number, step in enumerate([*steps] * repeats, 1)]
            self.run = partial(_replay_from_python, rows, self._words)

    def failed_result(self) -> Cell:
        """Of a list of one `Expect`: where its call's result is left when that is not the expected one."""
        return Cell.from_buffer(self._words, 8 * _RESULT)


def _replay_from_python(rows: list[tuple[int, Call, int, int]], words: "array[int]") -> int:
    for number, call, value, mask in rows:
        result = call()
        if mask and (result or 0) & mask != value:
            words[_RESULT] = (result or 0) & mask
            return number
    return 0


def run_steps(steps: Sequence[Step]) -> bool:
    """Whether a step stopped them. For steps that run once, this is quicker than making a list."""
    for step in steps:
        if not isinstance(step, Expect):
            step()
        elif (step.call() or 0) & step.mask != step.value:
            return True
    return False


def for_each(record: Any, records: "array[int]", test: Expect) -> Expect:
    """A step that copies each of `records` in turn to the ctypes object `record`, and stops if `test` does."""
    size, (start, count) = ctypes.sizeof(record), records.buffer_info()
    addresses, target = range(start, start + count * records.itemsize, size), ctypes.byref(record)
    if compiled_replay() and is_prepared(test):
        calls = CallList([partial(_libc("memcpy"), target, 0, size), test], len(addresses))
        calls._words[_ARGUMENTS + 1 :: 2 * (_ARGUMENTS + _MOST_ARGUMENTS)] = array("Q", addresses)
    else:
        fetches = (partial(_libc("memcpy"), target, PTR(address), SIZE(size)) for address in addresses)
        calls = CallList([step for fetch in fetches for step in (fetch, test)])
    vars(calls.run)["records"] = records
    return Expect(calls.run)


def joined(steps: Sequence[Step]) -> Call:
    """`CallList(steps).run`, in which C replays each run of prepared steps even if some are not prepared."""
    if all(map(is_prepared, steps)):
        return CallList(steps).run
    runs: list[Step] = []
    for are_prepared, group in itertools.groupby(steps, is_prepared):
        run = list(group)
        runs += [Expect(CallList(run).run)] if are_prepared else run
    return CallList(runs).run


def _as_expect(step: Step) -> tuple[Any, int, int]:
    return step if isinstance(step, Expect) else (step, 0, 0)


def is_prepared(step: Step) -> bool:
    """Whether C can make the call."""
    call = step.call if isinstance(step, Expect) else step
    return (
        isinstance(call, partial)
        and isinstance(call.func, _C_FUNCTION)
        and len(call.args) <= _MOST_ARGUMENTS
        and F32 not in map(type, call.args)
    )


def _encoded(step: Any, kept: list[object]) -> list[int]:
    """The words of one `struct step`. What they point to, beyond `step` itself, is added to `kept`."""
    call, value, mask = _as_expect(step)
    if Cell in map(type, call.args):
        # The list that stands for the call returns 0 unless the call would have stopped this one.
        kept.append(call := _reading_cells(call, value, mask))
        value, mask = 0, _ALL_BITS
    function, arguments = call.func, call.args
    if "address" not in vars(function):
        function.result_bits = (1 << 8 * ctypes.sizeof(function.restype)) - 1 if function.restype else 0
        function.address = ctypes.cast(function, PTR).value
    words = [each & _ALL_BITS if type(each) is int else _word(each) for each in arguments]
    return [function.address, len(words), mask & function.result_bits, value, 0, *words, *_PADDING[len(words)]]


def _reading_cells(call: "partial[Any]", value: int, mask: int) -> Call:
    """A list that copies each cell into the arguments of `call`, and then makes it."""
    fixed = partial(call.func, *(0 if type(each) is Cell else each for each in call.args))
    inner = CallList([Expect(fixed, value, mask)])
    cells = [(8 * position, each) for position, each in enumerate(call.args, _ARGUMENTS) if type(each) is Cell]
    return CallList([*(assign(Cell.from_buffer(inner._words, at), cell) for at, cell in cells), Expect(inner.run)]).run


def _word(argument: Any) -> int:
    if isinstance(argument, ctypes._SimpleCData) and not isinstance(argument, ctypes.c_char_p):
        argument = argument.value
    if argument is None or isinstance(argument, int):
        return (argument or 0) & _ALL_BITS
    return ctypes.cast(argument, PTR).value or 0

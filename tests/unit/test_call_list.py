"""Lists of prepared calls, from C and from Python. The C library's own functions are the oracle."""

import ctypes
from array import array

import pytest

from gfxbridge._ffi import I32, PTR, SIZE, TEXT, Functions, call_list, exports
from gfxbridge._ffi.call_list import CallList, Cell, Expect, assign, expect_equal, for_each, joined, unless, when

LIBC = Functions(
    {
        "memset": (PTR, PTR, I32, SIZE),
        "strlen": (SIZE, PTR),
        "getenv": (PTR, TEXT),
        "snprintf": (I32, PTR, SIZE, TEXT, *[I32] * 12, SIZE),
    },
    exports(ctypes.CDLL(None)),
)


@pytest.fixture(params=["C", "Python"], autouse=True)
def replayer(request, monkeypatch):
    if request.param == "Python":
        monkeypatch.setattr(call_list, "compiled_replay", lambda: None)
    is_compiled = CallList([LIBC.prepare("getenv", b"A")]).run.func is call_list.compiled_replay()
    assert is_compiled == (request.param == "C")


def test_sixteen_arguments_arrive_with_their_signs_and_widths():
    text, numbers = ctypes.create_string_buffer(200), [*range(-6, 5), 2**31 - 1, 2**63 + 5]
    assert not CallList([LIBC.prepare("snprintf", text, len(text), b"%d " * 12 + b"%zu", *numbers)]).run()
    assert list(map(int, text.value.split())) == numbers


def test_an_unexpected_result_stops_the_list():
    text, wanted = ctypes.create_string_buffer(8), ctypes.create_string_buffer(b"aaa", 8)
    calls = CallList(
        [
            LIBC.prepare("memset", text, ord("a"), 3),
            Expect(LIBC.prepare("getenv", b"NO SUCH NAME"), 0),
            Expect(LIBC.prepare("strlen", text), 3),
            expect_equal(text, wanted),
            LIBC.prepare("memset", ctypes.byref(text, 3), ord("b"), 2),
        ]
    )
    assert (calls.run(), text.value) == (0, b"aaabb")
    assert calls.run() == 3
    text.raw, wanted[7] = bytes(8), b"z"
    assert (calls.run(), text.value) == (4, b"aaa")


def test_python_functions_may_be_steps():
    text, seen = ctypes.create_string_buffer(4), []
    assert not CallList([LIBC.prepare("memset", text, ord("a"), 3), lambda: seen.append(text.value)]).run()
    assert seen == [b"aaa"]


def test_an_unexpected_result_is_kept():
    calls = CallList([Expect(LIBC.prepare("strlen", ctypes.create_string_buffer(b"four")))])
    assert (calls.run(), calls.failed_result().value) == (1, 4)


def test_a_cell_is_read_when_its_call_is_made():
    text, letter, count, source = ctypes.create_string_buffer(8), Cell(), Cell(), Cell()
    run = CallList([assign(count, source), LIBC.prepare("memset", text, letter, count)]).run
    for letter.value, source.value, expected in (ord("a"), 3, b"aaa"), (ord("b"), 2, b"bba"):
        assert (run(), text.value) == (0, expected)


@pytest.mark.parametrize("kind", ["when", "unless"])
def test_conditional_steps_are_skipped_or_run_and_may_stop_the_outer_list(kind):
    text, cell = ctypes.create_string_buffer(8), Cell(7)
    steps = [LIBC.prepare("memset", text, ord("a"), 1), Expect(LIBC.prepare("strlen", text), 1)]
    step = when(cell, steps, differs_from=7) if kind == "when" else unless(expect_equal(cell, Cell(7)), steps)
    run = CallList([step, LIBC.prepare("memset", ctypes.byref(text, 6), ord("z"), 1)]).run
    assert (run(), text.raw) == (0, b"\0\0\0\0\0\0z\0")
    cell.value = 0
    assert (run(), text.value) == (0, b"a")
    text.raw = b"bb" + bytes(6)
    assert (run(), text.raw) == (1, b"ab" + bytes(6))


def test_joined_steps_keep_their_order_and_may_stop():
    text, seen, cell = ctypes.create_string_buffer(4), [], Cell(1)
    run = joined(
        [expect_equal(cell, Cell(0)), LIBC.prepare("memset", text, ord("a"), 3), lambda: seen.append(text.value)]
    )
    assert run() and not seen
    cell.value = 0
    assert (run(), seen) == (0, [b"aaa"])


@pytest.mark.parametrize(("words", "stops_at"), [([b"ab", b"cd", b"ef"], None), ([b"ab", b"cde", b"f"], b"cde")])
def test_a_test_is_made_of_each_record_until_one_fails(words, stops_at):
    record = ctypes.create_string_buffer(8)
    records = array("q", b"".join(word.ljust(8, b"\0") for word in words))
    run = CallList([for_each(record, records, Expect(LIBC.prepare("strlen", record), 2))]).run
    del records
    assert (bool(run()), record.value) == (bool(stops_at), stops_at or words[-1])

"""Lists of prepared calls, from C and from Python. The C library's own functions are the oracle."""

import ctypes

import pytest

from gfxbridge._ffi import I32, PTR, SIZE, TEXT, Functions, call_list, exports
from gfxbridge._ffi.call_list import CallList, Expect, expect_equal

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
    assert (calls.run(), calls.result_of(3)) == (3, 5)
    text.raw, wanted[7] = bytes(8), b"z"
    assert (calls.run(), text.value) == (4, b"aaa")


def test_python_functions_may_be_steps():
    text, seen = ctypes.create_string_buffer(4), []
    assert not CallList([LIBC.prepare("memset", text, ord("a"), 3), lambda: seen.append(text.value)]).run()
    assert seen == [b"aaa"]

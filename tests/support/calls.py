"""Raw GL calls through any binding's `get_proc_address`."""

import ctypes

import numpy as np

_POINTER_RESULTS = {"GetString", "GetStringi", "MapBufferRange", "FenceSync"}


class GLError(Exception):
    pass


def _argument(value):
    # Every 64-bit ABI gives an integer argument a whole slot, so no prototypes are needed.
    if type(value) is int:
        return ctypes.c_int64(value)
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        return ctypes.c_void_p(value.ctypes.data)
    if isinstance(value, int | np.integer):
        return ctypes.c_int64(int(value))
    return ctypes.c_float(value) if isinstance(value, float) else value


class Calls:
    """`gl.BindTexture(…)` raises on a GL error. `gl.unchecked.BindTexture(…)` leaves it pending."""

    def __init__(self, resolve, checked=True):
        self._resolve = resolve
        self.unchecked = Calls(resolve, checked=False) if checked else self

    def __getattr__(self, name):
        result = ctypes.c_void_p if name in _POINTER_RESULTS else ctypes.c_uint8 if name[:2] == "Is" else ctypes.c_int
        function = ctypes.CFUNCTYPE(result)(self._resolve(f"gl{name}"))

        def call(*arguments):
            value = function(*map(_argument, arguments))
            if self.unchecked is not self and (code := self.unchecked.GetError()):
                raise GLError(f"GL error {code:#x} at or before gl{name}")
            return value

        setattr(self, name, call)
        return call

    def new(self, kind):
        """A new name of a kind such as "Textures"."""
        name = np.zeros(1, "u4")
        getattr(self, f"Gen{kind}")(1, name)
        return int(name[0])

    def delete(self, kind, name):
        getattr(self, f"Delete{kind}")(1, np.array([name], "u4"))

    def ask(self, function, *arguments, count=1, dtype="i4"):
        """The answer of a query whose last argument receives it."""
        answer = np.zeros(16, dtype)
        getattr(self, function)(*arguments, answer)
        return answer[0].item() if count == 1 else answer[:count].tolist()

    def text(self, function, *arguments):
        return ctypes.string_at(getattr(self, function)(*arguments)).decode()

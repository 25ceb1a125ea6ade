"""Tables of C functions, each bound on first use."""

import ctypes
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from gfxbridge._core.errors import UnavailableError

I32, U32, U64, F32 = ctypes.c_int32, ctypes.c_uint32, ctypes.c_uint64, ctypes.c_float
BYTE, SIZE, PTR, TEXT = ctypes.c_ubyte, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_char_p

# The result type, then the argument types.
Signatures = Mapping[str, tuple[Any, ...]]
Resolver = Callable[[str], int | None]
Call = Callable[[], Any]

_PLAIN = (int, float, type(None))


class Functions:
    """Calls the functions named in `signatures` at the addresses that `resolve` gives."""

    def __init__(self, signatures: Signatures, resolve: Resolver) -> None:
        self.signatures = signatures
        self.resolve = resolve
        # For each name: the function without argument types, and the arguments that a plain int cannot stand for.
        self._untyped: dict[str, tuple[Any, list[tuple[int, Any]]]] = {}

    def __getattr__(self, name: str) -> Any:
        if name not in self.signatures:
            raise AttributeError(name)
        function = ctypes.CFUNCTYPE(*self.signatures[name])(self._address(name))
        setattr(self, name, function)
        return function

    def prepare(self, name: str, *arguments: Any) -> Call:
        """Fix a call's arguments now. Skipping their conversion halves the cost of each call."""
        if name not in self._untyped:
            result, *types = self.signatures[name]
            wide = [(position, kind) for position, kind in enumerate(types) if kind not in (I32, U32, BYTE)]
            self._untyped[name] = ctypes.CFUNCTYPE(result)(self._address(name)), wide
        function, wide = self._untyped[name]
        assert len(arguments) == len(self.signatures[name]) - 1
        converted = list(arguments)
        for position, kind in wide:
            if isinstance(converted[position], _PLAIN):
                converted[position] = kind(converted[position])
        return partial(function, *converted)

    def _address(self, name: str) -> int:
        address = self.resolve(name)
        if not address:
            raise UnavailableError(f"The driver has no function {name}. Update the driver.")
        return address


def exports(library: ctypes.CDLL) -> Resolver:
    """Resolve names among a loaded library's symbols."""
    return lambda name: ctypes.cast(getattr(library, name, 0), PTR).value

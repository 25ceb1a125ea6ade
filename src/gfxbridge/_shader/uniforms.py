"""Checking a call's uniforms, and giving them to the program. Names and values never become shader text."""

import ctypes
import difflib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxbridge._core.errors import ArgumentError
from gfxbridge._ffi import I32, Functions
from gfxbridge._shader import gl as GL
from gfxbridge._shader import glsl, images


class _Type(NamedTuple):
    setter: str
    dtype: type
    rows: int
    columns: int = 1


_VECTORS = (
    ("f", np.float32, (0x1406, 0x8B50, 0x8B51, 0x8B52)),
    ("i", np.int32, (0x1404, 0x8B53, 0x8B54, 0x8B55)),
    ("ui", np.uint32, (0x1405, 0x8DC6, 0x8DC7, 0x8DC8)),
    ("f", np.float32, (0x8B56, 0x8B57, 0x8B58, 0x8B59)),  # GL takes any number but zero for true.
)
_MATRICES = (*range(0x8B5A, 0x8B5D), *range(0x8B65, 0x8B6B))
# By GL's name for the type.
_TYPES = {
    code: _Type(f"glUniform{rows}{suffix}v", dtype, rows)
    for suffix, dtype, codes in _VECTORS
    for rows, code in enumerate(codes, 1)
} | {
    code: _Type(f"glUniformMatrix{shape}fv", np.float32, int(shape[-1]), int(shape[0]))
    for code, shape in zip(_MATRICES, GL.MATRIX_SHAPES, strict=True)
}


class _Active:
    """A uniform that the program uses. The compiler may have cut an array short after its last use."""

    def __init__(self, gl: Functions, location: int, kind: _Type, length: int, is_array: bool) -> None:
        self.kind, self.is_array = kind, is_array
        self.values: NDArray[Any] = np.zeros(length * kind.rows * kind.columns, kind.dtype)
        transpose = [False] * (kind.columns > 1)
        self.send = partial(getattr(gl, kind.setter), location, length, *transpose, self.values.ctypes.data)

    def take(self, name: str, numbers: NDArray[Any], declared: int | None) -> None:
        _, dtype, rows, columns = self.kind
        if columns > 1 and numbers.shape[-2:] == (rows, columns):
            numbers = numbers.swapaxes(-1, -2)  # GL takes a matrix column by column.
        elif columns > 1 and numbers.shape[-2:] == (columns, rows):
            raise ArgumentError(f"The uniform {name} has {rows} rows of {columns} numbers. Transpose the matrix.")
        may_be_longer = self.is_array and not numbers.size % (rows * columns)
        if numbers.size != (declared or max(self.values.size, numbers.size * may_be_longer)):
            raise _wrong_count(name, declared or self.values.size, numbers.size)
        numbers = numbers.ravel()[: self.values.size]
        with np.errstate(all="ignore"):
            self.values[:] = numbers
        if dtype is not np.float32 and (self.values != numbers).any():
            raise ArgumentError(f"The uniform {name} holds {self.values.dtype}. Pass whole numbers in that range.")


class Uniforms:
    """Those of `program`, which is in use."""

    def __init__(self, gl: Functions, program: int, source: str) -> None:
        self._declared = glsl.declared_uniforms(source)
        self._words = set(re.findall(r"\w+", source))
        self._active: dict[str, _Active] = {}
        text, length, code = ctypes.create_string_buffer(4096), I32(), I32()
        for index in range(GL.answer(gl.glGetProgramiv, program, GL.ACTIVE_UNIFORMS)):
            gl.glGetActiveUniform(program, index, len(text), None, ctypes.byref(length), ctypes.byref(code), text)
            name, location = text.value.decode().removesuffix("[0]"), gl.glGetUniformLocation(program, text)
            if name in glsl.CHANNELS:
                gl.glUniform1i(location, glsl.CHANNELS.index(name))
            elif code.value in _TYPES and location >= 0:
                is_array = text.value.endswith(b"]")
                self._active[name] = _Active(gl, location, _TYPES[code.value], length.value, is_array)
            elif not name.startswith(("gl_", "gfxbridge_")):
                raise ArgumentError(
                    f"The uniform {name} is a sampler or lies in a block, so no call could set it. "
                    "Use iChannel0 to iChannel3 for images, and plain uniforms for numbers."
                )

    def set(self, given: Mapping[str, Any], result: images.Form, channels: Sequence[images.Form]) -> None:
        """The others become zero, but for the resolutions."""
        for active in self._active.values():
            active.values.fill(0)
        for name, forms in ("iResolution", [result]), ("iChannelResolution", channels):
            if name in self._active:
                for row, form in zip(self._active[name].values.reshape(-1, 3), forms, strict=False):
                    row[:] = form.width, form.height, 1
        for name, value in given.items():
            self._require_known(name)
            numbers, declared = _numbers(name, value), self._declared.get(name)
            if name in self._active:
                self._active[name].take(name, numbers, declared)
            elif declared not in (None, numbers.size):
                raise _wrong_count(name, declared, numbers.size)
        for active in self._active.values():
            active.send()

    def _require_known(self, name: str) -> None:
        if name in glsl.CHANNELS:
            raise ArgumentError(f"{name} is an image. Pass the images by position, iChannel0 first.")
        if name in self._active or self._declared.get(name):
            return
        if members := [each for each in self._active if each.startswith((f"{name}.", f"{name}["))]:
            raise ArgumentError(f'The uniform {name} has members. Set each, as in uniforms={{"{members[0]}": …}}.')
        if name in self._declared:
            return
        root, *path = re.findall(r"[A-Za-z_]\w*", str(name)) or [""]
        if path and root in self._declared and self._words.issuperset(path):
            return  # a member of a structure, which the compiler dropped
        known = sorted({*self._active, *self._declared} - {*glsl.CHANNELS})
        nearest = difflib.get_close_matches(str(name), known, 1)
        cure = f"Did you mean {nearest[0]}?" if nearest else f"It has {', '.join(known)}."
        raise ArgumentError(f"The shader has no uniform {name!r}. {cure}")


def _numbers(name: str, value: Any) -> NDArray[Any]:
    def on_host(part: Any) -> Any:
        if isinstance(part, list | tuple):
            return list(map(on_host, part))
        images.require_no_gradient(part, f"The uniform {name}")
        return part.tolist() if hasattr(part, "tolist") and not isinstance(part, np.ndarray) else part

    values = on_host(value)
    with suppress(TypeError, ValueError):
        if (numbers := np.asarray(values)).dtype.kind in "biuf":
            return numbers
    raise ArgumentError(f"The uniform {name} is {value!r}. Pass a number, or a sequence or array of numbers.")


def _wrong_count(name: str, wanted: int, count: int) -> ArgumentError:
    return ArgumentError(f"The uniform {name} takes {wanted} number{'s' * (wanted > 1)}, but was given {count}.")

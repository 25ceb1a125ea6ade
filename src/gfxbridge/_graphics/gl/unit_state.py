"""The host program's bindings on the further units that the dispatches of a list take."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache

from gfxbridge._ffi import U32, Call, Functions
from gfxbridge._ffi.call_list import CallList
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.compute_state import IMAGE_BINDING, IMAGE_UNIT

_REMEMBERED_STATES = 16


class _UnitState(ABC):
    def __init__(self, gl: Functions, answers: int) -> None:
        self._gl, self._answers = gl, (U32 * answers)()
        self._ask = CallList(list(self._questions())).run
        self._restorer = lru_cache(_REMEMBERED_STATES)(self._prepare)

    def save(self) -> Call:
        """What restores the units."""
        self._ask()
        return self._restorer(bytes(self._answers))

    def _prepare(self, answers: bytes) -> Call:
        return CallList(list(self._bindings(memoryview(answers).cast("I").tolist()))).run

    def _query(self, answer: int, name: str, *arguments: int) -> Call:
        return self._gl.prepare(name, *arguments, ctypes.byref(self._answers, 4 * answer))

    @abstractmethod
    def _questions(self) -> Iterator[Call]: ...

    @abstractmethod
    def _bindings(self, answers: Sequence[int]) -> Iterator[Call]: ...


class TextureUnits(_UnitState):
    """The 2D texture and the sampler of the first `count` units. Saving and restoring both leave unit 0 active."""

    def __init__(self, gl: Functions, count: int) -> None:
        self._count = count
        super().__init__(gl, 2 * count)

    def _questions(self) -> Iterator[Call]:
        for unit in reversed(range(self._count)):
            yield self._gl.prepare("glActiveTexture", GL.TEXTURE0 + unit)
            yield self._query(unit, "glGetIntegerv", GL.TEXTURE_BINDING_2D)
            yield self._query(self._count + unit, "glGetIntegerv", GL.SAMPLER_BINDING)

    def _bindings(self, answers: Sequence[int]) -> Iterator[Call]:
        # Given 0, glBindTextures would clear the unit's other targets too.
        for unit in reversed(range(self._count)):
            yield self._gl.prepare("glActiveTexture", GL.TEXTURE0 + unit)
            yield self._gl.prepare("glBindTexture", GL.TEXTURE_2D, answers[unit])
        yield self._gl.prepare("glBindSamplers", 0, self._count, (U32 * self._count)(*answers[self._count :]))


class ImageUnits(_UnitState):
    """The image units below our own. Restore them while a program of ours is in use."""

    def __init__(self, gl: Functions) -> None:
        super().__init__(gl, IMAGE_UNIT * len(IMAGE_BINDING))

    def _questions(self) -> Iterator[Call]:
        for answer in range(len(self._answers)):
            unit, parameter = divmod(answer, len(IMAGE_BINDING))
            yield self._query(answer, "glGetIntegeri_v", IMAGE_BINDING[parameter], unit)

    def _bindings(self, answers: Sequence[int]) -> Iterator[Call]:
        step = len(IMAGE_BINDING)
        for unit in range(IMAGE_UNIT):
            yield self._gl.prepare("glBindImageTexture", unit, *answers[unit * step : (unit + 1) * step])
        # This makes NVIDIA's driver forget that a dispatch has used them, which averts the crash told of at IMAGE_UNIT.
        yield self._gl.prepare("glDispatchCompute", 0, 0, 0)

"""The host program's state that a dispatch displaces. It is saved and restored twice a frame, so both are prepared."""

from functools import lru_cache, partial
from typing import NamedTuple

from gfxbridge._ffi import Call, Functions
from gfxbridge._ffi.call_list import CallList, Step
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.features import Features
from gfxbridge._graphics.gl.queries import Queries, Query

# NVIDIA's driver crashes when a texture is bound to an image unit that some dispatch has used, and is then read
# back before the next dispatch. So we use the last unit that every driver has, which programs seldom do.
IMAGE_UNIT = 7

IMAGE_BINDING = (
    GL.IMAGE_BINDING_NAME,
    GL.IMAGE_BINDING_LEVEL,
    GL.IMAGE_BINDING_LAYERED,
    GL.IMAGE_BINDING_LAYER,
    GL.IMAGE_BINDING_ACCESS,
    GL.IMAGE_BINDING_FORMAT,
)


def _storage_queries(index: int) -> list[Query]:
    return [
        ("glGetIntegeri_v", GL.SHADER_STORAGE_BUFFER_BINDING, index),
        ("glGetInteger64i_v", GL.SHADER_STORAGE_BUFFER_START, index),
        ("glGetInteger64i_v", GL.SHADER_STORAGE_BUFFER_SIZE, index),
    ]


def _binding(index: int, buffer: int, start: int, size: int) -> Query:
    if size:
        return "glBindBufferRange", GL.SHADER_STORAGE_BUFFER, index, buffer, start, size
    return "glBindBufferBase", GL.SHADER_STORAGE_BUFFER, index, buffer


class Restoration(NamedTuple):
    """The way back to one state."""

    guard: list[Step]  # stops a list if that is not the state now, or there is no way back after all
    calls: list[Call]


class ComputeState:
    """The program, our image unit and storage buffer 0."""

    def __init__(self, gl: Functions, features: Features) -> None:
        self._gl = gl
        self._asked: list[Query] = [
            ("glGetIntegerv", GL.CURRENT_PROGRAM),
            ("glGetIntegerv", GL.TRANSFORM_FEEDBACK_ACTIVE),
            ("glGetIntegerv", GL.SHADER_STORAGE_BUFFER_BINDING),
            *_storage_queries(0),
            *(("glGetIntegeri_v", parameter, IMAGE_UNIT) for parameter in IMAGE_BINDING if not features.es),
        ]
        self._first, self._second = Queries(gl, self._asked), Queries(gl, _storage_queries(1))
        self._prepared = lru_cache(maxsize=64)(self._prepare)

    def snapshot(self) -> bytes:
        self._first.refresh()
        return bytes(self._first.answers)

    def save(self) -> Call | None:
        """What restores the state as it is now; None if nothing could."""
        is_lost, restore = self._prepared(self.snapshot())
        return None if is_lost() else restore

    def save_second_storage_buffer(self) -> Call:
        name, *arguments = _binding(1, *self._second.ask())
        return partial(getattr(self._gl, name), *arguments)

    def _prepare(self, snapshot: bytes) -> tuple[Call, Call | None]:
        way = self.restoration(snapshot)
        return (CallList(way.guard).run, CallList(way.calls).run) if way else (lambda: True, None)

    def restoration(self, snapshot: bytes) -> Restoration | None:
        program, capturing, generic, *rest = memoryview(snapshot).cast("q")
        if capturing:
            return None  # No program may change during transform feedback.
        gl, storage, image = self._gl, rest[:3], rest[3:]
        calls: list[Query] = [("glBindImageTexture", IMAGE_UNIT, *image)] if image else []
        calls += [("glDispatchCompute", 0, 0, 0)] if image and image[0] else []  # Does nothing but avert that crash.
        calls += [("glUseProgram", program), _binding(0, *storage)]
        calls += [("glBindBuffer", GL.SHADER_STORAGE_BUFFER, generic)] if generic != storage[0] else []
        # Leaving a deleted program destroys it, and there is no way back to one whose last link failed.
        status = Queries(gl, [("glGetProgramiv", program, each) for each in (GL.DELETE_STATUS, GL.LINK_STATUS)])
        status.expect([False, True])
        now = Queries(gl, self._asked)
        now.expect(memoryview(snapshot).cast("q").tolist())
        return Restoration([*now.guard(), *(status.guard() if program else ())], [gl.prepare(*call) for call in calls])

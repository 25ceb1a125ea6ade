"""The prepared GL calls that copy a batch of resources to or from their buffers, on the device."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from gfxbridge._core.errors import RouteError
from gfxbridge._core.resource import Resource
from gfxbridge._core.stack import layers_of
from gfxbridge._ffi import Call
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.buffers import GLBuffer
from gfxbridge._graphics.gl.driver import Driver
from gfxbridge._graphics.gl.images import GLImage
from gfxbridge._graphics.gl.shaders import Shaders
from gfxbridge._graphics.gl.storage import Watched, joint_watch

# Some drivers count a pixel transfer's bytes in 32 bits.
_BAND_BYTES = 256 << 20


def staging_bytes(resource: Resource) -> int:
    for member in layers_of(resource):
        if not isinstance(member, GLImage | GLBuffer):
            raise RouteError("a region of a texture is copied only through the host")
        if isinstance(member, GLImage) and not member.stays_on_device:
            raise RouteError(f"this GL driver cannot move {member.description.pixels.name} exactly on the device")
    # Shaders move whole 32-bit words.
    return -(-resource.description.nbytes // 4) * 4


class Replay(NamedTuple):
    """Prepared calls that need only `Scope.borrow_program` before them, and a barrier after them."""

    calls: list[Call]
    relies_on: list[Watched]


def _places(pairs: Sequence[tuple[Resource, GLBuffer]]) -> Iterator[tuple[Resource, GLBuffer, int]]:
    for resource, buffer in pairs:
        if resource is not buffer:
            for index, member in enumerate(layers_of(resource)):
                yield member, buffer, index * member.description.nbytes


class BufferCopies:
    """Make and run these inside a scope. `outward` is from the resources to the buffers."""

    def __init__(
        self,
        driver: Driver,
        shaders: Shaders,
        spare: GLBuffer,
        pairs: Sequence[tuple[Resource, GLBuffer]],
        *,
        outward: bool,
    ):
        self._driver = driver
        self._shaders = shaders
        self._outward = outward
        self._places = list(_places(pairs))
        self._spare = spare
        self._plan()

    def _plan(self) -> None:
        gl = self._driver.gl
        self._dispatches: list[Call] = []
        self._transfers: list[Call] = []
        relies_on: list[Watched] = []
        self._fetched: set[int] = set()
        program = bound = 0
        for member, buffer, offset in self._places:
            # A shader writes whole words, which would spill into the next image of a stack.
            spills = member.description.nbytes % 4 and buffer.description.nbytes > member.description.nbytes + 3
            steps = None
            if isinstance(member, GLImage) and not spills:
                steps = member.dispatches(buffer.name, offset, outward=self._outward)
            elif isinstance(member, GLBuffer):
                steps = self._shaders.plan_copy(member, buffer, outward=self._outward)
            if steps is None:
                self._transfers.append(partial(self._transfer, member, buffer, offset))
                continue
            if bound != buffer.name:
                bound = buffer.name
                self._dispatches.append(gl.prepare("glBindBufferBase", GL.SHADER_STORAGE_BUFFER, 0, bound))
            for step in steps:
                if program != step.program:
                    program = step.program
                    self._dispatches.append(gl.prepare("glUseProgram", program))
                self._dispatches += step.calls
                bound = 0 if isinstance(member, GLBuffer) else bound
                relies_on += [step.relies_on] if step.relies_on else []
                self._fetched |= {step.fetches_from} if step.fetches_from else set()
        self._is_outdated = joint_watch(gl, relies_on)
        is_prepared = all(isinstance(call, partial) and hasattr(call.func, "restype") for call in self._dispatches)
        needs_more = self._transfers or self._fetched or not is_prepared
        self._replay = None if needs_more else Replay(self._dispatches, relies_on)

    def replayable(self) -> Replay | None:
        """All that `run` does, if it is that simple. It is the same object until the plan changes."""
        return self._replay

    def run(self) -> None:
        driver = self._driver
        if self._is_outdated():
            self._plan()
        if self._dispatches:
            if not driver.scope.borrow_program():
                for place in self._places:
                    self._transfer(*place)
                return
            for target in self._fetched:
                driver.scope.borrow_texture_binding(target)
                driver.scope.bind_sampler(self._shaders.sampler)
            for call in self._dispatches:
                call()
            driver.barrier()
        for call in self._transfers:
            call()

    def _transfer(self, member: Resource, buffer: GLBuffer, offset: int) -> None:
        if buffer.is_imported and not self._outward:
            buffer.note_foreign_use(self._spare, written=True)
        if isinstance(member, GLBuffer):
            member.copy_with(buffer, outward=self._outward)
            return
        assert isinstance(member, GLImage)
        scope = self._driver.scope
        (scope.pack_into if self._outward else scope.unpack_from)(buffer.name)
        for band in member.bands(_BAND_BYTES):
            (member.download if self._outward else member.upload)(offset + band.offset, band)

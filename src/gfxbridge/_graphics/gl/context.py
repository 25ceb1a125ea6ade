"""The host program's GL context, as the routes use it."""

import itertools
from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ContextError
from gfxbridge._core.frames import FrameArray
from gfxbridge._core.graphics import Exporter, Graphics, StagingCopy
from gfxbridge._core.records import Description, NativeContext
from gfxbridge._core.region import Region
from gfxbridge._core.resource import Resource
from gfxbridge._core.stack import Stack
from gfxbridge._ffi import TEXT, Functions
from gfxbridge._ffi.call_list import CallList, Expect, Step
from gfxbridge._graphics.gl import amd
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.buffers import GLBuffer, create_buffer
from gfxbridge._graphics.gl.copies import staging_bytes
from gfxbridge._graphics.gl.driver import Driver, GLFence
from gfxbridge._graphics.gl.external import GLExporter
from gfxbridge._graphics.gl.features import identify
from gfxbridge._graphics.gl.frames import create_frames
from gfxbridge._graphics.gl.functions import SIGNATURES
from gfxbridge._graphics.gl.images import GLImage, ScratchTextures
from gfxbridge._graphics.gl.opening import open_handle
from gfxbridge._graphics.gl.own_textures import OwnTexture
from gfxbridge._graphics.gl.queries import Queries
from gfxbridge._graphics.gl.scope import Scope
from gfxbridge._graphics.gl.shaders import Shaders
from gfxbridge._graphics.gl.staging import GLStagingCopy
from gfxbridge._graphics.gl.window_system import current_binding

# Deletions asked for on the wrong thread, by context handle. They outlive the bridges that left them.
_postponed: dict[int, deque[tuple["GLContext", Callable[[], None]]]] = {}
_marker_lengths = itertools.cycle(range(1009, 9973))


class _Marker:
    """A shader with a source of a telltale length.

    A destroyed context's handle, and the names of its objects, are reused by the next one. Only the
    contexts that share objects with the marked one can see this shader.
    """

    def __init__(self, gl: Functions, scope: Scope) -> None:
        self.name = gl.glCreateShader(GL.VERTEX_SHADER)
        try:
            gl.glShaderSource(self.name, 1, (TEXT * 1)(b" " * next(_marker_lengths)), None)
            scope.raise_errors()
        except BaseException:
            gl.glDeleteShader(self.name)
            raise
        length = Queries(gl, [("glGetShaderiv", self.name, GL.SHADER_SOURCE_LENGTH)])
        length.note()
        self.guard: list[Step] = [Expect(gl.prepare("glIsShader", self.name), 1), *length.guard()]
        self._is_hidden = CallList(self.guard).run

    def is_visible(self) -> bool:
        return not self._is_hidden()


class GLContext(Graphics):
    """The context that is current now. With `whole_share_group`, any that shares its objects will do too."""

    has_staging_buffers = True

    def __init__(self, timeout: float, *, whole_share_group: bool = False) -> None:
        self.binding = binding = current_binding()
        self.handle = binding.current() or 0
        self.gl = gl = Functions(SIGNATURES, binding.resolve)
        self.driver = driver = Driver(gl, timeout, whole_share_group, self.when_current)
        self.features, self.scope, self.barrier = driver.features, driver.scope, driver.barrier
        self.native = NativeContext(
            "gl", ((CL.GL_CONTEXT_KHR, self.handle), (binding.display_property, binding.display()))
        )
        self._current = binding.current
        with self.scope("connecting"):
            self.adapter = amd.with_luid(identify(gl, self.features, binding.pci_address()), binding)
            self._marker = _Marker(gl, self.scope)
        self.shaders = Shaders(driver)
        self.scratch = ScratchTextures(driver, self.shaders)
        self._run_postponed()

    def is_current(self) -> bool:
        current = self._current()
        eligible = current == self.handle or (self.driver.whole_share_group and bool(current))
        return eligible and self._marker.is_visible()

    def is_gone(self) -> bool:
        return self._current() == self.handle and not self._marker.is_visible()

    def require_current(self) -> None:
        if not ((self._current() == self.handle and self._marker.is_visible()) or self.is_current()):
            raise ContextError(self._why_not_current())
        if _postponed:
            self._run_postponed()

    def _why_not_current(self) -> str:
        current = self._current()
        if current == self.handle:
            return "The bridge's GL context was destroyed or lost. Call connect() again in the new one."
        found = "Another GL context is" if current else "No GL context is"
        return (
            f"{found} current on this thread, not the bridge's. Make the context that connect() saw "
            "current here, or make this call on its thread."
        )

    def when_current(self, action: Callable[[], None]) -> None:
        if self.is_current():
            action()
        elif self._current() != self.handle:
            _postponed.setdefault(self.handle, deque()).append((self, action))

    def _run_postponed(self) -> None:
        for owner, action in _postponed.pop(self.handle, ()):
            owner.when_current(action)

    def open(self, handle: object, *, image: bool = False) -> Resource:
        with self.scope("inspecting an object"):
            return open_handle(self.binding, self.shaders, self.scratch, handle, image)

    def quick_check(self, resources: Sequence[Resource], *, lent: bool) -> Callable[[], bool] | None:
        guards = [_guard(resource, lent) for resource in resources]
        if None in guards:
            return None
        steps = [Expect(partial(self._current), self.handle), *self._marker.guard]
        is_stopped = CallList(steps + [step for guard in guards for step in guard or ()]).run
        return lambda: not (is_stopped() or _postponed)

    def create_buffer(self, nbytes: int, *, zeroed: bool = True) -> GLBuffer:
        return create_buffer(self.driver, nbytes, zeroed=zeroed)

    def create_texture(self, like: Description) -> Resource:
        with self.scope("making a texture"):
            return OwnTexture(self.shaders, self.scratch, like)

    def create_frames(self, source: Resource, count: int) -> FrameArray:
        return create_frames(self, self.driver, self.shaders, self.scratch, source, count)

    def staging_bytes(self, resource: Resource) -> int:
        return staging_bytes(resource)

    def staging_copy(self, pairs: Sequence[tuple[Resource, Resource]]) -> StagingCopy:
        return GLStagingCopy(self.driver, self.shaders, self._spare, pairs)

    @cached_property
    def _spare(self) -> GLBuffer:
        return self.create_buffer(1, zeroed=False)

    def exporter(self) -> Exporter:
        return GLExporter(self.driver, self.adapter)

    def fence(self) -> GLFence:
        return GLFence(self.driver)

    def finish(self) -> None:
        self.driver.finish()

    def close(self) -> None:
        self.when_current(self._delete_objects)

    def _delete_objects(self) -> None:
        # Deletions that were postponed need the marker, which goes last.
        self._run_postponed()
        if "_spare" in vars(self):
            self._spare.close()
        self.shaders.delete()
        self.gl.glDeleteShader(self._marker.name)


def _guard(resource: Resource, lent: bool) -> list[Step] | None:
    """Steps that stop a list unless the resource's check would pass, if steps can tell."""
    if isinstance(resource, Region):
        return _guard(resource.whole, lent)
    if isinstance(resource, Stack):
        guards = [_guard(member, lent) for member in resource.members]
        return None if None in guards else [step for guard in guards for step in guard or ()]
    if isinstance(resource, GLBuffer):
        return resource.guard(lent=lent)
    if isinstance(resource, GLImage) and not any(watched.binds for watched in resource.watched):
        return [step for watched in resource.watched for step in watched.guard()]
    return None

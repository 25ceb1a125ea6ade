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
from gfxbridge._core.resource import Resource
from gfxbridge._ffi import TEXT, Functions
from gfxbridge._ffi.call_list import CallList, Expect, Step, joined
from gfxbridge._graphics.gl import amd
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.features import identify
from gfxbridge._graphics.gl.calls.functions import SIGNATURES
from gfxbridge._graphics.gl.calls.queries import ask, expecting
from gfxbridge._graphics.gl.copy.shaders import Shaders
from gfxbridge._graphics.gl.handoff.checks import unchanged
from gfxbridge._graphics.gl.handoff.external import GLExporter
from gfxbridge._graphics.gl.handoff.plan import staging_bytes
from gfxbridge._graphics.gl.handoff.staging import GLStagingCopy
from gfxbridge._graphics.gl.resources.buffers import GLBuffer, create_buffer
from gfxbridge._graphics.gl.resources.frames import create_frames
from gfxbridge._graphics.gl.resources.images import ScratchTextures
from gfxbridge._graphics.gl.resources.opening import open_handle
from gfxbridge._graphics.gl.resources.own_textures import OwnTexture
from gfxbridge._graphics.gl.state.driver import Driver, GLFence
from gfxbridge._graphics.gl.state.scope import Scope
from gfxbridge._graphics.gl.window_system import SHARE_GROUPS, context_set_aside, current_binding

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
        length = [("glGetShaderiv", self.name, GL.SHADER_SOURCE_LENGTH)]
        self.guard: list[Step] = [
            Expect(gl.prepare("glIsShader", self.name), 1),
            *expecting(gl, length, ask(gl, length)),
        ]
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
        self._display = binding.display()
        properties = (CL.GL_CONTEXT_KHR, self.handle), (binding.display_property, self._display)
        self.native = NativeContext("gl", properties, binding.current)
        self._current = binding.current
        try:
            with self.scope("connecting"):
                self.adapter = amd.with_luid(identify(gl, self.features, binding.pci_address()), binding)
                self._marker = _Marker(gl, self.scope)
        except BaseException:
            self.scope.recover()
            raise
        # A display list would keep our calls for later, and make them again each time that it is called.
        compiling = [("glGetIntegerv", GL.LIST_INDEX)] * self.features.compatibility
        self._usable = [*self._marker.guard, *expecting(gl, compiling, [])]
        self._is_unusable = CallList(self._usable).run
        self._submit = joined([Expect(partial(self._current), self.handle), gl.prepare("glFlush")])
        self.shaders = Shaders(driver)
        self.scratch = ScratchTextures(driver, self.shaders)
        self._run_postponed()

    def _is_eligible(self) -> bool:
        current = self._current()
        return current == self.handle or (self.driver.whole_share_group and bool(current))

    def is_current(self) -> bool:
        return self._is_eligible() and self._marker.is_visible()

    def is_gone(self) -> bool:
        return self._current() == self.handle and not self._marker.is_visible() and not self._is_inside_begin()

    def _is_inside_begin(self) -> bool:
        """Between glBegin and glEnd, GL answers nothing. A lost context still tells its error."""
        return self.features.compatibility and not self.gl.glGetString(GL.VERSION) and not self.gl.glGetError()

    def require_current(self) -> None:
        if not self._is_eligible() or self._is_unusable():
            raise ContextError(self._why_not_usable())
        if self.handle in _postponed:
            self._run_postponed()

    def _why_not_usable(self) -> str:
        current = self._current()
        if self.is_current():
            return "GL is compiling a display list, which would swallow the copy. Call glEndList first."
        if self.is_gone():
            return "The bridge's GL context was destroyed or lost. Call connect() again in the new one."
        if current == self.handle:
            return "GL allows no copy between glBegin and glEnd. Call glEnd first."
        found = "Another GL context is" if current else "No GL context is"
        return (
            f"{found} current on this thread, not the bridge's. Make the context that connect() saw "
            "current here, or make this call on its thread."
        )

    def recover(self) -> None:
        if self._is_eligible():
            self.scope.recover()

    def reach_at_exit(self, action: Callable[[], None]) -> None:
        if self.is_current():
            action()
        elif self.binding.display_property == CL.EGL_DISPLAY_KHR:  # GLX's display may have been freed by now.
            # Another thread may have the context for good, but any that shares its objects can delete them.
            group = SHARE_GROUPS[CL.EGL_DISPLAY_KHR](self._display, self.handle)
            with context_set_aside():
                group.join(self.features)
                self.driver.whole_share_group = True
                try:
                    action()
                finally:
                    group.leave()

    def when_current(self, action: Callable[[], None]) -> None:
        if self.is_current():
            action()
        elif not self.is_gone():
            _postponed.setdefault(self.handle, deque()).append((self, action))

    def _run_postponed(self) -> None:
        # An interrupt loses at most the action that it cuts short. Running one twice could delete a reused name.
        waiting = _postponed.get(self.handle, deque())
        for _ in range(len(waiting)):
            if waiting:  # An action may have run the rest.
                owner, action = waiting.popleft()
                owner.when_current(action)
        if not waiting:
            _postponed.pop(self.handle, None)

    def open(self, handle: object, *, image: bool = False) -> Resource:
        with self.scope("inspecting an object"):
            return open_handle(self.binding, self.shaders, self.scratch, handle, image)

    def quick_check(self, resources: Sequence[Resource], *, lent: bool) -> Callable[[], bool] | None:
        if (guard := unchanged(resources, lent)) is None:
            return None
        is_stopped = joined([Expect(partial(self._current), self.handle), *self._usable, *guard])
        return lambda: not (is_stopped() or self.handle in _postponed)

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
        return GLStagingCopy(self.shaders, self._spare, pairs)

    @cached_property
    def _spare(self) -> GLBuffer:
        return self.create_buffer(1, zeroed=False)

    def exporter(self) -> Exporter:
        return GLExporter(self.driver, self.adapter)

    def submit(self) -> None:
        self._submit()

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
        self.scope.obstacles.delete()
        self.gl.glDeleteShader(self._marker.name)

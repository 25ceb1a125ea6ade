"""GL's half of the external route: importing memory and semaphores, and moving resources in and out."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from gfxbridge._core.errors import RouteError
from gfxbridge._core.graphics import Crossing, GraphicsImporter, Resource
from gfxbridge._core.records import Exported
from gfxbridge._core.stack import Stack
from gfxbridge._ffi import U32, Call
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.buffers import GLBuffer
from gfxbridge._graphics.gl.features import uuids
from gfxbridge._graphics.gl.images import GLImage
from gfxbridge._graphics.gl.moves import Moves
from gfxbridge._graphics.gl.scope import delete, generate

if TYPE_CHECKING:
    from gfxbridge._graphics.gl.context import GLContext


class _Crossing(Crossing):
    def __init__(self, context: "GLContext", pairs: Sequence[tuple[Resource, GLBuffer]]) -> None:
        self._context = context
        self._pairs = pairs
        self._buffers = (U32 * len(pairs))(*(buffer.name for _, buffer in pairs))
        self._outward = Moves(context, pairs, outward=True)
        self._inward: dict[tuple[bool, ...], Moves] = {}
        self._semaphore_calls: dict[tuple[str, int], Call] = {}
        self._flush = context.gl.prepare("glFlush")

    def _semaphore(self, call: str, semaphore: int) -> None:
        if (call, semaphore) not in self._semaphore_calls:
            barriers = (len(self._buffers), self._buffers, 0, None, None)
            self._semaphore_calls[call, semaphore] = self._context.gl.prepare(call, semaphore, *barriers)
        self._semaphore_calls[call, semaphore]()

    def give(self, load: bool, semaphore: int | None) -> None:
        context = self._context
        with context.scope("handing resources to compute") as scope:
            context.barrier()
            if load:
                self._outward.run()
            if semaphore is None:
                context.finish()
                return
            # A signal that nothing waits for would put the semaphore out of step for good.
            scope.raise_errors()
            self._semaphore("glSignalSemaphoreEXT", semaphore)
            self._flush()

    def take(self, store: Sequence[bool], semaphore: int | None) -> None:
        key = tuple(store)
        with self._context.scope("taking resources back from compute"):
            if semaphore is not None:
                self._semaphore("glWaitSemaphoreEXT", semaphore)
            if key not in self._inward:
                wanted = [pair for pair, keep in zip(self._pairs, store, strict=True) if keep]
                self._inward[key] = Moves(self._context, wanted, outward=False)
            self._inward[key].run()


class Importer(GraphicsImporter):
    def __init__(self, context: "GLContext") -> None:
        self._context = context
        extensions = context.features.extensions
        identifiers = uuids(context.gl, context.features)
        if "GL_EXT_memory_object_fd" not in extensions or identifiers is None:
            raise RouteError(f"{context.adapter.name} lacks GL_EXT_memory_object_fd")
        self.device_uuid, self.driver_uuid = identifiers
        self.has_semaphores = "GL_EXT_semaphore_fd" in extensions

    def require_movable(self, resource: Resource) -> None:
        for member in resource.members if isinstance(resource, Stack) else [resource]:
            if isinstance(member, GLImage) and not member.stays_on_device:
                raise RouteError(f"OpenGL ES cannot move {member.description.pixels.name} on the device")

    def _import(
        self, create: Callable[..., None], destroy: Callable[..., None], source: Exported, load: Callable[[int], None]
    ) -> int:
        name = 0
        try:
            with source.importing(), self._context.scope("importing from Vulkan"):
                name = generate(create)
                load(name)
        except BaseException:
            delete(destroy, name)
            raise
        return name

    def import_buffer(self, memory: Exported, nbytes: int) -> Resource:
        gl = self._context.gl

        def load(name: int) -> None:
            if memory.dedicated:
                gl.glMemoryObjectParameterivEXT(name, GL.DEDICATED_MEMORY_OBJECT_EXT, ctypes.byref(U32(1)))
            gl.glImportMemoryFdEXT(name, memory.size, GL.HANDLE_TYPE_OPAQUE_FD_EXT, memory.fd)

        name = self._import(gl.glCreateMemoryObjectsEXT, gl.glDeleteMemoryObjectsEXT, memory, load)
        forget = partial(delete, gl.glDeleteMemoryObjectsEXT, name)
        try:
            buffer = GLBuffer.create(self._context, nbytes, lambda at: gl.glBufferStorageMemEXT(at, nbytes, name, 0))
        except BaseException:
            forget()
            raise
        buffer.on_close.append(forget)
        return buffer

    def import_semaphore(self, semaphore: Exported) -> int:
        gl = self._context.gl

        def load(name: int) -> None:
            gl.glImportSemaphoreFdEXT(name, GL.HANDLE_TYPE_OPAQUE_FD_EXT, semaphore.fd)

        return self._import(gl.glGenSemaphoresEXT, gl.glDeleteSemaphoresEXT, semaphore, load)

    def delete_semaphore(self, semaphore: int) -> None:
        self._context.when_current(partial(delete, self._context.gl.glDeleteSemaphoresEXT, semaphore))

    def crossing(self, pairs: Sequence[tuple[Resource, Resource]]) -> Crossing:
        buffers = [(resource, buffer) for resource, buffer in pairs if isinstance(buffer, GLBuffer)]
        assert len(buffers) == len(pairs)
        with self._context.scope("preparing a hand-off"):
            return _Crossing(self._context, buffers)

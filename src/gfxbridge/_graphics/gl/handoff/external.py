"""GL's half of the external route. GL exports nothing itself, so it imports what Vulkan allocates."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from gfxbridge._core.errors import RouteError
from gfxbridge._core.graphics import Export, Exporter, GraphicsSemaphore
from gfxbridge._core.identity import Adapter
from gfxbridge._core.records import Exported
from gfxbridge._core.resource import Resource
from gfxbridge._ffi import U32
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.errors import delete, generate
from gfxbridge._graphics.gl.calls.features import uuids
from gfxbridge._graphics.gl.resources.buffers import GLBuffer
from gfxbridge._graphics.gl.state.driver import Driver
from gfxbridge._graphics.vulkan import exporter as vulkan


class GLSemaphore(GraphicsSemaphore):
    def __init__(self, driver: Driver, name: int) -> None:
        self._driver = driver
        self.name = name

    def close(self) -> None:
        self._driver.when_current(partial(delete, self._driver.gl.glDeleteSemaphoresEXT, self.name))


class GLExporter(Exporter):
    # NVIDIA's EGL crashes at exit if imported objects are left while another thread has a context current.
    must_close_before_exit = True

    def __init__(self, driver: Driver, adapter: Adapter) -> None:
        self._driver = driver
        extensions = driver.features.extensions
        identifiers = uuids(driver.gl, driver.features)
        if "GL_EXT_memory_object_fd" not in extensions or identifiers is None:
            raise RouteError(f"{adapter.name} lacks GL_EXT_memory_object_fd")
        self.driver_uuid = identifiers[1]
        self._vulkan = vulkan.exporter(*identifiers)
        self.has_semaphores = "GL_EXT_semaphore_fd" in extensions and self._vulkan.has_semaphores

    @contextmanager
    def buffer(self, nbytes: int) -> Iterator[tuple[Resource, Export]]:
        with ExitStack() as undo:
            with self._vulkan.memory(nbytes) as export:
                buffer = self._import_buffer(export(), nbytes)
                undo.callback(buffer.close)
                yield buffer, export
            undo.pop_all()

    @contextmanager
    def semaphore(self) -> Iterator[tuple[GraphicsSemaphore, Export]]:
        with ExitStack() as undo:
            with self._vulkan.semaphore() as export:
                semaphore = self._import_semaphore(export())
                undo.callback(semaphore.close)
                yield semaphore, export
            undo.pop_all()

    def _import(
        self, create: Callable[..., None], destroy: Callable[..., None], source: Exported, load: Callable[[int], None]
    ) -> int:
        name = 0
        try:
            with source.importing(), self._driver.scope("importing from Vulkan"):
                name = generate(create)
                load(name)
        except BaseException:
            delete(destroy, name)
            raise
        return name

    def _import_buffer(self, memory: Exported, nbytes: int) -> Resource:
        gl = self._driver.gl

        def load(name: int) -> None:
            if memory.dedicated:
                gl.glMemoryObjectParameterivEXT(name, GL.DEDICATED_MEMORY_OBJECT_EXT, ctypes.byref(U32(1)))
            gl.glImportMemoryFdEXT(name, memory.size, GL.HANDLE_TYPE_OPAQUE_FD_EXT, memory.fd)

        name = self._import(gl.glCreateMemoryObjectsEXT, gl.glDeleteMemoryObjectsEXT, memory, load)
        forget = partial(delete, gl.glDeleteMemoryObjectsEXT, name)
        try:
            buffer = GLBuffer.create(self._driver, nbytes, lambda at: gl.glBufferStorageMemEXT(at, nbytes, name, 0))
        except BaseException:
            forget()
            raise
        buffer.on_close.append(forget)
        buffer.is_imported = True
        return buffer

    def _import_semaphore(self, semaphore: Exported) -> GLSemaphore:
        gl = self._driver.gl

        def load(name: int) -> None:
            gl.glImportSemaphoreFdEXT(name, GL.HANDLE_TYPE_OPAQUE_FD_EXT, semaphore.fd)

        return GLSemaphore(self._driver, self._import(gl.glGenSemaphoresEXT, gl.glDeleteSemaphoresEXT, semaphore, load))

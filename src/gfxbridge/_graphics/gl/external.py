"""GL's half of the external route: importing memory and semaphores."""

import ctypes
from collections.abc import Callable
from functools import partial

from gfxbridge._core.errors import RouteError
from gfxbridge._core.graphics import GraphicsImporter, Resource
from gfxbridge._core.identity import Adapter
from gfxbridge._core.records import Exported
from gfxbridge._ffi import U32
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.buffers import GLBuffer, create_buffer
from gfxbridge._graphics.gl.crossing import GLMover
from gfxbridge._graphics.gl.driver import Driver
from gfxbridge._graphics.gl.features import uuids
from gfxbridge._graphics.gl.scope import delete, generate
from gfxbridge._graphics.gl.shaders import Shaders


class Importer(GLMover, GraphicsImporter):
    def __init__(self, driver: Driver, shaders: Shaders, adapter: Adapter) -> None:
        super().__init__(driver, shaders)
        extensions = driver.features.extensions
        identifiers = uuids(driver.gl, driver.features)
        if "GL_EXT_memory_object_fd" not in extensions or identifiers is None:
            raise RouteError(f"{adapter.name} lacks GL_EXT_memory_object_fd")
        self.device_uuid, self.driver_uuid = identifiers
        self.has_semaphores = "GL_EXT_semaphore_fd" in extensions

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

    def import_buffer(self, memory: Exported, nbytes: int) -> Resource:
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
        try:
            buffer.spare = create_buffer(self._driver, 1, zeroed=False)
        except BaseException:
            buffer.close()
            raise
        buffer.on_close.append(buffer.spare.close)
        return buffer

    def import_semaphore(self, semaphore: Exported) -> int:
        gl = self._driver.gl

        def load(name: int) -> None:
            gl.glImportSemaphoreFdEXT(name, GL.HANDLE_TYPE_OPAQUE_FD_EXT, semaphore.fd)

        return self._import(gl.glGenSemaphoresEXT, gl.glDeleteSemaphoresEXT, semaphore, load)

    def delete_semaphore(self, semaphore: int) -> None:
        self._driver.when_current(partial(delete, self._driver.gl.glDeleteSemaphoresEXT, semaphore))

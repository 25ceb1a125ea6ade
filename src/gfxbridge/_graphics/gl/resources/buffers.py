"""GL buffers, and the buffer textures that are views of them."""

import ctypes
from collections.abc import Callable, Hashable
from functools import partial

from gfxbridge._core.errors import DriverError, OwnershipError, ResourceError, RouteError
from gfxbridge._core.keeping import Owner
from gfxbridge._core.records import Access, Band, Box, Description, Kind, NativeName
from gfxbridge._core.resource import Resource
from gfxbridge._ffi import Call
from gfxbridge._ffi.call_list import CallList, Expect, Step
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.errors import delete, generate
from gfxbridge._graphics.gl.calls.queries import NAME, ask, expecting
from gfxbridge._graphics.gl.objects.allocation import copy_to_host, map_range, temporary_buffer
from gfxbridge._graphics.gl.objects.storage import Watched, ask_about, guard_of, missing
from gfxbridge._graphics.gl.resources import pins
from gfxbridge._graphics.gl.state.driver import Driver

_READ, _WRITE = GL.COPY_READ_BUFFER, GL.COPY_WRITE_BUFFER
_MUTABLE_FLAGS = GL.MAP_READ_BIT | GL.MAP_WRITE_BIT | GL.DYNAMIC_STORAGE_BIT
_ZEROS_BYTES = 256 << 10


class GLBuffer(Resource):
    """The bytes of buffer `name` from `offset` on."""

    is_linear = True

    def __init__(self, driver: Driver, name: int) -> None:
        self._driver = driver
        self.name = name
        self.offset = 0
        self._label = label = f"GL buffer {name}"
        gl = driver.gl
        if not gl.glIsBuffer(name):
            raise missing(label)
        self._direct = driver.features.direct_state_access
        self._exists = gl.prepare("glIsBuffer", name)
        self._mapped_by_us = self._is_for_mapping = False
        self._size_and_mapping = self._asking(GL.BUFFER_SIZE, GL.BUFFER_ACCESS_FLAGS)
        self._size = self._size_and_mapping()[0]
        if not self._size:
            raise ResourceError(f"{label} is empty. Give it storage, with glBufferData, before sharing it.")
        self.description = Description(label, Kind.BUFFER, self._size)
        self.is_persistent = bool(self._storage_flags() & GL.MAP_PERSISTENT_BIT)
        # Registering a buffer with CUDA moves its storage, which cuts a persistent mapping loose.
        self.native = None if self.is_persistent else NativeName(name)
        self.watched: Watched | None = None
        self.is_imported = False
        self._keeper = 0
        self.on_close: list[Callable[[], None]] = []
        self.check()

    @classmethod
    def create(cls, driver: Driver, nbytes: int, allocate: Callable[[int], None], *, zeroed: bool = True) -> "GLBuffer":
        """A buffer whose storage `allocate` makes at the target that it is given."""
        gl, name = driver.gl, 0
        try:
            with driver.scope(f"allocating a buffer of {nbytes} bytes") as scope:
                name = generate(gl.glGenBuffers)
                scope.bind_buffer(_WRITE, name)
                allocate(_WRITE)
                scope.raise_errors()
                buffer = cls(driver, name)
                if zeroed:
                    buffer._clear()
        except BaseException:
            delete(gl.glDeleteBuffers, name)
            raise
        buffer.on_close.append(lambda: delete(gl.glDeleteBuffers, name))
        return buffer

    def _clear(self) -> None:
        """For glClearBufferData, NVIDIA's driver takes twice the buffer's size in host memory, and keeps it."""
        zeros = ctypes.create_string_buffer(min(self._size, _ZEROS_BYTES))
        with temporary_buffer(self._driver, _READ, len(zeros), ctypes.addressof(zeros)):
            for band in self.bands(_ZEROS_BYTES):
                self._driver.gl.glCopyBufferSubData(_READ, _WRITE, 0, band.offset, band.nbytes)

    @property
    def identity(self) -> Hashable:
        return GL.COPY_READ_BUFFER, self.name, self.offset

    def place_of(self, box: Box) -> tuple[Hashable, Box]:
        band = self._band_of(box)
        return (GL.COPY_READ_BUFFER, self.name), Box(self.offset + band.offset, 0, 0, band.nbytes)

    def _asking(self, *parameters: int) -> Callable[[], list[int]]:
        driver, name = self._driver, self.name
        query = ("glGetNamedBufferParameteri64v", NAME) if self._direct else ("glGetBufferParameteri64v", _READ)
        questions = driver.questions(tuple((*query, parameter) for parameter in parameters))
        if self._direct:
            return partial(questions.ask, name)
        return partial(ask_about, driver, questions, name, partial(driver.scope.bind_buffer, _READ, name))

    def _mapped_with(self) -> int:
        """The flags of the buffer's mapping, or 0."""
        return self._size_and_mapping()[1]

    def _storage_flags(self) -> int:
        if not self._driver.features.buffer_storage:
            return _MUTABLE_FLAGS
        immutable, flags = self._asking(GL.BUFFER_IMMUTABLE_STORAGE, GL.BUFFER_STORAGE_FLAGS)()
        return flags if immutable else _MUTABLE_FLAGS

    def guard(self, *, lent: bool) -> list[Step] | None:
        """Steps that stop a list unless `check` or `check_lent` would pass, if steps can tell."""
        if not self._direct or (lent and self._is_for_mapping):
            return None
        asked = [GL.BUFFER_SIZE] if lent else [GL.BUFFER_SIZE, GL.BUFFER_ACCESS_FLAGS]
        queries = [("glGetNamedBufferParameteri64v", self.name, each) for each in asked]
        watched = guard_of([self.watched] if self.watched else [])
        return [*watched, Expect(self._exists, 1), *expecting(self._driver.gl, queries, [self._size])]

    def check_lent(self) -> None:
        self._check_size()

    def _check_size(self) -> int:
        """Returns the flags with which the buffer is mapped."""
        if self.watched:
            self.watched.check()
        if not self._exists():
            raise ResourceError(f"{self._label} was deleted after it was shared. Close it here first.")
        size, access = self._size_and_mapping()
        if size != self._size:
            raise ResourceError(
                f"{self._label} was resized from {self._size} to {size} bytes after it was shared. Share it again."
            )
        return access

    def storage_watch(self) -> Callable[[], object] | None:
        if "GL_NV_shader_buffer_load" not in self._driver.features.extensions:
            return None
        gl, address = self._driver.gl, [("glGetNamedBufferParameterui64vNV", self.name, GL.BUFFER_GPU_ADDRESS_NV)]
        return CallList(expecting(gl, address, ask(gl, address))).run

    def check(self) -> None:
        access = self._check_size()
        if self._mapped_by_us:
            if not access:
                raise ResourceError(
                    f"{self._label} was given new storage while compute had it. "
                    "Leave a buffer alone inside its `with` block."
                )
        elif access and not access & GL.MAP_PERSISTENT_BIT:
            raise ResourceError(f"{self._label} is mapped by the program. Call glUnmapBuffer first.")

    def read(self, address: int, band: Band) -> None:
        driver, start = self._driver, self.offset + band.offset
        with driver.scope(f"reading {self._label}") as scope:
            scope.bind_buffer(_READ, self.name)
            if not driver.features.es:
                driver.gl.glGetBufferSubData(_READ, start, band.nbytes, address)
            elif self._can_map(GL.MAP_READ_BIT):
                copy_to_host(driver, _READ, start, band.nbytes, address)
            else:
                with temporary_buffer(driver, _WRITE, band.nbytes):
                    driver.gl.glCopyBufferSubData(_READ, _WRITE, start, 0, band.nbytes)
                    copy_to_host(driver, _WRITE, 0, band.nbytes, address)

    def write(self, address: int, band: Band) -> None:
        driver, start = self._driver, self.offset + band.offset
        with driver.scope(f"writing {self._label}") as scope:
            if not band.offset:
                driver.finish()  # NVIDIA's glBufferSubData can overtake earlier writes by the GPU.
            scope.bind_buffer(_WRITE, self.name)
            if self._storage_flags() & GL.DYNAMIC_STORAGE_BIT:
                driver.gl.glBufferSubData(_WRITE, start, band.nbytes, address)
            else:
                with temporary_buffer(driver, _READ, band.nbytes, address):
                    driver.gl.glCopyBufferSubData(_READ, _WRITE, 0, start, band.nbytes)

    def read_box(self, address: int, box: Box) -> None:
        self.read(address, self._band_of(box))

    def write_box(self, address: int, box: Box) -> None:
        if box.x:
            self._driver.finish()  # `write` waits only before the first band.
        self.write(address, self._band_of(box))

    def _band_of(self, box: Box) -> Band:
        unit = self.description.row_bytes // self.description.width
        return Band(box.x * unit, box.width * unit)

    def copying_to(self, target: "GLBuffer", start: int, target_start: int, nbytes: int) -> Call:
        """The call that copies a run of bytes. It needs a scope."""
        gl, scope, span = (
            self._driver.gl,
            self._driver.scope,
            (self.offset + start, target.offset + target_start, nbytes),
        )
        if self._direct and not self._driver.whole_share_group:
            return gl.prepare("glCopyNamedBufferSubData", self.name, target.name, *span)

        def bind_and_copy() -> None:
            scope.bind_buffer(_READ, self.name)
            scope.bind_buffer(_WRITE, target.name)
            gl.glCopyBufferSubData(_READ, _WRITE, *span)

        return bind_and_copy

    def steps_after_foreign_use(self, spare: "GLBuffer", *, written: bool) -> list[Step]:
        """The steps that tell GL that another API has used this buffer.

        NVIDIA's glBufferSubData overtakes that API's work unless GL has some of its own pending on the buffer, so
        one byte is copied out. It also serves the CPU's reads of an imported buffer from a copy in host memory until
        GL itself writes to it, whatever barrier or semaphore came between, so there the byte is copied back.
        """
        out = self.copying_to(spare, 0, 0, 1)
        if not written:
            # The host may have deleted a buffer that is not stored, and binding its name could make a new one.
            return [CallList([Expect(self._exists, 1), out]).run]
        # If the copy out failed, the copy back would overwrite the byte with a stale one.
        return [out, self._driver.scope.no_error, spare.copying_to(self, 0, 0, 1)] if self.is_imported else [out]

    def _can_map(self, flags: int) -> bool:
        return self._storage_flags() & flags == flags and not self._mapped_with()

    def require_mappable(self, access: Access) -> None:
        if not self._can_map(_map_flags(access)):
            raise RouteError("the buffer's storage flags forbid mapping it, or the program has it mapped")
        driver, self._is_for_mapping = self._driver, True
        if driver.features.buffer_textures and not self._keeper:
            # A deleted buffer lives on while a texture holds it, so a running kernel keeps its memory.
            with driver.scope(f"sharing {self._label}") as scope:
                keeper = self._keeper = generate(driver.gl.glGenTextures)
                self.on_close.append(lambda: delete(driver.gl.glDeleteTextures, self._keeper))
                scope.bind_texture(GL.TEXTURE_BUFFER, keeper)
                driver.gl.glTexBuffer(GL.TEXTURE_BUFFER, GL.R8, self.name)

    @property
    def can_pin(self) -> bool:
        return pins.can_pin(self._driver.features)

    def pin(self) -> object:
        if self._exists():
            return pins.pin(self._driver.features, self.name)
        # The host has deleted the buffer, so only our texture holds its storage. Binding the name could make a new one.
        keeper, self._keeper = self._keeper, 0
        return Owner(self._driver.when_current, partial(delete, self._driver.gl.glDeleteTextures, keeper))

    def map(self, access: Access) -> int:
        mapped_with = self._mapped_with()
        if mapped_with & GL.MAP_PERSISTENT_BIT:
            raise ResourceError(
                f'{self._label} is mapped by the program. Unmap it, or share it without require="none".'
            )
        if mapped_with:
            raise OwnershipError(f"{self._label} is already acquired through another share(). Use one of the two.")
        try:
            with self._driver.scope(f"mapping {self._label}") as scope:
                scope.bind_buffer(_READ, self.name)
                address = map_range(self._driver, _READ, self.offset, self.description.nbytes, _map_flags(access))
        except KeyboardInterrupt:
            self._unmap()
            raise
        self._mapped_by_us = True
        return address

    def unmap(self) -> None:
        try:
            self._unmap()
        except KeyboardInterrupt:
            # A buffer that stays mapped is of no use to the host.
            self._unmap()
            raise

    def _unmap(self) -> None:
        self._mapped_by_us = False
        if self._exists() and self._mapped_with():
            with self._driver.scope(f"unmapping {self._label}") as scope:
                scope.bind_buffer(_READ, self.name)
                if not self._driver.gl.glUnmapBuffer(_READ):
                    scope.raise_errors()
                    raise DriverError(f"GL lost the contents of {self._label} while it was mapped. Refill it.")

    def close(self) -> None:
        while self.on_close:
            self._driver.when_current(self.on_close.pop(0))


def create_buffer(driver: Driver, nbytes: int, *, zeroed: bool) -> GLBuffer:
    gl = driver.gl
    buffer = GLBuffer.create(
        driver, nbytes, lambda at: gl.glBufferData(at, nbytes, None, GL.DYNAMIC_COPY), zeroed=zeroed
    )
    try:
        if zeroed:
            driver.finish()  # On NVIDIA, the zeros could land after the host's first glBufferSubData.
    except BaseException:
        buffer.close()
        raise
    return buffer


def _map_flags(access: Access) -> int:
    # Under "w", what compute leaves alone must keep its value, so the mapping has to hold it.
    return GL.MAP_READ_BIT if access == "r" else GL.MAP_READ_BIT | GL.MAP_WRITE_BIT

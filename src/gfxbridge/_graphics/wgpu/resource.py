"""What wgpu's buffers and textures have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from gfxbridge._core.errors import ResourceError
from gfxbridge._core.records import Band, Box
from gfxbridge._core.resource import Resource
from gfxbridge._graphics.wgpu.commands import Rows
from gfxbridge._graphics.wgpu.copier import Copier, Operation, round_up


class WgpuResource(Resource):
    """It moves any box to and from tight bytes in a buffer, a piece at a time."""

    owner: Any
    # What to submit before its contents are read, and before and after they are written.
    before_load: Callable[[], None] | None = None
    before_store: Callable[[], None] | None = None
    after_store: Callable[[], None] | None = None
    has_own_mipmaps = False  # `after_store` rebuilds them
    # The usage that it would need in order to be read.
    lacks: str | None = None

    def __init__(self, copier: Copier, owner: Any) -> None:
        self._copier, self._queue, self._commands = copier, copier.queue, copier.queue.commands
        self.owner = owner

    @property
    def whole(self) -> Box:
        own = self.description
        return Box(0, 0, 0, own.width, own.height, own.depth)

    def bytes_in(self, box: Box) -> int:
        own = self.description
        return own.row_bytes // own.width * box.width * box.height * box.depth

    def load(self, box: Box, buffer: Any, offset: int) -> Iterator[Operation]:
        """The operations that copy `box` to `offset` in a buffer of ours, and leave the rest of that alone."""
        self._require_readable()
        for piece, start in self._placed(box, offset):
            yield from self._load(piece, self._tight(piece, buffer, start))

    def store(self, box: Box, buffer: Any, offset: int) -> Iterator[Operation]:
        for piece, start in self._placed(box, offset):
            yield from self._store(piece, self._tight(piece, buffer, start))

    def read(self, address: int, band: Band) -> None:
        self._read(address, self._box_of(band), is_first=band.offset == 0)

    def read_box(self, address: int, box: Box) -> None:
        self._read(address, box, is_first=True)

    def write(self, address: int, band: Band) -> None:
        self._write(address, self._box_of(band), is_last=band.offset + band.nbytes == self.description.nbytes)

    def write_box(self, address: int, box: Box) -> None:
        self._write(address, box, is_last=True)

    def _read(self, address: int, box: Box, *, is_first: bool) -> None:
        self._require_readable()
        with self._queue.calling():
            if is_first and self.before_load:
                self.before_load()
            for piece, start in self._placed(box, address):
                self._download(piece, start)

    def _write(self, address: int, box: Box, *, is_last: bool) -> None:
        with self._queue.calling():
            if self.before_store:
                self.before_store()
            for piece, start in self._placed(box, address):
                # Even with no operations: wgpu keeps a copy of each upload until the next submission.
                self._queue.submit(self._copier.grouped(self._upload(piece, start)))
            if is_last and self.after_store:
                self.after_store()

    def _download(self, piece: Box, address: int) -> None:
        """By way of a shader. Subclasses use wgpu's own copies where they can, since those are exact everywhere."""
        nbytes = self.bytes_in(piece)
        tight, mapped = self._copier.scratch("host", nbytes), self._copier.scratch("mapped", nbytes)
        operations = [*self.load(piece, tight, 0), self._commands.copy_buffer(tight, 0, mapped, 0, round_up(nbytes))]
        self._copier.download(operations, Rows(mapped, 0, nbytes), address, nbytes)

    def _upload(self, piece: Box, address: int) -> list[Operation]:
        return list(self.store(piece, self._copier.upload(address, self.bytes_in(piece)), 0))

    def _require_readable(self) -> None:
        if self.lacks:
            raise ResourceError(
                f"{self.description.label} cannot be read, because it lacks {self.lacks} usage. Create it with that, "
                "or only overwrite it, by write() or acquire(discard=True)."
            )

    def _require_some_usage(self) -> None:
        own = self.description
        if self.lacks and own.read_only:
            raise ResourceError(
                f"{own.label} is {own.read_only}, so it cannot be written, and to be read it needs {self.lacks} usage. "
                "Create it with the usage that compute needs."
            )

    def check(self) -> None:
        if self._commands.is_destroyed(self.owner):
            self._queue.require_device()
            raise ResourceError(f"{self.description.label} was destroyed. Share a live one, and close it here first.")

    def close(self) -> None:
        """Not `destroy`: wgpu would abort if the program went on drawing from an object of ours."""
        self.owner = self.before_load = self.before_store = self.after_store = None

    def _box_of(self, band: Band) -> Box:
        if self.description.format is None:
            return Box(band.offset, 0, 0, band.nbytes)
        return Box(0, band.y, band.z, self.description.width, band.height, band.depth)

    def _tight(self, piece: Box, buffer: Any, offset: int) -> Rows:
        return Rows(buffer, offset, self.bytes_in(piece) // (piece.height * piece.depth))

    def _placed(self, box: Box, start: int) -> Iterator[tuple[Box, int]]:
        for piece in self.pieces(box):
            yield piece, start
            start += self.bytes_in(piece)

    @abstractmethod
    def pieces(self, box: Box) -> Iterator[Box]:
        """In the order of their bytes, each small enough for one dispatch."""

    @abstractmethod
    def _load(self, piece: Box, target: Rows) -> list[Operation]: ...

    @abstractmethod
    def _store(self, piece: Box, source: Rows) -> list[Operation]: ...

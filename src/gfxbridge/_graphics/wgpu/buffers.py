"""wgpu's buffers."""

from collections.abc import Hashable, Iterator
from typing import Any

from wgpu import BufferUsage

from gfxbridge._core.errors import ResourceError
from gfxbridge._core.records import Box, Description, Kind
from gfxbridge._graphics.wgpu.commands import Rows
from gfxbridge._graphics.wgpu.copier import PIECE_BYTES, Copier, Operation, host_bytes, round_up
from gfxbridge._graphics.wgpu.resource import WgpuResource

EVERY_USAGE: int = (
    BufferUsage.COPY_SRC | BufferUsage.COPY_DST | BufferUsage.STORAGE
    | BufferUsage.VERTEX | BufferUsage.INDEX | BufferUsage.UNIFORM | BufferUsage.INDIRECT
)  # fmt: skip


class WgpuBuffer(WgpuResource):
    """A buffer of ours may have `nbytes` that end inside its last word."""

    def __init__(self, copier: Copier, buffer: Any, nbytes: int | None = None) -> None:
        super().__init__(copier, buffer)
        self._is_storage = bool(buffer.usage & BufferUsage.STORAGE)
        self._copies_out = bool(buffer.usage & BufferUsage.COPY_SRC)
        self._copies_in = bool(buffer.usage & BufferUsage.COPY_DST)
        self.lacks = None if self._is_storage or self._copies_out else "COPY_SRC or STORAGE"
        read_only = None if self._is_storage or self._copies_in else "without COPY_DST or STORAGE usage"
        size = nbytes or buffer.size
        label = f"wgpu buffer {buffer.label!r}" if buffer.label and not nbytes else f"the wgpu buffer of {size} bytes"
        self.description = Description(label, Kind.BUFFER, size, read_only=read_only)
        self.check()
        if not buffer.size or buffer.size % 4:
            raise ResourceError(
                f"{label} is empty or ends inside a word. Make its size a multiple of 4, as wgpu's copies need."
            )
        self._require_some_usage()

    @classmethod
    def create(cls, copier: Copier, nbytes: int) -> "WgpuBuffer":
        return cls(copier, copier.queue.create_buffer(round_up(nbytes), EVERY_USAGE), nbytes)

    @property
    def identity(self) -> Hashable:
        return (self.owner,)

    def check(self) -> None:
        super().check()
        if self.owner.map_state != "unmapped":
            raise ResourceError(f"{self.description.label} is mapped. Call its unmap() first.")

    def pieces(self, box: Box) -> Iterator[Box]:
        end, step = box.x + box.width, PIECE_BYTES - 4
        return (Box(start, 0, 0, min(step, end - start)) for start in range(box.x, end, step))

    def _load(self, piece: Box, target: Rows) -> list[Operation]:
        if self._is_storage:
            return [self._copier.copy_rows(Rows(self.owner, piece.x, piece.width), target, piece.width)]
        if not (piece.x | piece.width | target.offset) % 4:
            return [self._commands.copy_buffer(self.owner, piece.x, target.buffer, target.offset, piece.width)]
        copy, words = self._copy_words_around(piece, "rows")
        return [copy, self._copier.copy_rows(words, target, piece.width)]

    def _store(self, piece: Box, source: Rows) -> list[Operation]:
        if self._is_storage:
            return [self._copier.copy_rows(source, Rows(self.owner, piece.x, piece.width), piece.width)]
        if not (piece.x | piece.width | source.offset) % 4:
            return [self._commands.copy_buffer(source.buffer, source.offset, self.owner, piece.x, piece.width)]
        if not self._copies_out:
            raise ResourceError(
                f"A part of {self.description.label} starts or ends inside a 4-byte word, whose other bytes can be "
                "kept only with COPY_SRC or STORAGE usage. Create it with that, or write whole words."
            )
        copy, words = self._copy_words_around(piece, "rows")
        start, nbytes = _words_around(piece)
        back = self._commands.copy_buffer(words.buffer, 0, self.owner, start, nbytes)
        return [copy, self._copier.copy_rows(source, words, piece.width), back]

    def _copy_words_around(self, piece: Box, purpose: str) -> tuple[Operation, Rows]:
        """A copy into a scratch buffer, and where `piece` then lies."""
        start, nbytes = _words_around(piece)
        scratch = self._copier.scratch(purpose, nbytes)
        return self._commands.copy_buffer(self.owner, start, scratch, 0, nbytes), Rows(
            scratch, piece.x - start, piece.width
        )

    def _download(self, piece: Box, address: int) -> None:
        if self._copies_out:
            copy, mapped = self._copy_words_around(piece, "mapped")
            self._copier.download([copy], mapped, address, piece.width)
        else:
            super()._download(piece, address)

    def _upload(self, piece: Box, address: int) -> list[Operation]:
        if not self._copies_in or (piece.x | piece.width) % 4:
            return super()._upload(piece, address)
        self._queue.device.queue.write_buffer(self.owner, piece.x, host_bytes(address, piece.width))
        return []


def _words_around(piece: Box) -> tuple[int, int]:
    start = piece.x - piece.x % 4
    return start, round_up(piece.x + piece.width) - start

"""Decoding a bridge's results where they lie, into arrays of the same kind."""

from typing import Any

from numpy.typing import NDArray

from gfxbridge._api.bridge import Bridge
from gfxbridge._api.host_transfer import HostTransfers
from gfxbridge._compute.arrays import Operand
from gfxbridge._compute.decoder import Decoder
from gfxbridge._core.compute import Queue
from gfxbridge._core.conversion import packed


class Decoding:
    """One decoder on one bridge, which closes it."""

    def __init__(self, bridge: Bridge, decoder: Decoder) -> None:
        self._arrays, self._decoder = bridge._arrays, decoder
        self._host = HostTransfers(self._arrays)
        self._uploaded: tuple[object, Operand] | None = None
        bridge._engine.on_close.append(self._host.close)

    def __call__(self, pictures: Any, tables: NDArray[Any]) -> Any:
        """`pictures` is a read's result, (N, H, W, C) with four bytes a pixel. `tables` is packed and has N rows."""
        arrays, decoder = self._arrays, self._decoder
        geometry = packed(decoder.element, (*pictures.shape[:3], *decoder.channels))
        queue = arrays.begin(None)
        try:
            result, results = arrays.empty(geometry, None, queue)
            if len(tables):
                pixels = arrays.adopt(pictures, queue, writable=False)
                assert pixels
                arrays.decode(decoder, results, pixels, self._on_device(tables, queue), queue)
                arrays.used(pixels, queue)
            arrays.used(results, queue)
        finally:
            arrays.end(queue)
        return result

    def _on_device(self, tables: NDArray[Any], queue: Queue) -> Operand:
        """An upload waits for the device, and the tables seldom change."""
        contents = tables.shape, tables.tobytes()
        if not self._uploaded or self._uploaded[0] != contents:
            self._uploaded = None
            (operand,) = self._host.upload([(tables, packed(self._decoder.element, tables.shape))], queue)
            self._uploaded = contents, operand
        return self._uploaded[1]

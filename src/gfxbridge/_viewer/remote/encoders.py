"""From a picture's pixels to the bytes that a browser decodes."""

import io
import logging
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gfxbridge._api.bridge import Bridge
from gfxbridge._api.shared import Shared
from gfxbridge._core.errors import InteropError
from gfxbridge._viewer.extras import require

QUALITY = 85
_log = logging.getLogger("gfxbridge")


class JpegEncoder(Protocol):
    name: str
    is_on_device: bool  # If so, `capture` waits for nothing, and another thread may call it during `encode`.

    def capture(self, pixels: Shared) -> None:
        """Start to take a copy. This alone needs the GL context."""

    def wait(self) -> None:
        """Until the copy is made. It is then the one that `encode` takes."""

    def encode(self) -> bytes | bytearray: ...

    def close(self) -> None: ...


class TurboJpeg:
    name, is_on_device = "libjpeg-turbo", False

    def __init__(self, bridge: Bridge) -> None:
        self._encode = require("simplejpeg", "Encoding").encode_jpeg
        # A device drops the alpha for nothing, and NumPy slowly.
        self._channels = "RGBA" if bridge.compute == "cpu" else "RGB"
        self._pixels = np.empty(0, np.uint8)

    def capture(self, pixels: Shared) -> None:
        if self._pixels.shape != (shape := (*pixels.shape[:2], len(self._channels))):
            self._pixels = np.empty(shape, np.uint8)
        pixels.read(self._pixels, channels=self._channels)

    def wait(self) -> None:
        pass

    def encode(self) -> bytes:
        return bytes(self._encode(self._pixels, QUALITY, self._channels, "420", fastdct=True))

    def close(self) -> None:
        pass


def jpeg_encoder(bridge: Bridge) -> JpegEncoder:
    if bridge.compute == "cuda":
        from gfxbridge._viewer.remote.nvjpeg import NvJpeg

        try:
            return NvJpeg(bridge, QUALITY)
        except InteropError as cause:
            _log.warning("The viewer encodes its pictures on the host, which is slower. %s", cause)
    return TurboJpeg(bridge)


class _Outdated(Exception):
    pass


class _File(io.BytesIO):
    def __init__(self, is_outdated: Callable[[], bool]) -> None:
        super().__init__()
        self._is_outdated = is_outdated

    def write(self, data: Any) -> int:
        if self._is_outdated():
            raise _Outdated
        return super().write(data)


def png(rgb: NDArray[np.uint8], is_outdated: Callable[[], bool] = bool) -> bytes | None:
    """A large one takes a second, so it is given up as soon as it `is_outdated`."""
    file = _File(is_outdated)
    try:
        require("PIL.Image", "Encoding").fromarray(rgb).save(file, "PNG", compress_level=1)
    except _Outdated:
        return None
    return file.getvalue()

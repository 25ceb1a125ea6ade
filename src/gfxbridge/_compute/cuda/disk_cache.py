"""Compiled kernels, kept on disk between runs. Whatever goes wrong there costs only a compilation."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

MOST_BYTES = 32 << 20

_SUFFIX = ".gfxbridge-kernel"
_CHECKSUM_BYTES = hashlib.sha256().digest_size

_log = logging.getLogger("gfxbridge")


def folder() -> Path | None:
    """Where kernels are kept, or None if nowhere."""
    if os.environ.get("GFXBRIDGE_NO_CACHE"):
        return None
    if chosen := os.environ.get("GFXBRIDGE_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    # A container's user may have no home. Some releases of platformdirs then raise, and the rest leave the "~" in.
    with suppress(RuntimeError):
        if (usual := platformdirs.user_cache_path("gfxbridge", appauthor=False)).is_absolute():
            return usual
    return None


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` returns, now or in an earlier run. `key` must hold all that this depends on."""
    if (home := folder()) is None:
        return make()
    path = home / (hashlib.sha256(key.encode()).hexdigest() + _SUFFIX)
    if (image := _read(path)) is None:
        image = make()
        try:
            _write(path, image)
        except OSError as error:
            _log.debug("A kernel was not kept in %s: %s", home, error)
        _trim(home)
    return image


def _checksum(path: Path, image: bytes) -> bytes:
    # The driver is given no length and trusts the image's own headers. The name ties the image to its key.
    return hashlib.sha256(path.name.encode() + image).digest()


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, image = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if checksum != _checksum(path, image):
        return None
    with suppress(OSError):
        os.utime(path)
    return image


def _write(path: Path, image: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # With our suffix, one that a killed process leaves is trimmed in its turn.
    unfinished = path.with_name(os.urandom(16).hex() + _SUFFIX)
    try:
        unfinished.write_bytes(_checksum(path, image) + image)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _trim(home: Path) -> None:
    """Delete the kernels that have gone unused for longest. Other processes may be doing the same."""
    found = {}
    with suppress(OSError):
        for path in home.glob("*" + _SUFFIX):
            with suppress(OSError):
                found[path] = path.stat()
    kept = 0
    for path in sorted(found, key=lambda path: found[path].st_mtime_ns, reverse=True):
        kept += found[path].st_size
        if kept > MOST_BYTES:
            with suppress(OSError):
                path.unlink()

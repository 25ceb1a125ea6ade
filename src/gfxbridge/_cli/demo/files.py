"""Replacing a file whole, or not at all."""

import os
import secrets
import shutil
from pathlib import Path


def can_replace(path: Path) -> bool:
    target = Path(os.path.realpath(path))
    if os.path.exists(target) and not os.access(target, os.W_OK):
        return False
    return _is_stream(path) or os.access(target.parent, os.W_OK)


def replace(path: Path, contents: bytes) -> None:
    """After a full disk, an interrupt or a power cut, `path` holds either what it did or all of `contents`."""
    if _is_stream(path):
        path.write_bytes(contents)
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".gfxbridge-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """A pipe or a device has no contents to lose, and must stay what it is."""
    return os.path.exists(path) and not os.path.isfile(path)

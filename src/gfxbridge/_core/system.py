"""The operating systems that gfxbridge runs on."""

import sys

from gfxbridge._core.errors import UnavailableError


def require_supported_system() -> None:
    if sys.platform == "darwin":
        raise UnavailableError("macOS is not supported. gfxbridge runs on Linux and Windows.")

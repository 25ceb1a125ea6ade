"""Importing the packages that the extras bring."""

import importlib
from typing import Any

from gfxbridge._core.errors import UnavailableError


def require(module: str, user: str, extra: str = "viewer") -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as cause:
        raise UnavailableError(
            f"{user} needs the {module.partition('.')[0]} package. In a clone of gfxbridge, run: "
            f"pip install '.[{extra}]' (the gfxbridge[{extra}] extra)."
        ) from cause

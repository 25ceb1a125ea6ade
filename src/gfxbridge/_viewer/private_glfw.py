"""A GLFW of the viewer's own.

GLFW's state is global, and libraries such as Gymnasium end it for everyone, which frees every window and context. A
second copy of the library has state of its own. Nor does the program's GLFW then notice ours.
"""

import ctypes
import hashlib
import importlib.util
import os
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from gfxbridge._viewer.extras import require


@cache
def load() -> Any:
    """A second instance of the `glfw` package, on a copy of its library."""
    shared = require("glfw", "A window")
    library = _file_of(shared.library.glfw).read_bytes()
    name = f"glfw-{hashlib.sha256(library).hexdigest()[:16]}{'.dll' if sys.platform == 'win32' else '.so'}"
    try:
        return _import(shared, library, platformdirs.user_cache_path("gfxbridge", ensure_exists=True) / name)
    except (OSError, ImportError):  # The home folder is read-only, or programs may not run from it.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            return _import(shared, library, Path(folder, name))


def _file_of(library: ctypes.CDLL) -> Path:
    if sys.platform == "win32":
        import _winapi

        return Path(_winapi.GetModuleFileName(library._handle))
    else:
        info = (ctypes.c_char_p * 4)()
        ctypes.CDLL(None).dladdr(library.glfwInit, info)
        return Path(os.fsdecode(info[0] or b""))


def _import(shared: Any, library: bytes, copy: Path) -> Any:
    if not (copy.exists() and copy.read_bytes() == library):
        unfinished = copy.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(library)
        unfinished.replace(copy)
    spec = importlib.util.spec_from_file_location("_gfxbridge_glfw", shared.__file__)
    assert spec and spec.loader
    glfw: Any = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = glfw
    usual = os.environ.get("PYGLFW_LIBRARY")
    try:
        os.environ["PYGLFW_LIBRARY"] = str(copy)
        spec.loader.exec_module(glfw)
    finally:
        sys.modules.pop(f"{spec.name}.library", None)  # A second attempt must look for the library again.
        del os.environ["PYGLFW_LIBRARY"]
        if usual is not None:
            os.environ["PYGLFW_LIBRARY"] = usual
    return glfw

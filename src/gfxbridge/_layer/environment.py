"""The environment variables that make a program's OpenCL loader use the layer."""

import ctypes
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from gfxbridge._core.errors import UnavailableError

LIBRARY = Path(__file__).with_name("gfxbridge_layer.dll" if sys.platform == "win32" else "libgfxbridge_layer.so")
# Each turns its option on when it is set and not empty.
VERBOSE, AS_GPU = "GFXBRIDGE_VERBOSE", "GFXBRIDGE_AS_GPU"


def names_the_layer(current: Mapping[str, str]) -> bool:
    return str(LIBRARY) in current.get("OPENCL_LAYERS", "").split(os.pathsep)


def is_own_interpreter() -> bool:
    """Whether `layer.c` started this Python, and did not join the program's."""
    return hasattr(sys, "_gfxbridge_path")


def python_library() -> Path:
    version = sysconfig.get_config_var("LDVERSION") or sysconfig.get_config_var("py_version_nodot")
    # conda's configuration names a static library although the shared one is there, so go by the version.
    names = (f"libpython{version}.so.1.0", f"libpython{version}.so", f"python{version}.dll")
    configured = sysconfig.get_config_var("LIBDIR") or sys.base_prefix
    multiarch = sysconfig.get_config_var("MULTIARCH") or ""
    folders = (Path(sys.base_prefix, "lib"), Path(configured), Path(configured, multiarch), Path(sys.base_prefix))
    for path in (folder / name for folder in folders for name in names):
        if path.is_file():
            return path
    raise UnavailableError(
        f"The OpenCL layer needs Python's shared library, which {sys.executable} lacks. Install it (Debian's "
        f"package is libpython{version}), or use a Python that was built with --enable-shared."
    )


def loader_without_layers(name: str = "libOpenCL.so.1") -> Path | None:
    """The system's OpenCL loader, if it is too old to load layers. GPU drivers bring such ones."""
    try:
        library = ctypes.CDLL(name)
    except OSError:
        return None
    # The handle is the library's `link_map`, whose second field is its path.
    path = Path(os.fsdecode(ctypes.cast(library._handle, ctypes.POINTER(ctypes.c_char_p))[1]))
    return None if b"OPENCL_LAYERS" in path.read_bytes() else path


def variables(current: Mapping[str, str]) -> dict[str, str]:
    """What to add to the environment `current`. Layers that it names already are kept."""
    if not LIBRARY.is_file():
        raise UnavailableError(
            "The OpenCL layer was not built, because there was no C compiler when gfxbridge was installed. "
            "Install one, such as gcc, then install gfxbridge again."
        )
    layers = [*filter(None, current.get("OPENCL_LAYERS", "").split(os.pathsep)), str(LIBRARY)]
    # The layer's interpreter ignores PYTHONPATH and the user's own packages, where these two may live.
    numpy = importlib.util.find_spec("numpy")
    assert numpy and numpy.origin
    packages = str(Path(__file__).parents[2]), str(Path(numpy.origin).parents[1])
    return {
        "OPENCL_LAYERS": os.pathsep.join(dict.fromkeys(layers)),
        "GFXBRIDGE_PYTHON": sys.executable,
        "GFXBRIDGE_PYTHON_LIBRARY": str(python_library()),
        "GFXBRIDGE_PYTHON_PATH": os.pathsep.join(dict.fromkeys(packages)),
    }

"""Builds the C client, and for Wine the layer, which on Windows is built when the package is installed."""

import filecmp
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from windows.standins.build import made

SOURCES = Path(__file__).parent
LAYER = SOURCES.parents[2] / "src" / "gfxbridge" / "_layer"


def client():
    return made(SOURCES / "client.c", ".exe", "-Wall", "-Werror", "-ld3d10", "-ld3d11", "-lgdi32", "-lopengl32")


def khronos_macros():
    return made(SOURCES / "headers.h", ".i", "-E", "-dM").read_text()


def unelevated_layer():
    return made(LAYER / "layer.c", ".unelevated.dll", "-shared", "-include", SOURCES / "unelevated.h")


def _install_layer():
    # As in an install, all of windows.h's macros are defined.
    library = made(LAYER / "layer.c", ".dll", "-UWIN32_LEAN_AND_MEAN", "-shared", "-O2", "-Wall", "-Wextra", "-Werror")
    installed = LAYER / "gfxbridge_layer.dll"
    if not installed.exists() or not filecmp.cmp(library, installed, shallow=False):
        # A run that is under way keeps the file that it loaded.
        installed.unlink(missing_ok=True)
        shutil.copy(library, installed)


if __name__ == "__main__":
    client()
    khronos_macros()
    unelevated_layer()
    _install_layer()

"""Builds the stand-in drivers with MinGW. Wine cannot start a Linux compiler, so wine.sh runs this beforehand."""

import hashlib
import subprocess
from pathlib import Path

SOURCES = Path(__file__).parent
OUTPUT = SOURCES.parents[2] / "build" / "standins"


def built(name):
    """The DLL of `name`.c, compiled unless this very source already was."""
    source = SOURCES / f"{name}.c"
    library = OUTPUT / hashlib.sha256(source.read_bytes()).hexdigest()[:16] / f"{name}.dll"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        options = ["-shared", "-static", "-Wall", "-Werror", "-DCOBJMACROS", "-DWIN32_LEAN_AND_MEAN"]
        subprocess.run(["x86_64-w64-mingw32-gcc", *options, "-o", library, source], check=True)
    return library


if __name__ == "__main__":
    for each in SOURCES.glob("*.c"):
        built(each.stem)

"""Builds the stand-in drivers with MinGW. Wine cannot start a Linux compiler, so wine.sh runs this beforehand."""

import hashlib
import subprocess
from pathlib import Path

SOURCES = Path(__file__).parent
OUTPUT = SOURCES.parents[2] / "build" / "standins"

# Debian keeps the OpenCL headers only among the host's.
_COMPILE = ["x86_64-w64-mingw32-gcc", "-DCOBJMACROS", "-DWIN32_LEAN_AND_MEAN", "-idirafter", "/usr/include"]


def made(source, suffix, *options):
    """What the compiler makes of `source`, kept for as long as it and the headers beside it stay the same."""
    text = b"".join(path.read_bytes() for path in (source, *sorted(source.parent.glob("*.h"))))
    product = OUTPUT / hashlib.sha256(text).hexdigest()[:16] / source.with_suffix(suffix).name
    if not product.exists():
        product.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([*_COMPILE, source, *options, "-o", product], check=True)
    return product


def built(name):
    """The DLL of `name`.c."""
    return made(SOURCES / f"{name}.c", ".dll", "-shared", "-static", "-Wall", "-Werror")


def system_headers():
    """The text of Direct3D's headers, preprocessed, with their macro definitions."""
    return made(SOURCES / "system_headers.h", ".i", "-E", "-P", "-dD").read_text()


if __name__ == "__main__":
    system_headers()
    for each in SOURCES.glob("*.c"):
        built(each.stem)

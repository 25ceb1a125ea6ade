"""Which drivers are installed."""

import ctypes
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from gfxbridge._cli.doctor.isolation import isolated
from gfxbridge._core.backend import Backend


def manifests_of(backend: Backend) -> list[Path]:
    return [path for path in backend.manifests() if os.path.isfile(path) and os.access(path, os.R_OK)]


def driver_of(manifest: Path) -> str:
    """As in "libigdrcl.so (/etc/OpenCL/vendors/intel.icd)"."""
    with suppress(OSError):
        if library := re.search(r"[\w.+-]+\.so[.\d]*", manifest.read_text(errors="replace")):
            return f"{library[0]} ({manifest})"
    return str(manifest)


def is_installed(library: str) -> bool:
    # Loading a driver runs its code. One that crashes then is installed, too.
    return isolated(partial(_loads, library), {}).results != [False]


def _loads(library: str) -> Iterator[bool]:
    try:
        ctypes.CDLL(library)
    except OSError:
        yield False
    else:
        yield True

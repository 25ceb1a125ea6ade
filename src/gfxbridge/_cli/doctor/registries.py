"""Which drivers are installed, and how to make a loader start only some of them."""

import ctypes
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from gfxbridge._cli.doctor.isolation import isolated


class Registry:
    """That of an API whose drivers cannot be chosen."""

    def manifests(self) -> list[Path]:
        return []

    def only(self, manifests: Sequence[Path], scratch: Path) -> dict[str, str]:
        """The variables under which the loader sees just these."""
        return {}


class OpenCLRegistry(Registry):
    @staticmethod
    def folder() -> Path:
        return Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")

    def manifests(self) -> list[Path]:
        return _readable(sorted(self.folder().glob("*.icd")))

    def only(self, manifests: Sequence[Path], scratch: Path) -> dict[str, str]:
        folder = mkdtemp(dir=scratch)
        for manifest in manifests:
            shutil.copy(manifest, folder)
        return {"OCL_ICD_VENDORS": folder, "OPENCL_LAYERS": ""}


class EGLRegistry(Registry):
    """libglvnd's."""

    def manifests(self) -> list[Path]:
        if files := os.environ.get("__EGL_VENDOR_LIBRARY_FILENAMES"):
            return _readable([Path(each) for each in files.split(":")])
        folders = os.environ.get("__EGL_VENDOR_LIBRARY_DIRS", "/etc/glvnd/egl_vendor.d:/usr/share/glvnd/egl_vendor.d")
        return _readable([path for folder in folders.split(":") for path in sorted(Path(folder).glob("*.json"))])

    def only(self, manifests: Sequence[Path], scratch: Path) -> dict[str, str]:
        return {"__EGL_VENDOR_LIBRARY_FILENAMES": ":".join(map(str, manifests)) or os.devnull}


def _readable(paths: list[Path]) -> list[Path]:
    return [path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)]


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

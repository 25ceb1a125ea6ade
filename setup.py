"""Builds the C parts where there is a C compiler. Everything else is in pyproject.toml."""

import os
import sys

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

WINDOWS = sys.platform == "win32"


class BuildLibraries(build_ext):
    """Each part is a plain shared library, which a loader or ctypes opens, and not a Python module."""

    def get_ext_filename(self, fullname):
        *package, name = fullname.split(".")
        return os.path.join(*package, f"{name}.dll" if WINDOWS else f"lib{name}.so")

    def get_export_symbols(self, ext):
        return []

    def get_libraries(self, ext):
        return ext.libraries


setup(
    ext_modules=[
        Extension(
            "gfxbridge._layer.gfxbridge_layer",
            ["src/gfxbridge/_layer/layer.c"],
            depends=["src/gfxbridge/_layer/system.h"],
            libraries=[] if WINDOWS else ["dl", "pthread"],
            optional=True,
        ),
        Extension("gfxbridge._ffi.gfxbridge_replay", ["src/gfxbridge/_ffi/replay.c"], optional=True),
    ],
    cmdclass={"build_ext": BuildLibraries},
)

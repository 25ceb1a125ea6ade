"""Builds the C parts where there is a C compiler. Everything else is in pyproject.toml."""

import os
import platform
import sys

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

WINDOWS = sys.platform == "win32"
OLD_GLIBC = "src/gfxbridge/_ffi/old_glibc.h"
# A new glibc has moved their functions into libc, and the linker would drop them. An old one still needs them.
OLD_GLIBC_LIBRARIES = "-Wl,--push-state,--no-as-needed,-l:libdl.so.2,-l:libpthread.so.0,--pop-state"


class BuildLibraries(build_ext):
    """Each part is a plain shared library, which a loader or ctypes opens, and not a Python module."""

    def get_ext_filename(self, fullname):
        *package, name = fullname.split(".")
        return os.path.join(*package, f"{name}.dll" if WINDOWS else f"lib{name}.so")

    def get_export_symbols(self, ext):
        return []

    def get_libraries(self, ext):
        return ext.libraries

    def build_extensions(self):
        if not WINDOWS:
            # pyenv's and conda's link commands would make each part search the building Python's folder for ever.
            self.compiler.linker_so = [word for word in self.compiler.linker_so if not word.startswith("-Wl,-rpath,")]
        if platform.libc_ver()[0] == "glibc":
            for ext in self.extensions:
                ext.extra_compile_args += ["-include", OLD_GLIBC]
                ext.extra_link_args.append(OLD_GLIBC_LIBRARIES)
        super().build_extensions()


class WheelForEveryPython(bdist_wheel):
    """No part includes or links Python, so the wheel depends on the platform alone."""

    def get_tag(self):
        return "py3", "none", super().get_tag()[2]


VULKAN_LAYER = Extension(
    "gfxbridge._graphics.wgpu.gfxbridge_vulkan",
    ["src/gfxbridge/_graphics/wgpu/layer.c"],
    depends=["src/gfxbridge/_graphics/wgpu/vulkan.h"],
    libraries=["pthread"],
    optional=True,
)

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
        *[VULKAN_LAYER] * (sys.platform == "linux"),
    ],
    cmdclass={"build_ext": BuildLibraries, "bdist_wheel": WheelForEveryPython},
)

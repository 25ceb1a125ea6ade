"""Runs as any Python starts under `gfxbridge run`, and gives PyOpenCL and PyCUDA their GL names as they load.

That Python may be older than ours and may lack gfxbridge, so this file keeps to old syntax and the standard library.
"""

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_FOLDER = os.path.dirname(os.path.abspath(__file__))


class _PackageFinder:
    """Lends gfxbridge to a Python that lacks it. The packages beside it are built for another, and stay hidden."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "gfxbridge":
            return None
        return PathFinder.find_spec(name, [os.path.normpath(os.path.join(_FOLDER, *[os.pardir] * 3))])


class _ImportWatcher:
    """Patches a library at the end of its import, so a program that never uses it pays nothing.

    Some of `triggers` are our own modules, which import the library and have to be whole before they can patch it.
    """

    def __init__(self, library: str, patch: "Callable[[], None]", *triggers: str) -> None:
        self._library, self._patch, self._triggers = library, patch, triggers

    def patch(self) -> None:
        try:
            from gfxbridge._layer import dispatch, environment

            self._patch()
            if os.environ.get(environment.VERBOSE):
                dispatch.log_verbosely()
        except Exception as error:
            print(
                f"gfxbridge: {self._library} gets no GL names in {sys.executable} ({error!r}). Install gfxbridge in "
                "that Python, which must be 3.10 or newer, and use its `gfxbridge run`.",
                file=sys.stderr,
            )

    def find_spec(self, name: str, path: "Sequence[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        if name not in self._triggers:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec and spec.loader:
            spec.loader = _PatchingLoader(spec, self)  # type: ignore[assignment]
        return spec


class _PatchingLoader:
    def __init__(self, spec: "ModuleSpec", watcher: _ImportWatcher) -> None:
        self._spec, self._loader, self._watcher = spec, spec.loader, watcher

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        assert self._loader
        module.__loader__ = self._spec.loader = self._loader
        is_first = self._watcher in sys.meta_path
        if is_first:
            sys.meta_path.remove(self._watcher)
        self._loader.exec_module(module)
        if is_first:
            self._watcher.patch()


def _patch_pyopencl() -> None:
    from gfxbridge._layer import environment
    from gfxbridge.compat._pyopencl import device_types, patching

    patching.patch()
    if not environment.names_the_layer(os.environ):
        device_types.patch(as_gpu=bool(os.environ.get(environment.AS_GPU)))


def _patch_pycuda() -> None:
    from gfxbridge.compat._pycuda import patching

    patching.patch()


def _run_the_hidden_sitecustomize() -> None:
    """Python runs only the first that it finds, and the system or the program may have one too."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
    if PathFinder.find_spec(__name__):
        del sys.modules[__name__]
        __import__(__name__)


if __name__ == "sitecustomize":
    sys.meta_path[:0] = [
        _ImportWatcher("PyOpenCL", _patch_pyopencl, "pyopencl", "gfxbridge.khr", "gfxbridge.compat._pyopencl.patching"),
        _ImportWatcher("PyCUDA", _patch_pycuda, "pycuda._driver", "gfxbridge.compat._pycuda.patching"),
    ]
    sys.meta_path.append(_PackageFinder())
    _run_the_hidden_sitecustomize()

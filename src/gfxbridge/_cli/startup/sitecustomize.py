"""Runs as any Python starts under `gfxbridge run`, and gives PyOpenCL its GL names once the program imports it.

That Python may be older than ours and may lack gfxbridge, so this file keeps to old syntax and the standard library.
"""

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_FOLDER = os.path.dirname(os.path.abspath(__file__))
# The last two import PyOpenCL, and have to be whole before they can patch it.
_TRIGGERS = ("pyopencl", "gfxbridge.khr", "gfxbridge.compat._patching")


class _PackageFinder:
    """Lends gfxbridge to a Python that lacks it. The packages beside it are built for another, and stay hidden."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "gfxbridge":
            return None
        return PathFinder.find_spec(name, [os.path.normpath(os.path.join(_FOLDER, *[os.pardir] * 3))])


class _ImportWatcher:
    """Patches PyOpenCL at the end of its import, so a program that never uses it pays nothing."""

    def find_spec(self, name: str, path: "Sequence[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        if name not in _TRIGGERS:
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
            _patch_pyopencl()


def _patch_pyopencl() -> None:
    try:
        from gfxbridge import compat
        from gfxbridge._layer import dispatch, environment
        from gfxbridge.compat import _device_types

        compat.install()
        if os.environ.get(environment.VERBOSE):
            dispatch.log_verbosely()
        if not environment.names_the_layer(os.environ):
            _device_types.patch(as_gpu=bool(os.environ.get(environment.AS_GPU)))
    except Exception as error:
        print(
            f"gfxbridge: PyOpenCL gets no GL names in {sys.executable} ({error!r}). Install gfxbridge in that "
            "Python, which must be 3.10 or newer, and use its `gfxbridge run`.",
            file=sys.stderr,
        )


def _run_the_hidden_sitecustomize() -> None:
    """Python runs only the first that it finds, and the system or the program may have one too."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
    if PathFinder.find_spec(__name__):
        del sys.modules[__name__]
        __import__(__name__)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _ImportWatcher())
    sys.meta_path.append(_PackageFinder())
    _run_the_hidden_sitecustomize()

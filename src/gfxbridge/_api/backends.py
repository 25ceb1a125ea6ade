"""The table of back ends. Each line names a module that has a `BACKEND`, and is imported when it is first asked."""

from collections.abc import Iterable, Iterator
from importlib import import_module

from gfxbridge._compute.backend import ComputeBackend
from gfxbridge._compute.device_names import device_name as device_name
from gfxbridge._core.backend import Backend
from gfxbridge._core.errors import ArgumentError
from gfxbridge._graphics.backend import GraphicsBackend

GRAPHICS = [
    "gfxbridge._graphics.gl.backend",
    "gfxbridge._graphics.d3d.backend",
    "gfxbridge._graphics.wgpu.backend",
]
# Best first.
COMPUTE = [
    "gfxbridge._compute.cuda.backend",
    "gfxbridge._compute.opencl.backend",
    "gfxbridge._compute.cpu",
]


def graphics() -> Iterator[GraphicsBackend]:
    return (import_module(name).BACKEND for name in GRAPHICS)


def compute() -> Iterator[ComputeBackend]:
    return (import_module(name).BACKEND for name in COMPUTE)


def for_graphics(given: object) -> GraphicsBackend:
    for backend in graphics():
        if backend.recognise(given):
            return backend
    raise ArgumentError(
        f"graphics is of type {type(given).__name__}. Pass {_choices(graphics())}. "
        'To name the compute side, write compute="…".'
    )


def for_compute(given: object) -> ComputeBackend:
    for backend in compute():
        if backend.recognise(given):
            return backend
    # Another library's device may print as a name that we take.
    what = repr(given) if isinstance(given, str | int) else f"of type {type(given).__module__}.{type(given).__name__}"
    raise ArgumentError(f"compute is {what}. Pass {_choices(compute(), 'a torch.device')}.")


def offering(attribute: str) -> str:
    """The compute APIs whose bridges have `attribute`, in the words of an error message."""
    return " or ".join(f'compute="{backend.name}"' for backend in compute() if attribute in backend.offers)


def giving(library: str) -> list[ComputeBackend]:
    """The compute APIs whose arrays can be that library's, best first."""
    return [backend for backend in compute() if library in backend.libraries]


def _choices(backends: Iterable[Backend], *more: str) -> str:
    *others, last = *(choice for backend in backends for choice in backend.takes), *more
    return f"{', '.join(others)}, or {last}"

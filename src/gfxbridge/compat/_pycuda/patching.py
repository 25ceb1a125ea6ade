"""Putting the names of a GL build into PyCUDA's extension module, where its own `pycuda.gl` looks for them."""

import sys
from functools import wraps
from typing import Any

from pycuda import _driver as cuda

from gfxbridge.compat._pycuda import bridges, registered

_CLASSES = (
    "RegisteredObject RegisteredBuffer RegisteredImage RegisteredMapping BufferObject BufferObjectMapping "
    "graphics_map_flags"
)


def have_gl_ext() -> bool:
    return True


def make_gl_context(dev: Any, flags: int = 0) -> Any:
    """Since CUDA 5, every context can share with GL."""
    return dev.make_context(flags)


def gl_init() -> None:
    """Since CUDA 5, there is nothing to prepare."""


def patch() -> None:
    """A PyCUDA that was built with GL keeps its own."""
    if cuda.have_gl_ext():
        return
    detach = cuda.Context.detach

    @wraps(detach)
    def close_and_detach(context: Any) -> None:
        registered.unregister_all(context)
        bridges.close(context)
        detach(context)

    cuda.Context.detach = close_and_detach
    names = {name: getattr(registered, name) for name in _CLASSES.split()}
    names |= {each.__name__: each for each in (make_gl_context, gl_init, have_gl_ext)}
    # `pycuda.driver` copies the extension's names as it is imported.
    for module in filter(None, (sys.modules.get("pycuda.driver"), cuda)):
        vars(module).update(names)

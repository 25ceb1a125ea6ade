"""Stands between gfxbridge and the real GL, OpenCL, Vulkan and CUDA drivers, and sees every call."""

import ctypes
import gc
import re
from collections.abc import Callable
from contextlib import contextmanager
from functools import cache, partial, reduce
from pathlib import Path
from typing import NamedTuple

import pytest

import gfxbridge
from gfxbridge._compute.opencl.api import loader
from gfxbridge._ffi import Functions
from gfxbridge._graphics.vulkan import exporter as vulkan


@cache
def _api_of(name):
    return re.match("glX|[a-z]+", name)[0]


class Call(NamedTuple):
    name: str
    arguments: tuple
    proceed: Callable  # makes the call, and returns its result

    @property
    def api(self):
        """As in "gl", "cl", "vk" or "cu". EGL and GLX are neither."""
        return _api_of(self.name)

    def output(self, kind, position=-1):
        """What a pointer argument points to."""
        return kind.from_address(ctypes.cast(self.arguments[position], ctypes.c_void_p).value)


def number(handle):
    return handle.value if isinstance(handle, ctypes.c_void_p) else int(handle or 0)


_watchers = []
_exporters = {}


def _dispatch(name, real, *arguments):
    # A stand-in's own calls to the driver are not gfxbridge's, so they go unseen. A finalizer's must not.
    collecting = gc.isenabled()
    gc.disable()
    watchers = _watchers[:]
    _watchers.clear()
    try:
        chain = reduce(
            lambda inner, watcher: partial(watcher, Call(name, arguments, inner)),
            reversed(watchers),
            partial(real, *arguments),
        )
        return chain()
    finally:
        _watchers[:] = watchers
        if collecting:
            gc.enable()


_dispatch.restype = None  # So that a watched call passes for a C function, and is recorded as one.


def _bind(table, name, bind=Functions.__getattr__):
    if name not in table.signatures:
        raise AttributeError(name)
    # Bound on first use, since a watcher may stand in for a function that the driver lacks.
    real = cache(lambda: bind(Functions(table.signatures, table.resolve), name))
    setattr(table, name, partial(_dispatch, name, lambda *arguments: real()(*arguments)))
    return getattr(table, name)


def _prepare(table, name, *arguments, prepare=Functions.prepare):
    real = cache(lambda: prepare(table, name, *arguments))
    return partial(_dispatch, name, lambda *_: real()(), *arguments)


@cache
def _cuda_functions():
    sources = Path(gfxbridge.__file__).parent.glob("_compute/cuda/*.py")
    return {name for source in sources for name in re.findall(r"\bcu\.(cu[A-Z]\w+)", source.read_text())}


def _unbind(table):
    for name in table.signatures:
        vars(table).pop(name, None)


@contextmanager
def spying(*, cuda):
    """Bridges that are made inside the block can be watched."""
    gc.collect()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Functions, "__getattr__", _bind)
        patch.setattr(Functions, "prepare", _prepare)
        patch.setattr(vulkan, "_exporters", _exporters)
        if cuda:
            from cuda.bindings import driver

            for name in _cuda_functions():
                if hasattr(driver, name):
                    wrapper = partial(_dispatch, name, getattr(driver, name))
                    wrapper.__name__ = name
                    patch.setattr(driver, name, wrapper)
        _unbind(loader())
        try:
            yield
        finally:
            _unbind(loader())


@contextmanager
def watching(*watchers):
    """Each watcher takes a `Call` and returns its result. The first is nearest to gfxbridge."""
    _watchers[:] = watchers
    try:
        yield
    finally:
        _watchers.clear()


@contextmanager
def also(watcher):
    """Add a watcher, nearest to gfxbridge."""
    _watchers.insert(0, watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)

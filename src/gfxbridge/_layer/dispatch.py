"""Where `layer.c` enters Python."""

import gc
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gfxbridge._layer.environment import VERBOSE, is_own_interpreter

_log = logging.getLogger("gfxbridge")

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"

_layers: dict[int, object] = {}
_lock = threading.Lock()


def start(address: int) -> None:
    """Called with the address of the C tables, perhaps on several threads at once."""
    with _lock:
        if address not in _layers:
            if os.environ.get(VERBOSE):
                log_verbosely()
            with _lean_imports():
                from gfxbridge._layer.tables import Layer
            _layers[address] = Layer(address)


@contextmanager
def _lean_imports() -> Iterator[None]:
    """In an interpreter of our own: no collections meanwhile, and no pool of BLAS threads left in the program."""
    if not is_own_interpreter():
        yield
        return
    gc.disable()
    os.putenv(_BLAS_THREADS, "1")
    try:
        yield
    finally:
        if _BLAS_THREADS in os.environ:
            os.putenv(_BLAS_THREADS, os.environ[_BLAS_THREADS])
        else:
            os.unsetenv(_BLAS_THREADS)
        gc.freeze()
        gc.enable()


def log_verbosely() -> None:
    """Print each object's route to the standard error stream."""
    if _log.level != logging.DEBUG:
        _log.setLevel(logging.DEBUG)
        _log.addHandler(logging.StreamHandler())

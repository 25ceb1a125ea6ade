"""The GL names of PyOpenCL and PyCUDA, whose stock builds are made without them."""

from contextlib import suppress

__all__ = ["install"]


def install() -> None:
    """Give PyOpenCL `GLBuffer` and the rest, and give PyCUDA, if it is installed, `pycuda.gl`.

    They work on any driver, EGL included. Call it before any `from pyopencl import …` or `import pycuda.gl`.
    Calling it again does nothing.
    """
    from gfxbridge.compat._pyopencl import patching as for_pyopencl

    for_pyopencl.patch()
    with suppress(ImportError):  # PyCUDA is absent, or finds no NVIDIA driver.
        from gfxbridge.compat._pycuda import patching as for_pycuda

        for_pycuda.patch()

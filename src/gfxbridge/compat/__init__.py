"""PyOpenCL's GL names for its stock wheels, which are built without them."""

__all__ = ["install"]


def install() -> None:
    """Give PyOpenCL `GLBuffer`, `enqueue_acquire_gl_objects` and the rest, on any driver, EGL included.

    Call it before any `from pyopencl import …`. Calling it again does nothing.
    """
    from gfxbridge.compat._patching import patch

    patch()

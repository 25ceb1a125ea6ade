"""moderngl on the context that is current, whoever made it."""

from typing import Any

from gfxbridge._graphics.gl.window_system import current_binding


class _Loader:
    """moderngl's own loader looks libraries up with ldconfig or a compiler, which containers may lack."""

    def __init__(self) -> None:
        self._binding = current_binding()

    def load_opengl_function(self, name: str) -> int:
        return self._binding.resolve(name) or 0

    def release(self) -> None:
        """The context belongs to whoever made it."""


def attach_moderngl() -> Any:
    """A `moderngl.Context` for the current GL context."""
    import moderngl

    moderngl.init_context(_Loader())
    return moderngl.get_context()

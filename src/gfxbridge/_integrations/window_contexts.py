"""The GL context of a window that another library made for us."""

from collections.abc import Callable

from gfxbridge._engine.process import require_unforked
from gfxbridge._graphics.gl.window_system.base import GL_VERSIONS
from gfxbridge._graphics.gl.window_system.current import Switch

__all__ = ["GL_VERSIONS", "WindowContext"]


class WindowContext(Switch):
    """Current inside `with`, and afterwards the one from before is. With no `make_current`, none is current inside."""

    def __init__(self, make_current: Callable[[], object] = bool) -> None:
        self._make_current = make_current

    def _arrive(self) -> None:
        require_unforked()
        super()._arrive()
        self._make_current()

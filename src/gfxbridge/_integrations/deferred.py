"""Issuing a library's postponed uploads before a hand-off."""

from collections.abc import Callable

from gfxbridge._graphics.gl.window_system import current_binding


def in_this_context(action: Callable[[], None]) -> Callable[[], None]:
    """`action`, but only while the GL context that is current now is current.

    Anywhere else it would upload into the wrong context, and the hand-off is about to be refused.
    """
    current = current_binding().current
    context = current()

    def guarded() -> None:
        if current() == context:
            action()

    return guarded

"""What an integration makes of a library's object."""

from collections.abc import Callable
from typing import NamedTuple

from numpy.typing import DTypeLike

from gfxbridge._core.errors import ArgumentError, ContextError, ResourceError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.records import Box
from gfxbridge._core.region import Crop
from gfxbridge._core.resource import Resource


class Adopted(NamedTuple):
    handle: object
    # Runs before every hand-off. GL reuses names, so only the library knows whether this is still the
    # same object. A library that defers its uploads also issues them here.
    is_alive: Callable[[], bool] | None = None
    area: Box | None = None  # None for the whole object
    # How the library sees a buffer, which holds unless the caller says otherwise.
    dtype: DTypeLike | None = None
    shape: tuple[int, ...] | None = None
    after_write: Callable[[], None] | None = None  # for a library that redraws only when it is told to

    def open(self, graphics: Graphics, *, image: bool) -> Resource:
        whole = graphics.open(self.handle, image=image)
        try:
            return Crop(whole, self.area) if self.area else whole
        except BaseException:
            whole.close()
            raise


def already_deleted(library: str) -> ResourceError:
    return ResourceError(f"This {library} object was already deleted. Share a live one.")


def of_another_context(library: str) -> ContextError:
    return ContextError(
        f"This {library} object belongs to another GL context than the current one, where its name means another "
        "object or none. Make its own context current, and connect there."
    )


def whole_cube_map(name: object) -> ArgumentError:
    return ArgumentError(
        f"A cube map is shared one face at a time. Pass gb.gl.Texture({name}, GL_TEXTURE_CUBE_MAP_POSITIVE_X + face)."
    )

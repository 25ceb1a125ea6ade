"""From an array to a texture, on the compute side where the array lies."""

from collections.abc import Hashable
from contextlib import ExitStack
from typing import Any, NamedTuple

from gfxbridge._api.bridge import Bridge
from gfxbridge._api.connect import connect
from gfxbridge._api.shared import Shared
from gfxbridge._ffi import Functions
from gfxbridge._graphics.gl import handles
from gfxbridge._viewer.gl_objects import Storage, Texture
from gfxbridge._viewer.images import Image

_MOST_BRIDGES = 8


class Upload(NamedTuple):
    """A texture for images of one shape from one compute side."""

    texture: Texture
    compute: Hashable
    shared: Shared
    cleanup: ExitStack

    def suits(self, image: Image, storage: Storage) -> bool:
        own = self.texture.images, self.texture.size, self.texture.storage, self.compute
        return own == (image.images, image.size, storage, image.compute)


class Uploads:
    def __init__(self, gl: Functions) -> None:
        self._gl = gl
        self._bridges: dict[Hashable, Bridge] = {}
        self._latest: Upload | None = None

    def write(self, image: Image, storage: Storage, **options: Any) -> Upload:
        """The previous texture is given up only once the new picture is in."""
        old = self._latest
        upload = old if old and old.suits(image, storage) else self._new(image, storage)
        try:
            upload.shared.write(image.array, layout=image.layout, **options)
            self._latest = upload
        finally:
            if upload is not old and (unused := old if self._latest is upload else upload):
                unused.cleanup.close()
        return upload

    def _new(self, image: Image, storage: Storage) -> Upload:
        with ExitStack() as cleanup:
            texture = Texture(self._gl, storage, image.size, image.images)
            cleanup.callback(texture.delete)
            handle = handles.Texture(texture.name, target=texture.target)
            shared = cleanup.enter_context(self._bridge(image.compute).share(handle, access="w"))
            return Upload(texture, image.compute, shared, cleanup.pop_all())

    def _bridge(self, compute: Hashable) -> Bridge:
        if compute not in self._bridges:
            if len(self._bridges) >= _MOST_BRIDGES:
                in_use = self._latest and self._latest.compute
                self._bridges.pop(next(key for key in self._bridges if key != in_use)).close()
            self._bridges[compute] = connect(compute=compute)
        return self._bridges[compute]

    def close(self) -> None:
        for bridge in self._bridges.values():
            bridge.close()

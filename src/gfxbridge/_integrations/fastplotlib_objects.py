"""fastplotlib's graphics and their features, which keep their data in pygfx's buffers and textures."""

from collections.abc import Callable
from typing import Any

from gfxbridge._core.errors import ArgumentError, ResourceError
from gfxbridge._graphics.wgpu.private import leaning_on
from gfxbridge._integrations import pygfx_objects
from gfxbridge._integrations.adopted import Adopted


def adopt(resource: Any, classes: set[str]) -> Adopted | None:
    if "GraphicCollection" in classes:
        raise ArgumentError("A fastplotlib collection has a buffer for each graphic. Share each of its .graphics.")
    if classes & {"ImageGraphic", "ImageYUVGraphic", "ImageVolumeGraphic", "PositionsGraphic"}:
        return _adopt_feature(lambda: resource.data)
    if classes & {"TextureArray", "TextureArrayVolume", "TextureYUV", "BufferManager"}:
        return _adopt_feature(lambda: resource)
    raise ArgumentError(
        f"Cannot share a fastplotlib {type(resource).__name__}. Pass an image, volume, scatter or line graphic, "
        "or a feature with a value for each point, such as its .colors or .sizes."
    )


def _adopt_feature(feature: Callable[[], Any]) -> Adopted:
    kinds = {base.__name__ for base in type(feature()).__mro__}

    def storage() -> Any:
        if "TextureYUV" in kinds:
            return feature().texture
        if "BufferManager" in kinds:
            return feature()._fpl_buffer  # The public `buffer` is a weak proxy.
        tiles = feature().buffer
        return tiles.flat[0] if tiles.size == 1 else None

    with leaning_on("fastplotlib"):
        shared = storage()
    if shared is None:
        raise ArgumentError(
            "This fastplotlib image is larger than the device's largest texture, so it is several tiles. "
            "Share each of its data.buffer."
        )
    adopted = pygfx_objects.adopt_buffer(shared) if "BufferManager" in kinds else pygfx_objects.adopt_texture(shared)

    def is_alive() -> bool:
        if storage() is not shared:
            raise ResourceError(
                "This fastplotlib graphic has new storage, since its data changed size. Share it again."
            )
        return adopted.is_alive is None or adopted.is_alive()

    return adopted._replace(is_alive=is_alive)

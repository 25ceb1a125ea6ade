"""polyscope's managed buffers. It makes their GL objects on demand, and redraws only when told of a change."""

from typing import Any

from gfxbridge._core.errors import ArgumentError, ResourceError
from gfxbridge._graphics.gl import handles
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._integrations.adopted import Adopted, already_deleted

_TARGETS = {"texture1d": GL.TEXTURE_1D, "texture2d": GL.TEXTURE_2D, "texture3d": GL.TEXTURE_3D}
# Each element's type and shape on the device, where doubles are floats.
_ELEMENTS: dict[str, tuple[str, tuple[int, ...]]] = {
    "Float": ("f4", ()),
    "Double": ("f4", ()),
    "Vec2": ("f4", (2,)),
    "Vec3": ("f4", (3,)),
    "Vec4": ("f4", (4,)),
}


def adopt(resource: Any, classes: set[str]) -> Adopted | None:
    if "PointCloud" in classes:
        return _buffer(resource.get_buffer("points"))
    if "ManagedBuffer" in classes:
        return _buffer(resource)
    raise ArgumentError(
        f"Cannot share a polyscope {type(resource).__name__} as a whole. "
        "Pass a point cloud, or what get_buffer() or get_quantity_buffer() returns."
    )


def _buffer(buffer: Any) -> Adopted:
    is_alive = buffer.buffer_weak_ref.is_valid
    if not is_alive():
        raise already_deleted("polyscope")

    def after_write() -> None:
        if is_alive():  # polyscope would use freed memory.
            buffer.mark_device_buffer_updated()

    # The summary starts with the buffer's path, as in [Point Cloud#cloud#points].
    path = buffer.summary_string().rpartition("]")[0].removeprefix("[")
    target = _TARGETS.get(buffer.device_buffer_type.name)
    if not (target or _is_drawn_directly(path)):
        raise ArgumentError(
            f"polyscope draws {path!r} from a copy that it expands on the host, so a write would never be seen. "
            "Use the buffer's update_data(). Point clouds, vectors, images and volume grids can be shared."
        )
    if not buffer.size():
        raise ResourceError(f"polyscope's {path!r} is empty. Register it with data of its full size.")
    if target:
        return Adopted(handles.Texture(buffer.get_texture_native_id(), target), is_alive, after_write=after_write)
    dtype, element = _ELEMENTS.get(buffer.buffer_type.name, (None, ()))
    handle = handles.Buffer(buffer.get_attribute_native_id())
    return Adopted(handle, is_alive, dtype=dtype, shape=(-1, *element), after_write=after_write)


def _is_drawn_directly(path: str) -> bool:
    """Only a vector quantity has two marks before its buffer's name."""
    return path.startswith("Point Cloud#") or path.endswith("##values")

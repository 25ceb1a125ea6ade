"""VTK's actors, mappers, textures, windows and GL objects, and so PyVista's. They reach GL when first drawn."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from gfxbridge._core.errors import ArgumentError, ContextError, ResourceError
from gfxbridge._graphics.gl import handles
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._integrations.adopted import Adopted, whole_cube_map
from gfxbridge._integrations.deferred import in_this_context

_DTYPES = {3: "u1", 10: "f4"}  # VTK_UNSIGNED_CHAR and VTK_FLOAT
_POSITIONS = "vertexMC"


def adopt_plotter(resource: Any, classes: set[str]) -> Adopted | None:
    """PyVista's other objects derive from VTK's."""
    if "BasePlotter" not in classes:
        return None
    if resource.render_window is None:
        raise ResourceError("This PyVista plotter is closed. Keep it open with show(auto_close=False).")
    return _window(resource.render_window)


def adopt(resource: Any, classes: set[str]) -> Adopted | None:
    for kind, adopt_kind in _KINDS.items():
        if kind in classes:
            return adopt_kind(resource)
    if "vtkDataObject" in classes:
        raise ArgumentError("A VTK data set lives on the host. Pass the actor that draws it, as add_mesh() returns.")
    raise ArgumentError(
        f"Cannot share an object of type {type(resource).__name__}. Pass an actor, a mapper, a texture, "
        "a render window or a plotter, or one of VTK's GL buffers, textures and framebuffers."
    )


def _not_drawn(what: str) -> ResourceError:
    return ResourceError(
        f"VTK has yet to draw this {what}, so there is no GL object. Render once while it is in view, then share it."
    )


def _require_current(window: Any) -> None:
    """Each window has GL names of its own, and in another they would be other objects'."""
    if window is not None and not window.IsCurrent():
        raise ContextError(
            "This VTK object belongs to a window that is not current. "
            "Call that render window's MakeCurrent(), then connect() and share()."
        )


def _named(what: str, get_name: Callable[[], int]) -> tuple[int, Callable[[], bool]]:
    """An object's GL name, and its `Adopted.is_alive`."""
    if not (name := get_name()):
        raise _not_drawn(what)
    return name, lambda: get_name() == name


def _ask_opengl(resource: Any, method: str) -> Any:
    """Call a method of the object's OpenGL class.

    VTK's factory gives a Python subclass of vtkTexture, such as PyVista's, a vtkOpenGLTexture that lacks its own
    methods, and VTK has no cast for it. So the object takes that class for one call.
    """
    if hasattr(resource, method):
        return getattr(resource, method)()
    own = type(resource)
    object.__setattr__(resource, "__class__", _opengl_class(resource.GetClassName()))
    try:
        return getattr(resource, method)()
    finally:
        object.__setattr__(resource, "__class__", own)


@cache
def _opengl_class(name: str) -> type:
    """Only a class made in Python can be assigned."""
    return type(name, (getattr(sys.modules["vtkmodules.vtkRenderingOpenGL2"], name),), {})


def _window(window: Any) -> Adopted:
    if not hasattr(window, "GetDisplayFramebuffer") or window.GetNeverRendered():
        raise _not_drawn("window")
    return _framebuffer(window.GetDisplayFramebuffer())


def _framebuffer(framebuffer: Any) -> Adopted:
    name, is_alive = _named("framebuffer", framebuffer.GetFBOIndex)
    _require_current(framebuffer.GetContext())
    return Adopted(handles.Framebuffer(name), is_alive)


def _texture_object(texture: Any) -> Adopted:
    name, is_alive = _named("texture", texture.GetHandle)
    _require_current(texture.GetContext())
    if texture.GetTarget() == GL.TEXTURE_CUBE_MAP:
        raise whole_cube_map(name)
    return Adopted(handles.Texture(name, texture.GetTarget()), is_alive)


def _texture(texture: Any) -> Adopted:
    loaded = _ask_opengl(texture, "GetTextureObject") if texture.IsA("vtkOpenGLTexture") else None
    if loaded is None:
        raise _not_drawn("texture")
    _texture_object(loaded)
    loaded_at = 0

    @in_this_context
    def upload_changes() -> None:
        nonlocal loaded_at
        image = texture.GetInput()
        changed_at = max(texture.GetMTime(), image.GetMTime() if image else 0)
        if changed_at > loaded_at and loaded.GetHandle():
            if (renderer := loaded.GetContext().GetRenderers().GetFirstRenderer()) is not None:
                texture.Render(renderer)
                texture.PostRender(renderer)
            loaded_at = changed_at

    upload_changes()
    name = loaded.GetHandle()

    def is_alive() -> bool:
        upload_changes()
        return bool(loaded.GetHandle() == name)

    return _texture_object(loaded)._replace(is_alive=is_alive)


def _buffer(buffer: Any) -> Adopted:
    name, is_alive = _named("buffer", buffer.GetHandle)
    return Adopted(handles.Buffer(name), is_alive)


def _vertex_buffer(buffer: Any) -> Adopted:
    name, has_its_name = _named("buffer", buffer.GetHandle)

    def is_alive() -> bool:
        if buffer.GetCoordShiftAndScaleEnabled():
            raise ResourceError(
                "VTK stores these points shifted and scaled, as it does when they are far from the origin, or span "
                "very little or very much. Before they are first drawn, call "
                "vtkOpenGLVertexBufferObject.GlobalCoordShiftAndScaleEnabledOff()."
            )
        return has_its_name()

    is_alive()
    dtype = _DTYPES.get(buffer.GetDataType())
    shape = (-1, buffer.GetStride() // buffer.GetDataTypeSize()) if dtype else None
    return Adopted(handles.Buffer(name), is_alive, dtype=dtype, shape=shape)


def _actor(actor: Any) -> Adopted:
    if actor.GetMapper() is None:
        raise ArgumentError("This VTK actor has no mapper, and so no points. Pass one that draws a mesh.")
    adopted = _mapper(actor.GetMapper())
    consumers = map(actor.GetConsumer, range(actor.GetNumberOfConsumers()))
    for renderer in [each for each in consumers if each.IsA("vtkRenderer")]:
        _require_current(renderer.GetRenderWindow())
    return adopted


def _mapper(mapper: Any) -> Adopted:
    def points() -> Any:
        mapper.Update()
        mesh = mapper.GetInputDataObject(0, 0)
        return mesh.GetPoints().GetData() if mesh and mesh.IsA("vtkPolyData") and mesh.GetNumberOfPoints() else None

    if mapper.GetClassName() not in ("vtkDataSetMapper", "vtkOpenGLPolyDataMapper"):
        raise ArgumentError(
            f"A {mapper.GetClassName()} does not draw from one buffer of points. Share a plain mesh's actor or mapper."
        )
    array = points() if mapper.GetNumberOfInputConnections(0) else None
    if array is None:
        raise ArgumentError(
            "Only a PolyData with points is drawn from a buffer of those points. "
            "Draw the data set's extract_surface(), and share that."
        )
    drawing = mapper.GetPolyDataMapper() if mapper.IsA("vtkDataSetMapper") else mapper
    if drawing is not None and drawing.GetClassName() != "vtkOpenGLPolyDataMapper":
        raise ArgumentError(f"This build of VTK draws with a {drawing.GetClassName()}, whose buffers it does not name.")
    buffers = drawing and _ask_opengl(drawing, "GetVBOs")
    buffer = buffers and buffers.GetVBO(_POSITIONS)
    # Points that have changed since the last draw may be about to get another buffer.
    if buffer is None or array.GetMTime() > buffer.GetUploadTime().GetMTime():
        raise _not_drawn("mesh" if buffer is None else "mesh's new points")
    adopted = _vertex_buffer(buffer)
    upload = in_this_context(lambda: buffer.UploadDataArray(array))

    def is_alive() -> bool:
        if buffers.GetVBO(_POSITIONS) is None:
            return False
        if points() is not array or buffers.GetVBO(_POSITIONS) is not buffer:
            raise ResourceError("This VTK mesh was given new points, which have a new buffer. Render, and share again.")
        if array.GetMTime() > buffer.GetUploadTime().GetMTime():
            upload()
        return adopted.is_alive is None or adopted.is_alive()

    return adopted._replace(is_alive=is_alive)


# A class comes before its base.
_KINDS: dict[str, Callable[[Any], Adopted]] = {
    "vtkActor": _actor,
    "vtkMapper": _mapper,
    "vtkOpenGLVertexBufferObject": _vertex_buffer,
    "vtkOpenGLBufferObject": _buffer,
    "vtkTexture": _texture,
    "vtkTextureObject": _texture_object,
    "vtkRenderWindow": _window,
    "vtkOpenGLFramebufferObject": _framebuffer,
}

"""From a graphics library's object to a handle."""

import weakref
from collections.abc import Callable
from typing import Any

from gfxbridge._core.errors import ArgumentError
from gfxbridge._core.graphics import Graphics
from gfxbridge._integrations import (
    fastplotlib_objects,
    moderngl_objects,
    panda3d_objects,
    polyscope_objects,
    pygfx_objects,
    pyglet_objects,
    vispy_objects,
    vtk_objects,
)
from gfxbridge._integrations.adopted import Adopted

_LIBRARIES: dict[str, Callable[[Any, set[str]], Adopted | None]] = {
    "moderngl": moderngl_objects.adopt,
    "pyglet": pyglet_objects.adopt,
    "vispy": vispy_objects.adopt,
    "pygfx": pygfx_objects.adopt,
    "fastplotlib": fastplotlib_objects.adopt,
    "polyscope": polyscope_objects.adopt,
    "pyvista": vtk_objects.adopt_plotter,
    "vtkmodules": vtk_objects.adopt,
    "panda3d": panda3d_objects.adopt,
}
_ON_WGPU = {"wgpu", "pygfx", "fastplotlib"}
_WRAP = "gb.gl.Texture(name), gb.gl.Buffer(name), gb.gl.Renderbuffer(name) or gb.gl.Framebuffer(name)"
_WGPU_CURE = (
    "Pass a buffer or texture of wgpu or pygfx, or a fastplotlib graphic. A graphic's colors or sizes can be shared "
    "only if it was given a value for each point."
)
_ARRAY_PROTOCOLS = ("__array_interface__", "__array__", "__dlpack__", "__cuda_array_interface__")


def adopt(resource: object, graphics: Graphics) -> Adopted:
    """Handles pass through, as does what `graphics` accepts. Subclasses of a library's classes count as those."""
    if type(resource) in weakref.ProxyTypes:  # fastplotlib lends its buffers so
        resource = resource.__repr__.__self__  # type: ignore[attr-defined]
    if graphics.accepts(resource):
        return Adopted(resource)
    classes: dict[str, set[str]] = {}
    for base in type(resource).__mro__:
        classes.setdefault(base.__module__.partition(".")[0], set()).add(base.__name__)
    if "Shared" in classes.get("gfxbridge", ()):
        raise ArgumentError(f"{resource!r} is already shared. Use it as it is, or share the original object again.")
    if "gfxbridge" in classes and not _is_array(resource, classes):
        return Adopted(resource)
    if graphics.native.api != "wgpu" and classes.keys() & _ON_WGPU:
        raise ArgumentError(
            f"This {type(resource).__name__} is on a wgpu device, and the bridge is not. Use gb.connect(device)."
        )
    for library in filter(classes.__contains__, _LIBRARIES):
        if adopted := _LIBRARIES[library](resource, classes[library]):
            return adopted
    kind = f"{type(resource).__module__}.{type(resource).__name__}".removeprefix("builtins.")
    # A pygfx Color has an array's interface.
    is_for_wgpu = graphics.native.api == "wgpu" and ("pygfx" in classes or not _is_array(resource, classes))
    cure = _WGPU_CURE if is_for_wgpu else _cure(resource, classes)
    raise ArgumentError(f"Cannot share an object of type {kind}. {cure}")


def _is_array(resource: object, classes: dict[str, set[str]]) -> bool:
    in_opencl = "Array" in classes.get("pyopencl", ())
    return in_opencl or any(hasattr(type(resource), protocol) for protocol in _ARRAY_PROTOCOLS)


def _cure(resource: object, classes: dict[str, set[str]]) -> str:
    if isinstance(resource, int) or "integer" in classes.get("numpy", ()) or "_ctypes" in classes:
        return f"A number does not say what kind of object it names. Wrap it: {_WRAP}, or gb.d3d11.Texture2D(ptr)."
    if _is_array(resource, classes):
        return "An array is the compute side's. Share the texture or buffer, then call write(array) on the result."
    return f"Pass a buffer or texture of {', '.join(_LIBRARIES)}, or wrap a GL name: {_WRAP}."

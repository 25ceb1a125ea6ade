"""Keeping pygfx's and fastplotlib's arrays on the host true to what compute wrote on the device.

A write only marks the array as stale. It is downloaded when something next looks at it, which a steady frame does not.
"""

import sys
import threading
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gfxbridge._core.errors import ResourceError
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._graphics.wgpu.private import leaning_on

_lock = threading.RLock()


class HostCopy:
    """It lives on the pygfx resource, and does not refer to it, so that dropping the resource frees it at once.

    A download goes into a new array, since the program may have other uses for the one that it gave pygfx. It may
    also go on editing that one, so what it changes there is carried over when it calls one of pygfx's `update` methods.
    """

    def __init__(self) -> None:
        self.writes = self._downloaded = 0
        self._ours: NDArray[Any] | None = None
        self._given: tuple[Any, NDArray[Any]] | None = None  # the program's array, and pygfx's view of it
        self._last_seen: NDArray[Any] | None = None  # the values in that view

    def refresh(self, resource: Any, keep: Any = None) -> None:
        """`keep` indexes what the program has just changed."""
        with _lock:
            if (writes := self.writes) == self._downloaded:
                return
            values, view = _download(resource), resource._view
            if keep is not None:
                values[keep] = view[keep]
            if view is self._ours:
                np.copyto(resource._view, values)
            else:
                data = values.reshape(memoryview(resource._data).shape)
                self._given, self._last_seen, self._ours = (resource._data, view), view.copy(), values
                resource._data, resource._view = data, values
            self._downloaded = writes

    def refresh_in_place(self, resource: Any) -> None:
        """For an array that is fastplotlib's own."""
        with _lock:
            if self._given and resource._view is self._ours:
                self._given[1][...] = self._ours
                resource._data, resource._view = self._given
            self._given, self._last_seen, self._ours = None, None, resource._view
            self.refresh(resource)

    def before_update(self, resource: Any, index: Any) -> None:
        """pygfx will upload `index` and the whole chunks around it. `...` is everything."""
        with _lock:
            if index is ...:
                self._downloaded = self.writes
            self.refresh(resource, index)
            if resource._view is not self._ours:  # `set_data` replaced it.
                self._given = self._last_seen = self._ours = None
            if self._given and self._last_seen is not None:
                edited = self._given[1][index]
                if edited.tobytes() != self._last_seen[index].tobytes():
                    resource._view[index] = self._last_seen[index] = edited


def follow(resource: Any) -> Callable[[], None]:
    """A function to call whenever compute writes this buffer or texture."""
    with _lock, leaning_on("pygfx"):
        revisions = import_module("pygfx.resources._base").Resource
        if resource._view is None:
            return lambda: None
        if "_host_copy" not in vars(resource):
            _patch_meshes()
            for tracker in resource._store["_trackable_trackers"]:  # what was drawn before `_patch_meshes`
                tracker._trackable_changed.setdefault(__name__, set()).add("bindings")
            if "fastplotlib" in sys.modules:
                _patch_fastplotlib()
            resource._host_copy = HostCopy()
        if "_follows_device" not in vars(type(resource)):
            resource.__class__ = _following(resource.__class__)
        copy, store = resource._host_copy, resource._store

    def written() -> None:
        copy.writes += 1
        # Bounding boxes and the dashes of lines are kept by revision.
        resource._rev = revisions._rev = revisions._rev + 1
        store.writes_by_compute = copy.writes

    return written


@cache
def _following(base: Any) -> type:
    """A subclass that passes for `base`, so that other resources stay as fast as they were."""

    def refreshed(usual: property) -> property:
        def get(resource: Any) -> Any:
            resource._host_copy.refresh(resource)
            return usual.__get__(resource)

        return property(get, doc=usual.__doc__)

    def announced(usual: Callable[..., None], index: Callable[..., Any]) -> Callable[..., None]:
        @wraps(usual)
        def update(resource: Any, *arguments: Any, **keywords: Any) -> None:
            resource._host_copy.before_update(resource, index(*arguments, **keywords))
            usual(resource, *arguments, **keywords)

        return update

    is_texture = hasattr(base, "dim")
    members = {
        "data": refreshed(base.data),
        "view": refreshed(base.view),
        "update_full": announced(base.update_full, lambda: ...),
        "update_range": announced(base.update_range, _box if is_texture else _items),
        "update_indices": announced(
            base.update_indices, _texels if is_texture else lambda indices: np.asarray(indices)
        ),
    }
    return type(base.__name__, (base,), {"__module__": base.__module__, "_follows_device": True, **members})


def _items(offset: int | None = 0, size: int | None = None) -> slice:
    start = int(offset or 0)
    return slice(start, None if size is None else start + int(size))


def _box(offset: tuple[int, ...], size: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(map(_items, offset[::-1], size[::-1]))


def _texels(indices_x: Any, indices_y: Any, indices_z: Any) -> tuple[Any, ...]:
    return tuple(slice(None) if each is None else np.asarray(each) for each in (indices_z, indices_y, indices_x))


@cache
def _patch_meshes() -> None:
    """pygfx works out a mesh's missing normals when it binds its buffers, so a write makes it bind them again."""
    unlit = import_module("pygfx.renderers.wgpu.shaders.meshshader").MeshShader
    usual = unlit.get_bindings

    @wraps(usual)
    def get_bindings(shader: Any, wobject: Any, *others: Any) -> Any:
        geometry, material = wobject.geometry, wobject.material
        shows_normals = type(shader) is not unlit or getattr(material, "env_map", None) is not None
        if shows_normals and not shader["flat_shading"] and getattr(geometry, "normals", None) is None:
            for buffer in geometry.positions, geometry.indices:
                getattr(buffer._store, "writes_by_compute", None)  # pygfx tracks each value that is looked at.
        return usual(shader, wobject, *others)

    unlit.get_bindings = get_bindings


@cache
def _patch_fastplotlib() -> None:
    """An image or volume has one array, of which each tile's is a slice. A tile does not know whose it is."""

    def refreshed(usual: property) -> property:
        def get(feature: Any) -> Any:
            for tile in feature._buffer.flat if "_buffer" in vars(feature) else ():
                if copy := getattr(tile, "_host_copy", None):
                    copy.refresh_in_place(tile)
            return usual.__get__(feature)

        return property(get, doc=usual.__doc__)

    with leaning_on("fastplotlib"):
        features = import_module("fastplotlib.graphics.features")
        for kind in features.TextureArray, features.TextureArrayVolume:
            kind.value = refreshed(kind.value)


@cache
def _copier() -> Any:
    """It belongs to no bridge, since an array may be looked at after its bridge has closed."""
    from gfxbridge._graphics.wgpu.copier import Copier
    from gfxbridge._graphics.wgpu.queue import Queue

    return Copier(Queue(import_module("pygfx.renderers.wgpu").get_shared().device, DEFAULT_TIMEOUT))


def _download(resource: Any) -> NDArray[Any]:
    """A new array like `resource.view`."""
    from gfxbridge._graphics.wgpu.buffers import WgpuBuffer
    from gfxbridge._graphics.wgpu.textures import WgpuTexture

    made, view = resource._wgpu_object, resource._view
    opened = WgpuTexture(_copier(), made, 0, exact=False) if hasattr(resource, "dim") else WgpuBuffer(_copier(), made)
    try:
        data = np.empty(opened.description.nbytes, np.uint8)
        opened.read_box(data.ctypes.data, opened.whole)
    except ResourceError as cause:
        raise ResourceError(
            f"Compute wrote this pygfx {type(resource).__name__}, and its data cannot be brought back to the host. "
            f"Share it before pygfx first draws it. ({cause})"
        ) from cause
    finally:
        opened.close()
    if getattr(resource, "_wgpu_emulate_rgb", False):
        data = data.reshape(-1, 4, view.itemsize)[:, :3].ravel()
    if data.nbytes != view.nbytes:
        raise ResourceError(f"Compute wrote this {resource.format} texture, so its data is out of date. Use read().")
    return np.asarray(data.view(view.dtype.newbyteorder("<")).reshape(view.shape), view.dtype)

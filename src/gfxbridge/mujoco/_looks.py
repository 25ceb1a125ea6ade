"""A model's look: what MuJoCo takes from it only once, as it makes an `MjrContext` and an `MjvScene`.

Colours, sizes, lights and cameras are no part of it, since MuJoCo reads those for each picture.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gfxbridge._core.errors import ArgumentError
from gfxbridge.mujoco._assets import Asset, Assets, digest
from gfxbridge.mujoco._library import SKY_NEEDS_A_MATERIAL, mujoco
from gfxbridge.mujoco._stand_ins import plane_ids

_LEAST_ROOM = 10_000  # geoms, as in `mujoco.Renderer`
_TEXTURE_SLOTS, _MATERIAL_SLOTS = len(mujoco.MjrContext().texture), len(mujoco.MjrContext().mat_texuniform)
_FOG_START, _FOG_END, _FOG_COLOR = 0x0B63, 0x0B64, 0x0B66
_ARRAY_BUFFER = 0x8892
_WATCHED = ("geom_type", "geom_matid", "mat_texid", "mat_texuniform", "mat_texrepeat", "hfield_size", "hfield_data")
# A scene has buffers for flexes and skins, which these fields lay out.
_SCENE_LAYOUT = (
    *("flex_dim", "flex_shellnum", "flex_elemnum", "flex_elemlayer", "flex_edgenum", "flex_vertnum", "flex_edge"),
    *("skin_vertnum", "skin_facenum"),
)


def settings_memory(model: Any) -> memoryview:
    """The bytes of `model.vis` and `model.stat`, in place. To read their fields in turn would take a picture's time.

    In `mjModel` they follow `opt`. So this runs from an array of `opt` to the last one of `stat`.
    """
    first, last = model.opt.gravity, model.stat.center
    return as_strided(first.view(np.uint8), (last.ctypes.data + last.nbytes - first.ctypes.data,)).data


@dataclass(eq=False)
class Look:
    """It does not refer to its model."""

    watched: list[memoryview]  # the model's memory whose change makes it stale
    seen: bytes
    shapes: Asset
    textures: list[Asset]
    meshes: Asset
    planes: Asset
    terrain: Asset
    # For the `MjrContext`: numbers by field, and the bytes of arrays by field and first element.
    fields: dict[Any, Any]
    scene_layout: Hashable
    room: int
    has_endless_plane: bool

    @property
    def assets(self) -> list[Asset]:
        return [self.shapes, *self.textures, self.meshes, self.planes, self.terrain]


class Looks:
    """The looks of the living models that have been drawn. Use it inside its GL context."""

    def __init__(self, assets: Assets, model: Any, height: int, width: int) -> None:
        self._assets, self._framebuffers = assets, assets.framebuffers(model, height, width)
        self.framebuffer: int = self._framebuffers.context.offFBO
        self.scene = mujoco.MjvScene(model, _room(model))  # The other scenes follow its flags.
        self._first_layout = _scene_layout(model)
        self._scenes = {self._first_layout: self.scene}
        self._by_model: WeakKeyDictionary[Any, Look] = WeakKeyDictionary()
        self._swept_at: int | None = None  # how many models there were, if no look has changed since
        self._context: Any = None
        self._fields: dict[Any, Any] = {}  # what that context is known to hold

    def of(self, models: Iterable[Any]) -> dict[Any, Look]:
        """Each model's look as it is now. What no model needs any longer is freed."""
        self._assets.tidy()
        looks = {}
        for model in models:
            look = self._by_model.get(model)
            if not look or b"".join(look.watched) != look.seen:
                self._swept_at = self._context = None  # Making an asset changes GL's fog and framebuffer.
                look = self._by_model[model] = self._make(model, look)
            looks[model] = look
        # Only now, so that a model finds the assets of the one that it replaces.
        if self._swept_at != len(self._by_model):
            self._sweep()
        return looks

    def renew(self, model: Any) -> None:
        self._by_model.pop(model, None)
        self.of([model])

    def _sweep(self) -> None:
        living, self._context = list(self._by_model.values()), None
        needed = [asset for look in living for asset in look.assets]
        self._assets.keep_only([self._framebuffers, *needed])
        layouts = {self._first_layout, *(look.scene_layout for look in living)}
        self._scenes = {layout: scene for layout, scene in self._scenes.items() if layout in layouts}
        self._swept_at = len(living)

    def _make(self, model: Any, old: Look | None) -> Look:
        """Textures and meshes are too large to compare for each picture, so they stay as they were in `old`."""
        _require_drawable(model)
        assets, shared = self._assets, self._framebuffers.context
        arrays = [*(getattr(model, name) for name in _WATCHED), *(model.geom_size[each] for each in plane_ids(model))]
        watched = [settings_memory(model), *(array.data for array in arrays if array.size)]
        seen = b"".join(watched)
        textures = old.textures if old else [assets.texture(model, each) for each in range(model.ntex)]
        meshes = old.meshes if old else assets.consecutive(assets.mesh(model, each) for each in range(model.nmesh))
        terrain = assets.consecutive(assets.height_field(model, each) for each in range(model.nhfield))
        planes, shapes = assets.planes(model), assets.shapes(model)
        vis, extent = model.vis, model.stat.extent
        fields = {
            **{name: getattr(shared, name) for name in ("offFBO", "shadowFBO", "shadowTex", "shadowSize")},
            "lineWidth": vis.global_.linewidth,
            "shadowClip": extent * vis.map.shadowclip,
            "shadowScale": vis.map.shadowscale,
            "fogStart": extent * vis.map.fogstart,
            "fogEnd": extent * vis.map.fogend,
            ("fogRGBA", 0): vis.rgba.fog.tobytes(),
            **_texture_fields(model, textures),
        }
        is_endless = bool((model.geom_size[plane_ids(model), :2] <= 0).any())
        scene = _scene_layout(model), _room(model)
        return Look(watched, seen, shapes, textures, meshes, planes, terrain, fields, *scene, is_endless)

    def context_for(self, look: Look) -> Any:
        """An `MjrContext` as MuJoCo would have made it for the model, good until the next call."""
        context = look.shapes.context
        context.basePlane, context.baseMesh, context.baseHField = look.planes.name, look.meshes.name, look.terrain.name
        held = self._fields if context is self._context else {}
        if look.fields != held:
            self._context = None
            for key, value in look.fields.items() - held.items():
                self._set(context, key, value)
            if not held:
                mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
                self._assets.gl.glBindBuffer(_ARRAY_BUFFER, 0)  # MuJoCo leaves a skin's bound, which hides flexes.
            self._context, self._fields = context, look.fields
        return context

    def _set(self, context: Any, key: Any, value: Any) -> None:
        if isinstance(key, str):
            setattr(context, key, value)
        else:
            array = getattr(context, key[0])[key[1] :]
            array.data.cast("B")[: len(value)] = value
        # MuJoCo gives GL the fog only as it makes a context.
        if key in ("fogStart", "fogEnd"):
            self._assets.gl.glFogf(_FOG_START if key == "fogStart" else _FOG_END, value)
        elif key == ("fogRGBA", 0):
            self._assets.gl.glFogfv(_FOG_COLOR, value)

    def scene_for(self, look: Look, model: Any, room: int = 0) -> Any:
        """An `MjvScene` that fits the model, and holds at least `room` geoms."""
        scene, room = self._scenes.get(look.scene_layout), room or look.room
        if scene is None or scene.maxgeom < room:
            scene = self._scenes[look.scene_layout] = mujoco.MjvScene(model, room)
        if scene is not self.scene:
            for name in ("flags", "stereo", "framewidth", "framergb"):
                setattr(scene, name, getattr(self.scene, name))
        return scene


def _room(model: Any) -> int:
    """A power of two times the least, so that models of growing size seldom need a new scene."""
    return _LEAST_ROOM << (2 * int(model.ngeom + model.nsite) // _LEAST_ROOM).bit_length()


def _scene_layout(model: Any) -> Hashable:
    return digest(*(getattr(model, name) for name in _SCENE_LAYOUT)) if model.nflex or model.nskin else None


def _require_drawable(model: Any) -> None:
    """MuJoCo would report a fatal error, or end the process."""
    limits = {"textures": (model.ntex, _TEXTURE_SLOTS), "materials": (model.nmat, _MATERIAL_SLOTS - 2)}
    for kind, (count, most) in limits.items():
        if count > most:
            raise ArgumentError(f"A world's model has {count} {kind}, but MuJoCo draws at most {most}. Use fewer.")
    if not (near := model.vis.map.znear * model.stat.extent) >= mujoco.mjMINVAL:
        raise ArgumentError(f"A world's near plane, vis.map.znear × stat.extent, is at {near}. Make both positive.")


def _texture_fields(model: Any, textures: list[Asset]) -> dict[Any, Any]:
    skies = np.flatnonzero(model.tex_type == int(mujoco.mjtTexture.mjTEXTURE_SKYBOX))
    has_sky = len(skies) and (model.nmat or not SKY_NEEDS_A_MATERIAL)
    # The sky has the last material.
    sky_at = (_MATERIAL_SLOTS - 1) * model.mat_texid.shape[1] + int(mujoco.mjtTextureRole.mjTEXROLE_RGB)
    return {
        "ntexture": len(textures),
        ("texture", 0): np.array([each.name for each in textures], np.uint32).tobytes(),
        ("textureType", 0): model.tex_type.tobytes(),
        ("mat_texid", 0): model.mat_texid.tobytes(),
        ("mat_texid", sky_at): np.int32(skies[0] if has_sky else -1).tobytes(),
        ("mat_texuniform", 0): model.mat_texuniform.astype(np.int32).tobytes(),
        ("mat_texrepeat", 0): model.mat_texrepeat.tobytes(),
    }

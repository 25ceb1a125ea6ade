"""The textures and display lists that MuJoCo draws with, each kept once however many models have it.

MuJoCo makes all of a model's assets together, in an `MjrContext` that also has framebuffers and fonts. We have it
make them one at a time, and know each by a digest of everything that it is made from.
"""

import ctypes
import hashlib
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gfxbridge._ffi import F32, I32, PTR, U32, Functions, Signatures
from gfxbridge._graphics.gl.window_system import current_binding
from gfxbridge.mujoco import _stand_ins
from gfxbridge.mujoco._library import mujoco, present

_SIGNATURES: Signatures = {
    "glGenLists": (U32, I32),
    "glNewList": (None, U32, U32),
    "glCallList": (None, U32),
    "glEndList": (None,),
    "glDeleteLists": (None, U32, I32),
    "glGenTextures": (None, I32, PTR),
    "glDeleteTextures": (None, I32, PTR),
    "glBindBuffer": (None, U32, U32),
    "glFogf": (None, U32, F32),
    "glFogfv": (None, U32, PTR),
}
_COMPILE = 0x1300
_TEXTURE_FORMAT = present(mujoco.MjModel, "tex_type tex_width tex_height tex_nchannel tex_colorspace")


def digest(*parts: Any) -> bytes:
    """Of arrays and numbers."""
    hashed = hashlib.sha256()
    for array in map(np.ascontiguousarray, parts):
        hashed.update(b"%d:" % array.nbytes)
        hashed.update(array.data)
    return hashed.digest()


@dataclass(eq=False)
class Asset:
    """GL objects that are freed together."""

    name: int = 0  # a texture, or the first of `lists` display lists
    lists: int = 0
    context: Any = None  # an `MjrContext`
    own_fields: dict[str, int] = field(default_factory=dict)  # what the context held before it borrowed others' objects
    members: tuple["Asset", ...] = ()  # those whose lists its own call


class Assets:
    """Use it inside its GL context. After Ctrl-C, the next call frees whatever was half made or half freed."""

    def __init__(self) -> None:
        self.gl = Functions(_SIGNATURES, current_binding().resolve)
        self._held: dict[Hashable, Asset] = {}
        self._litter: list[Asset] = []
        self._uploader = mujoco.MjrContext()  # It owns nothing, and only tells MuJoCo which name to fill.

    def _get(self, key: Hashable, make: Callable[[Asset], None]) -> Asset:
        if key not in self._held:
            self.tidy()
            self._litter.append(asset := Asset())
            make(asset)
            self._held[key], self._litter = asset, []
        return self._held[key]

    def framebuffers(self, model: Any, height: int, width: int) -> Asset:
        """A context that has the picture's framebuffer and the shadow map."""
        return self._get("framebuffers", lambda asset: _open(asset, _stand_ins.with_framebuffers(model, height, width)))

    def shapes(self, model: Any) -> Asset:
        """A context to draw with, which has the fonts, the built-in shapes and the skins."""
        vis, quality = model.vis, model.vis.quality
        tessellation = quality.numslices, quality.numstacks, quality.numquads
        skins = model.skin_vertnum, model.skin_facenum, model.skin_face, model.skin_texcoordadr, model.skin_texcoord

        def make(asset: Asset) -> None:
            _open(asset, _stand_ins.with_shapes(model))
            borrowed = "offFBO", "shadowFBO", "shadowTex", "ntexture", "basePlane"
            asset.own_fields = {name: getattr(asset.context, name) for name in borrowed}

        return self._get(("shapes", digest(tessellation, vis.map.haze, vis.rgba.haze, *skins)), make)

    def planes(self, model: Any) -> Asset:
        planes = _stand_ins.planes_of(model)

        def make(asset: Asset) -> None:
            _open(asset, _stand_ins.with_planes(planes))
            asset.name, asset.lists = asset.context.basePlane, asset.context.rangePlane
            asset.context.rangePlane = 0
            asset.context.free()
            asset.context = None

        return self._get(("planes", digest(*planes)), make)

    def texture(self, model: Any, number: int) -> Asset:
        form = [getattr(model, name)[number] for name in _TEXTURE_FORMAT]
        nbytes = int(model.tex_width[number]) * int(model.tex_height[number]) * int(model.tex_nchannel[number])

        def make(asset: Asset) -> None:
            self.gl.glGenTextures(1, ctypes.byref(name := U32()))
            asset.name = self._uploader.texture[number] = name.value
            mujoco.mjr_uploadTexture(model, self._uploader, number)

        return self._get(("texture", digest(form, model.tex_data[model.tex_adr[number] :][:nbytes])), make)

    def mesh(self, model: Any, number: int) -> Asset:
        """Two lists: the mesh, and its convex hull."""

        def rows(array: Any, kind: str) -> Any:
            start = getattr(model, f"mesh_{kind}adr")[number]
            return array[start:][: getattr(model, f"mesh_{kind}num")[number]] if start >= 0 else ()

        corners = [rows(each, "face") for each in (model.mesh_face, model.mesh_facenormal, model.mesh_facetexcoord)]
        points = [rows(getattr(model, f"mesh_{kind}"), kind) for kind in ("vert", "normal", "texcoord")]
        hull = model.mesh_graph[:0]
        if (start := model.mesh_graphadr[number]) >= 0:
            vertices, faces = model.mesh_graph[start:][:2]
            hull = model.mesh_graph[start:][: 2 + 3 * vertices + 6 * faces]

        def make(asset: Asset) -> None:
            self._uploader.baseMesh = self._reserve(asset, 2, 2 * number)
            try:
                mujoco.mjr_uploadMesh(model, self._uploader, number)
            finally:
                # MuJoCo deletes the list of a hull that does not exist, and GL would give its name out again.
                if not len(hull):
                    self._compile(asset.name + 1, 0)

        return self._get(("mesh", digest(*corners, *points, hull)), make)

    def height_field(self, model: Any, number: int) -> Asset:
        grid = int(model.hfield_nrow[number]), int(model.hfield_ncol[number])
        heights = model.hfield_data[model.hfield_adr[number] :][: grid[0] * grid[1]]

        def make(asset: Asset) -> None:
            self._uploader.baseHField = self._reserve(asset, 1, number)
            mujoco.mjr_uploadHField(model, self._uploader, number)

        return self._get(
            ("terrain", digest(grid, model.hfield_size[number], model.vis.quality.numquads, heights)), make
        )

    def consecutive(self, members: Iterable[Asset]) -> Asset:
        """The members' lists under consecutive names, which is how MuJoCo finds a model's meshes and terrain."""
        members = tuple(members)

        def make(asset: Asset) -> None:
            names = [each.name + offset for each in members for offset in range(each.lists)]
            asset.members = members
            self._reserve(asset, len(names), 0)
            for offset, name in enumerate(names):
                self._compile(asset.name + offset, name)

        return members[0] if len(members) == 1 else self._get(members, make)

    def _reserve(self, asset: Asset, lists: int, offset: int) -> int:
        """Returns the base from which MuJoCo, adding `offset` to an unsigned integer, reaches the new lists."""
        asset.name, asset.lists = self.gl.glGenLists(lists), lists
        return int(asset.name - offset) % 2**32

    def _compile(self, name: int, called: int) -> None:
        end = self.gl.glEndList  # Left open by Ctrl-C, the list would swallow all later drawing.
        try:
            self.gl.glNewList(name, _COMPILE)
            if called:
                self.gl.glCallList(called)
        finally:
            end()

    def keep_only(self, needed: Iterable[Asset]) -> None:
        kept = {each for asset in needed for each in (asset, *asset.members)}
        held = {key: asset for key, asset in self._held.items() if asset in kept}
        self._held, self._litter = held, self._litter + [asset for asset in self._held.values() if asset not in kept]
        self.tidy()

    def tidy(self) -> None:
        """Call this before anything else asks GL for names. Until then, deleting one twice is harmless."""
        while self._litter:
            asset = self._litter[-1]
            if asset.context is not None:
                for name, value in asset.own_fields.items():
                    setattr(asset.context, name, value)
                asset.context.free()
            if asset.lists:
                self.gl.glDeleteLists(asset.name, asset.lists)
            elif asset.name:
                self.gl.glDeleteTextures(1, ctypes.byref(U32(asset.name)))
            self._litter.pop()

    def close(self) -> None:
        """Left to the collector, an `MjrContext` would delete its names in whichever GL context was current."""
        self.keep_only(())


def _open(asset: Asset, model: Any) -> None:
    asset.context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_150)

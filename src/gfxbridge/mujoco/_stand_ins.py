"""Small models that have one part of a real model, so that an `MjrContext` of one holds little else.

MuJoCo makes framebuffers, built-in shapes, skins and planes only as it makes a context.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxbridge.mujoco._library import mujoco

_FRUGAL = """
<visual>
  <global offwidth="1" offheight="1"/><quality shadowsize="0" offsamples="0" numslices="4" numstacks="2" numquads="1"/>
</visual>"""


class Planes(NamedTuple):
    """All that decides how a model's planes are cut into quads."""

    sizes: NDArray[Any]
    repeats: NDArray[Any]  # of the material, along each infinite axis
    zfar: float
    extent: float
    numquads: int


def plane_ids(model: Any) -> NDArray[np.intp]:
    return np.flatnonzero(model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE))


def planes_of(model: Any) -> Planes:
    ids = plane_ids(model)
    sizes, materials = model.geom_size[ids], model.geom_matid[ids]
    is_infinite = sizes[:, :2] <= 0
    repeats = np.zeros(is_infinite.shape)
    repeats[materials >= 0] = model.mat_texrepeat[materials[materials >= 0]]
    zfar, extent = (model.vis.map.zfar, model.stat.extent) if is_infinite.any() else (1.0, 1.0)
    return Planes(sizes, np.where(is_infinite, repeats, 0), zfar, extent, model.vis.quality.numquads)


def _model(body: str = "") -> Any:
    return mujoco.MjModel.from_xml_string(f"<mujoco>{_FRUGAL}{body}</mujoco>")


def with_framebuffers(like: Any, height: int, width: int) -> Any:
    model = _model()
    model.vis.global_.offheight, model.vis.global_.offwidth = height, width
    model.vis.quality.offsamples, model.vis.quality.shadowsize = (
        like.vis.quality.offsamples,
        like.vis.quality.shadowsize,
    )
    return model


def with_planes(planes: Planes) -> Any:
    numbers = range(len(planes.sizes))
    materials = "".join(f'<material name="{number}"/>' for number in numbers)
    geoms = "".join(f'<geom type="plane" size="1 1 1" material="{number}"/>' for number in numbers)
    model = _model(f"<asset>{materials}</asset><worldbody>{geoms}</worldbody>")
    model.geom_size[:], model.mat_texrepeat[:] = planes.sizes, planes.repeats
    model.vis.map.zfar, model.stat.extent, model.vis.quality.numquads = planes.zfar, planes.extent, planes.numquads
    return model


def with_shapes(like: Any) -> Any:
    skins = "".join(map(_blank_skin, like.skin_vertnum, like.skin_facenum, like.skin_texcoordadr >= 0))
    model = _model(f"<deformable>{skins}</deformable>")
    model.skin_face[:], model.skin_texcoord[:] = like.skin_face, like.skin_texcoord
    for name in ("numslices", "numstacks", "numquads"):
        setattr(model.vis.quality, name, getattr(like.vis.quality, name))
    model.vis.map.haze, model.vis.rgba.haze = like.vis.map.haze, like.vis.rgba.haze
    return model


def _blank_skin(vertices: int, faces: int, is_textured: bool) -> str:
    zeros, ids = "0 " * vertices, " ".join(map(str, range(vertices)))
    texcoord = f'texcoord="{zeros * 2}"' if is_textured else ""
    bone = f'<bone body="world" bindpos="0 0 0" bindquat="1 0 0 0" vertid="{ids}" vertweight="{"1 " * vertices}"/>'
    return f'<skin vertex="{zeros * 3}" face="{"0 0 0 " * faces}" {texcoord}>{bone}</skin>'

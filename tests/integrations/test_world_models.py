"""`BatchRenderer` draws each world with its own model, as models differ, change, come and go."""

import copy
import ctypes
import operator
from collections import Counter

import numpy as np
import pytest

import gfxbridge as gb
from gfxbridge._graphics.gl.window_system import current_binding

from .worlds import EVERYTHING, HEIGHT, WIDTH, assert_equal, by_mujoco, how_many_differ, on_each_machine, world_of

SKIN = """<skin material="grid" vertex="-.9 0 .5 -.4 0 .5 -.4 0 1 -.9 0 1" face="0 1 2 0 2 3"
  texcoord="0 0 1 0 1 1 0 1">
  <bone body="world" bindpos="0 0 0" bindquat="1 0 0 0" vertid="0 1 2 3" vertweight="1 1 1 1"/></skin>"""
BARE_SKIN = """<skin rgba="0 1 1 1" vertex=".3 -.8 .5 .6 -.8 .5 .6 -.8 .9" face="0 1 2">
  <bone body="world" bindpos="0 0 0" bindquat="1 0 0 0" vertid="0 1 2" vertweight="1 1 1"/></skin>"""
FLEX = """<flexcomp name="cloth" type="grid" count="{0} 3 1" spacing=".2 .2 .2" dim="2" pos=".6 0 .7" euler="60 0 0">
  <edge equality="true"/></flexcomp>"""
SCENE = """
<mujoco>
  <visual>
    <global offwidth="64" offheight="48"/><quality shadowsize="64" numslices="8" numstacks="4"/>
    <map fogstart=".5" fogend="9" zfar="8"/>
  </visual>
  <statistic extent="2"/>
  <asset>
    <texture type="skybox" builtin="gradient" width="4" height="4" rgb1=".3 .5 .9" rgb2="0 0 .2"/>
    <texture name="grid" type="2d" builtin="checker" width="8" height="8" rgb1=".2 .3 .4" rgb2=".6 .7 .8"/>
    <texture name="dice" type="cube" builtin="checker" width="4" height="4" rgb1="1 0 0" rgb2="1 1 0"/>
    <material name="grid" texture="grid" texrepeat="2 2"/><material name="dice" texture="dice"/>
    <mesh name="tooth" vertex="0 0 0 .4 0 0 0 .4 0 0 0 .4"/><mesh name="fang" vertex="0 0 0 .2 0 0 0 .2 0 0 0 .6"/>
    <hfield name="hill" nrow="3" ncol="3" size=".3 .3 .3 .1" elevation="0 0 0 0 1 0 0 0 0"/>
    <hfield name="dune" nrow="2" ncol="2" size=".2 .2 .2 .1" elevation="0 1 0 0"/>
  </asset>
  <worldbody>
    <light pos="1 -1 3" dir="-1 1 -3" directional="true"/><light pos="-1 -1 2" dir="1 1 -2"/>
    {camera}<camera name="front" pos="0 -2 .8" xyaxes="1 0 0 0 .2 1"/>
    <geom name="floor" type="plane" size="{floor}" material="grid"/>
    <geom name="ball" size=".2" pos="0 0 .7" rgba="1 .4 .1 1"/>
    <geom name="die" type="box" size=".15 .15 .15" pos=".1 -.6 .15" material="dice"/>
    <geom type="mesh" mesh="tooth" pos="-.7 -.4 0" contype="0" conaffinity="0"/>
    <geom type="mesh" mesh="fang" pos=".6 -.4 0"/>
    <geom type="hfield" hfield="hill" pos="-.2 0 .1"/><geom type="hfield" hfield="dune" pos=".4 .2 .1"/>
    {flex}
  </worldbody>
  <deformable>{skin}</deformable>
</mujoco>
"""


def model_of(mujoco, **parts):
    usual = {"floor": "1.5 1.5 .5", "camera": "", "flex": "", "skin": ""}
    return mujoco.MjModel.from_xml_string(SCENE.format(**usual | parts))


def change(model, path, index, value):
    if index is None:
        owner, _, name = path.rpartition(".")
        setattr(operator.attrgetter(owner)(model), name, value)
    else:
        operator.attrgetter(path)(model)[index] = value


def foggy(mujoco, model, count, compute="cpu"):
    renderer = gb.mujoco.BatchRenderer(model, count, HEIGHT, WIDTH, compute=compute)
    renderer.scene.flags[mujoco.mjtRndFlag.mjRND_FOG] = True
    return renderer


def assert_right(mujoco, renderer, worlds, camera="front"):
    expected = by_mujoco(mujoco, worlds, camera, renderer.scene_option, renderer.scene.flags)
    assert_equal(renderer.render(worlds, camera, **EVERYTHING), expected)
    return expected[0]


# Each changes the picture. After the first four, MuJoCo itself takes them from a model only as it makes a context.
NOTICED = [
    ("geom_rgba", 1, (0, 0, 1, 1)),
    ("geom_size", (1, 0), 0.3),
    ("light_diffuse", 0, (1, 0, 0)),
    ("cam_fovy", 0, 60),
    ("geom_size", (0, 0), 0.7),
    ("geom_type", 2, 0),
    ("mat_texid", (0, 1), 2),
    ("mat_texrepeat", 0, (5, 1)),
    ("mat_texuniform", 0, True),
    ("hfield_data", 1, 1),
    ("hfield_data", 9, 1),
    ("hfield_size", (0, 2), 0.6),
    ("stat.extent", None, 3),
    ("vis.map.fogstart", None, 0.1),
    ("vis.map.fogend", None, 2),
    ("vis.rgba.fog", 0, 1),
    ("vis.map.shadowclip", None, 0.2),
    ("vis.map.shadowscale", None, 0.2),
    ("vis.quality.numslices", None, 4),
    ("vis.quality.numstacks", None, 8),
    ("vis.quality.numquads", None, 1),
]
ON_AN_ENDLESS_FLOOR = [("vis.map.zfar", None, 5), ("vis.map.haze", None, 0.9), ("vis.rgba.haze", 1, 0)]
UPLOADED = [
    ("tex_data", np.s_[:288], 255),
    ("tex_data", np.s_[-200:], 99),
    ("mesh_vert", (0, 0), 0.5),
    ("mesh_vert", (-1, 1), 0.4),
    ("skin_texcoord", 0, (0.5, 0.3)),
    ("skin_face", 0, (0, 1, 3)),
]


@on_each_machine
@pytest.mark.parametrize(
    ("changes", "parts"),
    [(NOTICED, {}), (ON_AN_ENDLESS_FLOOR, {"floor": "0 0 1"}), (UPLOADED, {"skin": SKIN})],
    ids=["noticed", "endless floor", "uploaded"],
)
def test_models_that_differ_in_one_thing_and_then_change(mujoco, compute, changes, parts):
    model = model_of(mujoco, **parts)
    worlds = [world_of(mujoco, copy.copy(model)) for _ in range(1 + len(changes))]
    with foggy(mujoco, model, len(worlds), compute) as renderer, foggy(mujoco, model, len(worlds), compute) as fresh:
        renderer.render(worlds, "front")
        for world, each in zip(worlds[1:], changes, strict=True):
            change(world.model, *each)
            if changes is UPLOADED:
                renderer.upload(world.model)
        expected = by_mujoco(mujoco, worlds, "front", flags=renderer.scene.flags)
        assert [each for each, rgb in zip(changes, expected[0][1:], strict=True) if (rgb == expected[0][0]).all()] == []
        assert_equal(renderer.render(worlds, "front", **EVERYTHING), expected)
        assert_equal(fresh.render(worlds[::-1], "front", **EVERYTHING), [each[::-1] for each in expected])


@on_each_machine
def test_worlds_of_different_structure(mujoco, compute):
    small = """<visual><quality shadowsize="64"/><map fogend="900"/></visual>
      <worldbody><camera name="front" pos="0 0 2"/><geom size=".3"/></worldbody>"""
    sky = '<asset><texture type="skybox" builtin="flat" width="2" height="2" rgb1="0 1 0"/></asset>'
    models = [
        model_of(mujoco, flex=FLEX.format(2)),
        mujoco.MjModel.from_xml_string(f"<mujoco>{small}</mujoco>"),
        model_of(mujoco, skin=SKIN, camera='<camera pos="0 0 9"/>'),
        mujoco.MjModel.from_xml_string(f"<mujoco>{sky}{small}</mujoco>"),
        model_of(mujoco, flex=FLEX.format(4), skin=BARE_SKIN + SKIN),
        model_of(mujoco),
    ]
    worlds = [world_of(mujoco, each) for each in models]
    with foggy(mujoco, models[0], len(worlds), compute) as renderer:
        assert how_many_differ(assert_right(mujoco, renderer, worlds)) == len(worlds)
        renderer.scene_option.flags[mujoco.mjtVisFlag.mjVIS_CONVEXHULL] = True
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_WIREFRAME] = True
        models[1].vis.global_.linewidth = 3
        assert_right(mujoco, renderer, worlds[::-1], -1)


def test_an_endless_floor_owes_nothing_to_the_world_before(mujoco):
    body = '<body mocap="true"><camera name="riding" pos="0 -2 .8" xyaxes="1 0 0 0 .2 1"/></body>'
    model = model_of(mujoco, floor="0 0 1", camera=body)
    near, far = world_of(mujoco, model), world_of(mujoco, model)
    far.mocap_pos[0, 0] = 100
    mujoco.mj_forward(model, far)
    (first, no_floor), (_, settled) = (by_mujoco(mujoco, each, "riding")[0] for each in ([near, far], [far, far]))
    assert (no_floor != settled).mean() > 0.3
    with gb.mujoco.BatchRenderer(model, 4, HEIGHT, WIDTH, compute="cpu") as renderer:
        rgb = renderer.render([far, near, near, far], "riding").rgb
    np.testing.assert_array_equal(rgb, [settled, first, first, settled])


def test_shadows_and_multisampling_are_the_constructor_s(mujoco):
    model, other = model_of(mujoco), model_of(mujoco)
    other.vis.quality.shadowsize, other.vis.quality.offsamples, other.vis.global_.offwidth = 8, 0, 1
    with gb.mujoco.BatchRenderer(model, 1, HEIGHT, WIDTH, compute="cpu") as renderer:
        batch = renderer.render([world_of(mujoco, other)], **EVERYTHING)
    assert_equal(batch, by_mujoco(mujoco, [world_of(mujoco, model)]))


def test_equal_assets_are_uploaded_once(mujoco, monkeypatch):
    uploads = Counter()
    for name in ("mjr_uploadTexture", "mjr_uploadMesh", "mjr_uploadHField"):
        upload = getattr(mujoco, name)
        monkeypatch.setattr(mujoco, name, lambda *words, upload=upload: uploads.update([upload]) or upload(*words))
    worlds = [world_of(mujoco, model_of(mujoco)) for _ in range(3)]
    worlds[1].model.tex_data[0] = worlds[2].model.mesh_vert[0, 0] = worlds[2].model.hfield_data[0] = 1
    with foggy(mujoco, worlds[0].model, 3) as renderer:
        renderer.render(worlds)
        worlds[0] = world_of(mujoco, model_of(mujoco))
        renderer.render(worlds)
        del worlds[1:]
        worlds[0] = world_of(mujoco, model_of(mujoco))  # The only model gives way to an equal one.
        assert_right(mujoco, renderer, worlds)
    assert list(uploads.values()) == [3 + 1, 2 + 1, 2 + 1]


def gl_objects(renderer):
    with renderer._context:
        names = "glIsTexture", "glIsList", "glIsBuffer", "glIsFramebuffer", "glIsRenderbuffer"
        kinds = [ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_uint)(current_binding().resolve(name)) for name in names]
        return [sum(map(exists, range(1, 20_000))) for exists in kinds]


def test_models_come_and_go_and_leave_nothing_behind(mujoco):
    def unlike_any_other(number):
        model = model_of(mujoco, skin=SKIN, flex=FLEX.format(2 + number))
        model.tex_data[:], model.vis.map.haze = 30 * number, 0.1 * number
        for array in (model.mesh_vert, model.hfield_data, model.geom_size, model.skin_texcoord):
            array *= 1 + number / 10
        return world_of(mujoco, model)

    lasting, counts = world_of(mujoco, model_of(mujoco)), []
    with foggy(mujoco, lasting.model, 2) as renderer:
        for number in range(6):
            renderer.render([unlike_any_other(number), lasting], **EVERYTHING)
            counts.append([*gl_objects(renderer), len(renderer._looks._scenes)])
        assert counts[3] == counts[4] == counts[5]
        assert_right(mujoco, renderer, [unlike_any_other(6), lasting])
        assert_right(mujoco, renderer, [lasting])
        assert gl_objects(renderer)[1] < counts[5][1]


@pytest.mark.parametrize("crowd", ["geoms", "decorations"])
def test_there_is_room_for_every_geom(mujoco, crowd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log when a scene is full.
    speck = '<geom type="box" size=".01 .01 .01" pos="9 9 9" contype="0" conaffinity="0"/>'
    specks = speck * (10_000 if crowd == "geoms" else 2600)
    model = mujoco.MjModel.from_xml_string(f"""<mujoco>
      <visual><quality shadowsize="0" offsamples="0" numslices="3" numstacks="2" numquads="1"/></visual>
      <worldbody><camera pos="0 0 2"/>{specks}<body><geom name="last" size=".5"/></body></worldbody>
    </mujoco>""")
    worlds = [world_of(mujoco, model)]
    with gb.mujoco.BatchRenderer(mujoco.MjModel.from_xml_string("<mujoco/>"), 1, 9, 9, compute="cpu") as renderer:
        if crowd == "decorations":
            renderer.scene_option.frame = mujoco.mjtFrame.mjFRAME_GEOM
        _, depth, objects = renderer.render(worlds, 0, **EVERYTHING)
    assert model.geom("last").id in objects[objects[..., 1] == int(mujoco.mjtObj.mjOBJ_GEOM), 0]
    assert 0 < depth[0, 4, 3] < 2


def test_a_model_past_mujoco_s_limits_is_refused(mujoco):
    materials = "".join(f'<material name="{number}"/>' for number in range(1000))
    crowded = mujoco.MjModel.from_xml_string(f"<mujoco><asset>{materials}</asset></mujoco>")
    with foggy(mujoco, model_of(mujoco), 1) as renderer, pytest.raises(gb.ArgumentError, match="1000 materials"):
        renderer.render([world_of(mujoco, crowded)])

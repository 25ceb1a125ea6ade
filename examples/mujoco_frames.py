"""Read MuJoCo's colour and depth as tensors. With no display, run it with MUJOCO_GL=egl."""

import mujoco
import torch

import gfxbridge as gb

WIDTH, HEIGHT = 320, 240
model = mujoco.MjModel.from_xml_string(f"""
<mujoco><visual><global offwidth="{WIDTH}" offheight="{HEIGHT}"/></visual><worldbody>
  <light pos="1 -1 3"/><geom type="plane" size="1 1 .1" rgba=".3 .5 .7 1"/>
  <body pos="0 0 .4" euler="20 30 0"><freejoint/><geom type="box" size=".2 .2 .2" rgba="1 .4 .1 1"/></body>
</worldbody></mujoco>""")
data, scene, view = mujoco.MjData(model), mujoco.MjvScene(model, maxgeom=100), mujoco.MjrRect(0, 0, WIDTH, HEIGHT)
gl = mujoco.GLContext(WIDTH, HEIGHT)
gl.make_current()
context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)

with gb.connect(compute="cuda" if torch.cuda.is_available() else "cpu") as bridge:
    frames = [bridge.share(gb.gl.Framebuffer(context.offFBO, part), access="r") for part in ("color", "depth")]
    mujoco.mj_step(model, data)
    mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, mujoco.MjvCamera(), mujoco.mjtCatBit.mjCAT_ALL, scene)
    mujoco.mjr_render(view, scene, context)
    colour, depth = map(torch.from_dlpack, bridge.read(*frames, flip=True, channels=["RGB", None]))  # near is 1
    print(f"colour {tuple(colour.shape)} {colour.dtype}, depth {tuple(depth.shape)} {depth.dtype}")
context.free()
gl.free()

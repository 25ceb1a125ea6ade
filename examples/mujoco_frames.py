"""Render many MuJoCo worlds into one tensor, in one hand-off. With no display, run it with MUJOCO_GL=egl."""

import mujoco
import torch

import gfxbridge as gb

COUNT, WIDTH, HEIGHT = 8, 160, 120
model = mujoco.MjModel.from_xml_string("""
<mujoco><visual><quality shadowsize="512"/></visual><worldbody>
  <light pos="1 -1 3"/><geom type="plane" size="1 1 .1" rgba=".3 .5 .7 1"/>
  <body pos="0 0 .8" euler="20 30 0"><freejoint/><geom type="box" size=".2 .2 .2" rgba="1 .4 .1 1"/></body>
</worldbody></mujoco>""")
worlds = [mujoco.MjData(model) for _ in range(COUNT)]
scene, camera, view = mujoco.MjvScene(model, maxgeom=100), mujoco.MjvCamera(), mujoco.MjrRect(0, 0, WIDTH, HEIGHT)
mujoco.mjv_defaultFreeCamera(model, camera)
gl = mujoco.GLContext(WIDTH, HEIGHT)
gl.make_current()
context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)

with gb.connect(compute="cuda" if torch.cuda.is_available() else "cpu") as bridge:
    # MuJoCo draws in a corner of a larger, multisampled framebuffer.
    attachments = [bridge.share(gb.gl.Framebuffer(context.offFBO, part), access="r") for part in ("color", "depth")]
    batches = [bridge.frames(attachment[:HEIGHT, :WIDTH], COUNT) for attachment in attachments]
    for slot, world in enumerate(worlds):
        mujoco.mj_step(model, world, 1 + 30 * slot)
        mujoco.mjv_updateScene(model, world, mujoco.MjvOption(), None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene)
        mujoco.mjr_render(view, scene, context)
        for frames in batches:
            frames.capture(slot)
    colour, depth = map(torch.from_dlpack, bridge.read(*batches, flip=True, channels=["RGB", None]))  # near is 1
    print(f"colour {tuple(colour.shape)} {colour.dtype}, depth {tuple(depth.shape)} {depth.dtype}")
context.free()
gl.free()

"""Paint a Panda3D model's texture with OpenCL."""

import pyopencl as cl
from direct.showbase.ShowBase import ShowBase
from panda3d.core import Texture, load_prc_file_data

import gfxbridge as gb

load_prc_file_data("", "audio-library-name null")
base = ShowBase()
texture = Texture("stripes")
texture.setup_2d_texture(256, 256, Texture.T_unsigned_byte, Texture.F_rgba8)
ball = base.loader.load_model("models/smiley")
ball.set_texture(texture, 1)
ball.set_pos_hpr((0, 5, 0), (0, 40, 0))
ball.reparent_to(base.render)
base.graphics_engine.render_frame()  # Panda3D makes its GL textures when it first draws.

bridge = gb.connect(compute="opencl")
skin = bridge.share(texture, access="w")  # uint8, (256, 256, 4)
source = """kernel void paint(global uchar4 *p, int t) {
    int x = get_global_id(0), y = get_global_id(1); p[y * 256 + x] = (uchar4)(8 * (x + y + t), y, 255 - y, 255); }"""
paint = cl.Program(bridge.context, source).build().paint
paint.set_scalar_arg_dtypes([None, "i4"])

for frame in range(10):
    with skin.acquire(discard=True) as view:
        paint(bridge.queue, (256, 256), None, view.data, frame)
    base.task_mgr.step()
print(skin.route)

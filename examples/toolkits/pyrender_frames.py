"""Read pyrender's colour and depth into OpenCL arrays. Run it with PYOPENGL_PLATFORM=egl."""

import pyrender
import trimesh
from trimesh.transformations import rotation_matrix, translation_matrix

import gfxbridge as gb

NEAR, FAR = 1.0, 10.0
scene = pyrender.Scene(bg_color=(0.1, 0.2, 0.4), ambient_light=(0.1, 0.1, 0.1))
scene.add(pyrender.Mesh.from_trimesh(trimesh.creation.torus(1, 0.4)), pose=rotation_matrix(1, (1, 0.5, 0)))
scene.add(pyrender.PerspectiveCamera(yfov=0.8, znear=NEAR, zfar=FAR), pose=translation_matrix((0.3, 0.2, 4)))
scene.add(pyrender.DirectionalLight(color=(1.0, 0.7, 0.3), intensity=8))
renderer = pyrender.OffscreenRenderer(320, 240)
renderer._renderer._read_main_framebuffer = lambda scene, flags: None  # pyrender has no option to skip its readback.
renderer.render(scene)  # The first frame makes the framebuffer.

bridge = gb.connect(compute="opencl")
framebuffer = renderer._renderer._main_fb_ms
frames = [bridge.share(gb.gl.Framebuffer(framebuffer, part), access="r") for part in ("color", "depth")]

renderer.render(scene)
colour, depth = bridge.read(*frames, flip=True, channels=["RGB", None])
distance = NEAR * FAR / (FAR - depth * (FAR - NEAR)) * (depth < 1)  # 0 where nothing was drawn, as in pyrender
print(f"colour {colour.shape}, distance {distance.shape}. {frames[0].route}")

"""Move a polyscope point cloud with OpenCL, inside the buffer that polyscope draws."""

import numpy as np
import polyscope as ps
from pyopencl.elementwise import ElementwiseKernel

import gfxbridge as gb

ps.init()
ps.set_ground_plane_mode("none")  # polyscope would place it by the points that it was given
x, z = np.mgrid[-1:1:48j, -1:1:48j].reshape(2, -1)
cloud = ps.register_point_cloud("pond", np.column_stack([x, 0 * x, z]), radius=0.006)
ps.look_at((1.8, 1.8, 1.8), (0, -0.2, 0))

bridge = gb.connect(compute="opencl")
points = bridge.share(cloud)  # float32, (2304, 3)
source = "float3 v = vload3(i, p); p[3 * i + 1] = sin(10 * length(v.xz) - t) / 8"
ripple = ElementwiseKernel(bridge.context, "float *p, float t", source)

for frame in range(10):
    with points.acquire() as view:  # When the block ends, polyscope is told to redraw.
        ripple(view, frame / 4, range=slice(len(view)))
    ps.frame_tick()
print(points.route)

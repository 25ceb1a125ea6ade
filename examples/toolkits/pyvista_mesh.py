"""Deform a PyVista mesh with OpenCL, inside the vertex buffer that VTK draws."""

import pyvista as pv
from pyopencl.elementwise import ElementwiseKernel

import gfxbridge as gb

plotter = pv.Plotter(window_size=(480, 480))
mesh = pv.Sphere(radius=1, theta_resolution=80, phi_resolution=80)
actor = plotter.add_mesh(mesh, color="orange")
plotter.show(interactive_update=True)  # VTK makes its buffers when it first draws.

bridge = gb.connect(compute="opencl")
points = bridge.share(actor)  # float32, (6242, 3)
source = "float3 v = normalize(vload3(i, p)); vstore3(v * (.85f + .15f * sin(7 * v.x + t) * sin(7 * v.z)), i, p)"
dent = ElementwiseKernel(bridge.context, "float *p, float t", source)

for frame in range(10):
    with points.acquire() as view:
        dent(view, frame / 4, range=slice(len(view)))
    plotter.update()
print(points.route)

"""A galaxy that torch moves and pygfx draws. On a GPU its points never visit the host."""

import pygfx
import torch
from rendercanvas.auto import RenderCanvas, loop

import gfxbridge as gb

gb.wgpu.enable()  # before wgpu makes its device
canvas = RenderCanvas(size=(640, 640), title="Galaxy")
renderer = pygfx.WgpuRenderer(canvas)
positions = pygfx.Buffer(nbytes=20_000 * 12, nitems=20_000, format="3xf4")
stars = pygfx.Points(pygfx.Geometry(positions=positions), pygfx.PointsMaterial(size=2, color="gold"))
shared = gb.connect(renderer.device, arrays="torch").share(positions)

radius, angle, arm = torch.rand(3, 20_000, device="cuda" if torch.cuda.is_available() else "cpu")
angle += torch.pi * arm.round() - 6 * radius


@canvas.request_draw
def draw():
    angle.add_(0.01 / (0.5 + radius))
    shared.write(torch.stack([radius * angle.cos(), radius * angle.sin(), radius / 2], dim=1))
    renderer.render(stars, pygfx.NDCCamera())
    canvas.request_draw()


loop.run()

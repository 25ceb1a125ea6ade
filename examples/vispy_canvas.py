"""Move the points of a vispy VertexBuffer with OpenCL."""

import numpy as np
from vispy import app, gloo

import gfxbridge as gb

canvas = app.Canvas(size=(256, 256), show=True, app="glfw")
program = gloo.Program(
    "attribute vec2 p; void main() { gl_Position = vec4(p, 0.0, 1.0); }",
    "void main() { gl_FragColor = vec4(1.0); }",
)
program["p"] = corners = gloo.VertexBuffer(np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]], "f4"))

square = gb.connect(compute="opencl").share(corners, dtype="f4", shape=(4, 2))  # runs vispy's queued commands
with square.acquire() as points:
    points *= 0.5

gloo.set_viewport(0, 0, *canvas.physical_size)
gloo.clear("black")
program.draw("triangle_strip")
print(f"The square covers {(gloo.read_pixels()[..., 0] > 0).mean():.0%} of the canvas.")

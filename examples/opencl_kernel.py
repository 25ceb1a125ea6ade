"""Move particles with an OpenCL kernel, inside the vertex buffer that GL draws."""

import moderngl
import numpy as np
import pyopencl as cl

import gfxbridge as gb

gl = moderngl.create_context(standalone=True, backend="egl")
start = np.random.default_rng(0).uniform(-1, 1, (100_000, 2)).astype("f4")
vertices, target = gl.buffer(start), gl.simple_framebuffer((256, 256))
program = gl.program(
    vertex_shader="#version 330\nin vec2 p; void main() { gl_Position = vec4(p, 0, 1); }",
    fragment_shader="#version 330\nout vec4 colour; void main() { colour = vec4(1); }",
)
points = gl.vertex_array(program, [(vertices, "2f", "p")], mode=moderngl.POINTS)

bridge = gb.connect(compute="opencl")
particles = bridge.share(vertices, dtype="f4", shape=start.shape)
source = "kernel void pull(global float2 *p) { int i = get_global_id(0); p[i] = mix(p[i], normalize(p[i]) / 2, .5f); }"
pull = cl.Program(bridge.context, source).build().pull

target.use()
for _ in range(20):
    with particles.acquire() as p:
        pull(bridge.queue, (len(start),), None, p.data)
    target.clear()
    points.render()  # sees the kernel's result, with no finish()
print(f"The particles now light {target.read(components=1).count(255)} pixels. {particles.route}")

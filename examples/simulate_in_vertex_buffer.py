"""Simulate with torch inside the vertex buffer that GL draws."""

import moderngl
import torch

import gfxbridge as gb

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
with gb.gl.Context(compute=device) as context:
    gl = context.moderngl
    program = gl.program(
        vertex_shader="#version 330\nin vec2 p; void main() { gl_Position = vec4(p, 0, 1); }",
        fragment_shader="#version 330\nout vec4 colour; void main() { colour = vec4(1); }",
    )
    particles = gb.connect(compute=device).buffer((100_000, 2), "f4")  # one allocation, seen by both sides
    particles.write(torch.randn(particles.shape, device=device))
    vertices = gl.external_buffer(particles.name, 100_000 * 8)
    points = gl.vertex_array(program, [(vertices, "2f", "p")], mode=moderngl.POINTS)

    target = gl.simple_framebuffer((256, 256))
    target.use()
    for _ in range(20):
        with particles.acquire() as view:
            p = torch.from_dlpack(view)  # valid only inside this block
            p.lerp_(p / p.norm(dim=1, keepdim=True) / 2, 0.5)
        target.clear()
        points.render()  # sees torch's result, with no synchronize()
    print(f"The particles now light {target.read(components=1).count(255)} pixels. {particles.route}")

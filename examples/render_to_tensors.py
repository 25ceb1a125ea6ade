"""Render eight multisampled cameras, then fetch all their colour and depth in one hand-off."""

import moderngl
import torch

import gfxbridge as gb

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
with gb.gl.Context(compute=device) as context:
    gl = context.moderngl
    program = gl.program(
        vertex_shader="""#version 330
            uniform float turn; out vec3 tint;
            void main() { float a = turn + 2.094 * gl_VertexID; tint = mat3(1)[gl_VertexID];
                          gl_Position = vec4(sin(a), cos(a), -0.5, 1); }""",
        fragment_shader="#version 330\nin vec3 tint; out vec4 colour; void main() { colour = vec4(tint, 1); }",
    )
    triangle, size = gl.vertex_array(program, []), (256, 256)
    cameras = [gl.simple_framebuffer(size, samples=4) for _ in range(8)]

    bridge = gb.connect(compute=device)
    colours = bridge.share(cameras, access="r")
    depths = bridge.share([gb.gl.Framebuffer(camera.glo, "depth") for camera in cameras], access="r")

    gl.enable(moderngl.DEPTH_TEST)
    for number, camera in enumerate(cameras):
        camera.use()
        camera.clear()
        program["turn"] = number / 4
        triangle.render(vertices=3)
    colour, depth = map(torch.from_dlpack, bridge.read(colours, depths, layout="CHW", flip=True, dtype="f4"))
    print(f"colour {tuple(colour.shape)}, depth {tuple(depth.shape)} from {depth.min():.2f} to {depth.max():.2f}")

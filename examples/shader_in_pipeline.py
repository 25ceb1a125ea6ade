"""Use a fragment shader as one stage of a torch pipeline."""

import moderngl
import torch

import gfxbridge as gb

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
index = gb.egl_device_index(device) if device.type == "cuda" else 0
gl = moderngl.create_context(standalone=True, backend="egl", device_index=index)
program = gl.program(
    vertex_shader="""#version 330
        out vec2 at;
        void main() { at = 2 * vec2(gl_VertexID & 1, gl_VertexID >> 1); gl_Position = vec4(2 * at - 1, 0, 1); }""",
    fragment_shader="""#version 330
        uniform sampler2D frame; in vec2 at; out vec4 colour;
        void main() { colour = texture(frame, vec2(1 - at.x, at.y)).bgra; }""",
)
before, after = (gl.texture((640, 360), 4, dtype="f4") for _ in range(2))
before.use()
gl.framebuffer(after).use()

bridge = gb.connect(compute=device)
source, result = bridge.share(before, access="w"), bridge.share(after, access="r")

frame = torch.rand(3, 360, 640, device=device)
source.write(frame, layout="CHW")
gl.vertex_array(program, []).render(vertices=3)
shaded = result.read(torch.empty_like(frame), layout="CHW")
print("Mirrored, with red and blue swapped:", torch.allclose(shaded, frame.flip(0, 2), atol=1e-2))

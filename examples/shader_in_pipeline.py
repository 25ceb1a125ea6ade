"""Use a shader as one stage of a torch pipeline."""

import torch

import gfxbridge as gb

mirror = gb.Shader("""
uniform float gain;
void mainImage(out vec4 colour, in vec2 at) {
    vec2 uv = at / iResolution.xy;
    colour = gain * texture(iChannel0, vec2(1.0 - uv.x, uv.y)).bgra;
}""")

frames = torch.rand(8, 3, 360, 640, device="cuda" if torch.cuda.is_available() else "cpu")
shaded = mirror(frames, layout="CHW", gain=2.0)
print("Mirrored, with red and blue swapped:", torch.allclose(shaded, 2 * frames.flip(1, 3), atol=1e-2))

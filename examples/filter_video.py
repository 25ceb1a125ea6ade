"""Run a shader over a video, from FFmpeg's decoder to its encoder, into lake.mp4. Name a file, or get a test card."""

import sys
from subprocess import PIPE, Popen

import moderngl
import numpy as np

import gfxbridge as gb

gl = moderngl.create_context(standalone=True, backend="egl")
program = gl.program(
    vertex_shader="""#version 330
        out vec2 at;
        void main() { at = 2 * vec2(gl_VertexID & 1, gl_VertexID >> 1); gl_Position = vec4(2 * at - 1, 0, 1); }""",
    fragment_shader="""#version 330
        uniform sampler2D frame; in vec2 at; out vec4 colour;  // The lower half becomes a lake.
        void main() { colour = texture(frame, at.y < 0.5 ? at : vec2(at.x + sin(at.y * 99) / 99, 1 - at.y)); }""",
)
before, after, triangle = gl.texture((640, 360), 4), gl.texture((640, 360), 4), gl.vertex_array(program, [])
before.repeat_x = False
before.use()
gl.framebuffer(after).use()
bridge = gb.connect()
source, result = bridge.share(before, access="w"), bridge.share(after, access="r")

video = ["-i", sys.argv[1]] if sys.argv[1:] else ["-f", "lavfi", "-i", "testsrc2=d=1"]
ffmpeg, raw = ["ffmpeg", "-v", "error"], ["-f", "rawvideo", "-pix_fmt", "nv12", "-s", "640x360", "-r", "25"]
decoder = Popen([*ffmpeg, *video, "-vf", "scale=640:360:out_color_matrix=bt709:out_range=tv", *raw, "-"], stdout=PIPE)
tags = ["-colorspace", "bt709", "-color_range", "tv", "-chroma_sample_location", "center"]  # H.264 assumes the left.
encoder = Popen([*ffmpeg, *raw, *tags, "-i", "-", "-y", "lake.mp4"], stdin=PIPE)
frame = np.empty((360 * 3 // 2, 640), np.uint8)
with encoder, decoder:
    assert decoder.stdout and encoder.stdin
    while data := decoder.stdout.read(frame.size):
        source.write(np.frombuffer(data, np.uint8).reshape(frame.shape), channels="NV12")
        triangle.render(vertices=3)
        encoder.stdin.write(result.read(out=frame, channels="NV12").data)
sys.exit(decoder.returncode or encoder.returncode)

"""The draws of a timed frame: a texture over the whole target, or points."""

COVER = """#version 330
out vec2 place;
void main() { place = vec2(gl_VertexID % 2, gl_VertexID / 2) * 2.0; gl_Position = vec4(place * 2.0 - 1.0, 0, 1); }"""
SAMPLE = """#version 330
uniform sampler2D image; in vec2 place; out vec4 colour; void main() { colour = texture(image, place); }"""
PLOT = "#version 330\nin vec4 point; void main() { gl_Position = vec4(sin(point.xy + gl_VertexID), 0, 1); }"
WHITE = "#version 330\nout vec4 colour; void main() { colour = vec4(1); }"

"""From a user's source in Shadertoy's form to whole shaders. Each keeps the line numbers of that source."""

import math
import re
from collections.abc import Iterator

COVERING_TRIANGLE = """#version 300 es
void main() { gl_Position = vec4(4 * (gl_VertexID & 1) - 1, 2 * (gl_VertexID & 2) - 1, 0, 1); }
"""
GROUP_SIDE = 8
CHANNELS = tuple(f"iChannel{number}" for number in range(4))

# A driver may take a lower precision as leave to work in 16 bits.
_PRELUDE = f"""
#define mediump highp
#define lowp highp
#define HW_PERFORMANCE 1
precision highp float; precision highp int; precision highp sampler2D;
uniform vec3 iResolution, iChannelResolution[4];
uniform float iTime, iTimeDelta, iFrameRate, iSampleRate, iChannelTime[4];
uniform int iFrame;
uniform vec4 iMouse, iDate;
uniform sampler2D {", ".join(CHANNELS)};
vec4 gfxbridge_shade(vec2);
"""
# `main` comes before the user's source, out of the reach of its macros.
_FRAGMENT = f"""#version 300 es{_PRELUDE}
out vec4 gfxbridge_result;
void main() {{ gfxbridge_result = gfxbridge_shade(gl_FragCoord.xy); }}
"""
_COMPUTE = f"""#version 310 es{_PRELUDE}
layout(local_size_x = {GROUP_SIDE}, local_size_y = {GROUP_SIDE}) in;
layout(rgba32f, binding = 0) writeonly uniform highp image2D gfxbridge_result;
void main() {{
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    if (all(lessThan(at, imageSize(gfxbridge_result))))
        imageStore(gfxbridge_result, at, gfxbridge_shade(vec2(at) + 0.5));
}}
"""
# From about 3,900 pixels, float32 coordinates can miss a texel's centre by enough for NVIDIA to mix in its neighbour.
LARGE_SIDE = 3072
_CENTRED = """
vec4 gfxbridge_texture(sampler2D image, vec2 uv) {
    vec2 size = vec2(textureSize(image, 0)), at = uv * size, texel = floor(at);
    bool is_centre = all(lessThan(abs(at - texel - 0.5), size / 2097152.0)) && uv == clamp(uv, 0.0, 1.0);
    return is_centre ? texelFetch(image, ivec2(texel), 0) : textureLod(image, uv, 0.0);
}
vec4 gfxbridge_texture(sampler2D image, vec2 uv, float bias) { return gfxbridge_texture(image, uv); }
#define texture gfxbridge_texture
#line 1
"""
_CALL = """
vec4 gfxbridge_shade(vec2 gfxbridge_at) {
    vec4 gfxbridge_colour = vec4(0); mainImage(gfxbridge_colour, gfxbridge_at); return gfxbridge_colour;
}
"""

_COMMENT = re.compile(r"/\*.*?\*/|//(?:\\\n|[^\n])*", re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|.)*", re.MULTILINE)
_TOKEN = re.compile(r"\w+|\S")
_NUMERIC_TYPE = re.compile(r"float|u?int|bool|[iub]?vec(?P<length>[234])|mat(?P<columns>[234])(?:x(?P<rows>[234]))?")
_MEMBERS = re.compile(r"\b(?:struct|uniform)(?:\s+\w+)?\s*\{[^}]*\}")
_TYPE = r"(?:(?:high|medium|low)p\s+)?(?P<type>\w+(?:\s*\[\w*\])?)(?=\s*\b[A-Za-z_])"
_VARIABLE = re.compile(rf"(?:^|[;{{}}]|\bfor\s*\()\s*{_TYPE}")
_UNIFORM = re.compile(rf"\buniform\s+{_TYPE}")
_FRAGMENT_ONLY = re.compile(r"\b(dFd[xy]|fwidth|discard|gl_\w+)\b")


def cleaned(source: str) -> str:
    """Comments are emptied, since some drivers reject what is not ASCII even there."""
    source = re.sub(r"\r\n?", "\n", source.removeprefix("\ufeff"))
    return _COMMENT.sub(lambda comment: "/*" + "\n" * comment[0].count("\n") + "*/", source)


def as_fragment_shader(source: str) -> str:
    return f"{_FRAGMENT}#line 1\n{source}\n{_CALL}"


def as_compute_shader(source: str) -> str | None:
    """None if it needs its neighbours' values, or anything else that only a fragment has."""
    return None if _FRAGMENT_ONLY.search(source) else f"{_COMPUTE}#line 1\n{source}\n{_CALL}"


def for_large_images(source: str) -> str:
    """`texture` then returns a texel as it is wherever rounding alone has moved the coordinates off its centre."""
    return _CENTRED + source


def zero_initialised(source: str) -> str:
    """WebGL starts variables at zero, and published shaders count on it. In GL they start undefined."""
    pieces, copied = [], 0
    for kind, name, rest in _declarators(source, uniform=False):
        if not rest and _NUMERIC_TYPE.fullmatch(kind):
            pieces += [source[copied : name.end()], f" = {kind}(0)"]
            copied = name.end()
    return re.sub(r"(\bmainImage\s*\(\s*)out\b", r"\1inout", "".join([*pieces, source[copied:]]))


def declared_uniforms(source: str) -> dict[str, int | None]:
    """How many numbers each takes, where the text says so. The driver lists only what it has not optimised away."""
    counts: dict[str, int | None] = {}
    for kind, name, rest in _declarators(f"{_PRELUDE}{source}", uniform=True):
        numeric, length = _NUMERIC_TYPE.fullmatch(kind), re.fullmatch(r"(?:\[(\w+)\])?", rest)
        digits = length and (length[1] or "1")
        if digits and (
            constant := re.search(rf"(?:#define {digits} +|\bint {digits} *= *)(\d+) *(?:;|$)", source, re.M)
        ):
            digits = constant[1]
        if numeric and digits and digits.isdecimal() and name[0] not in counts:
            sides = numeric["length"], numeric["columns"], numeric["rows"] or numeric["columns"], digits
            counts[name[0]] = math.prod(int(side or 1) for side in sides)
        else:
            counts[name[0]] = None
    return counts


def _declarators(source: str, *, uniform: bool) -> Iterator[tuple[str, re.Match[str], str]]:
    """The type, the name and what follows the name, for each plain variable or each uniform."""
    code = _MEMBERS.sub(_blank, _DIRECTIVE.sub(_blank, _COMMENT.sub(_blank, source)))
    for start in (_UNIFORM if uniform else _VARIABLE).finditer(code):
        name, rest, depth = None, "", 0
        for token in _TOKEN.finditer(code, start.end()):
            if name is None:
                name = token
            elif not depth and token[0] in ",;":
                yield start["type"], name, rest
                name, rest = None, ""
                if token[0] == ";":
                    break
            elif not rest and token[0] not in "=[":
                break  # It is a function, or no declaration.
            else:
                depth += (token[0] in "([") - (token[0] in ")]")
                rest += token[0]


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])

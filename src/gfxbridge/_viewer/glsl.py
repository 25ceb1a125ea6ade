"""The viewer's shaders. Each fragment shader follows a `header`, which says how the picture's texture is read."""

from gfxbridge._viewer.grid import GAP

# The side of the block of texels that each step of a reduction makes one.
BLOCK = 8
# Anything beyond this counts as infinite, as float32's maximum often stands for "no value". GLSL's division is
# accurate only up to 2 ** 126, which a range then stays within.
LARGEST = 1e37

COVERING_TRIANGLE = """#version 330
out vec2 place;
flat out int instance;
void main() {
    place = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0;
    instance = gl_InstanceID;
    gl_Position = vec4(place * 2.0 - 1.0, 0.0, 1.0);
}
"""


def header(dtype: str, is_grey: bool, is_batch: bool) -> str:
    prefix = "" if dtype[0] == "f" else dtype[0]
    return f"""#version 330
uniform {prefix}sampler2D{"Array" * is_batch} picture;
vec4 fetch(ivec2 at, int image) {{
    vec4 texel = vec4(texelFetch(picture, {"ivec3(at, image)" if is_batch else "at"}, 0));
    return {"vec4(texel.rrr, 3e38)" if is_grey else "texel"};
}}
// By its bits, since a compiler may assume that every float is a number.
bool is_nan(float value) {{ return (floatBitsToUint(value) & 0x7FFFFFFFu) > 0x7F800000u; }}
"""


# Enlarged texels stay square. Shrunk ones are averaged here, because mip levels would reallocate a shared texture.
# Colours are averaged and not values, so that the edge between two labels does not show a third.
# `origin` is the pixel at the picture's top left, and `footprint` is the step in texels from one pixel to the next.
DRAW = f"""
uniform sampler2D palette, extremes;
uniform vec2 limits, extent, origin, footprint;
uniform float opaque;
uniform int images, columns, is_auto, colours;
out vec4 colour;
float low, high;

float scaled(float value) {{
    return is_nan(value) ? 0.0 : clamp((value - low) / (high == low ? 1.0 : high - low), 0.0, 1.0);
}}

vec4 mapped(float value) {{
    // A label lies exactly on its colour's lower edge, which the division may just miss.
    int index = min(int(scaled(value) * float(colours) * 1.000001), colours - 1);
    if (value < min(low, high) || value > max(low, high)) index = colours + int((value > low) != (high < low));
    return texelFetch(palette, ivec2(is_nan(value) ? colours + 2 : index, 0), 0);
}}

vec3 shade(ivec2 at) {{
    ivec2 size = textureSize(picture, 0).xy, cell = at / (size + {GAP}), inside = at - cell * (size + {GAP});
    int image = cell.y * columns + cell.x;
    if (image >= images || any(greaterThanEqual(inside, size))) return vec3(0.0);
    vec4 texel = fetch(inside, image);
    float alpha = is_nan(texel.a) ? 0.0 : clamp(texel.a / opaque, 0.0, 1.0);
    vec4 shown = colours > 0 ? mapped(texel.r) : vec4(scaled(texel.r), scaled(texel.g), scaled(texel.b), alpha);
    return shown.rgb * shown.a;
}}

void main() {{
    vec2 found = texelFetch(extremes, ivec2(0), 0).xy * vec2(-1.0, 1.0);
    vec2 range = is_auto == 0 ? limits : found.x <= found.y ? found : vec2(0.0, 1.0);
    low = range.x, high = range.y;
    vec2 centre = (gl_FragCoord.xy - origin) * footprint;
    int taps = int(clamp(ceil(footprint.x - 0.01), 1.0, 8.0));
    vec3 sum = vec3(0.0);
    for (int i = 0; i < taps * taps; i++) {{
        vec2 offset = (vec2(i % taps, i / taps) + 0.5) / float(taps) - 0.5;
        sum += shade(ivec2(clamp(centre + offset * abs(footprint), vec2(0.0), extent - 1.0)));
    }}
    colour = vec4(sum / float(taps * taps), 1.0);
}}
"""

# The least value is kept negated, so that one blend equation, MAX, merges both extremes over a batch.
_REDUCE = f"""
flat in int instance;
out vec4 result;
void main() {{
    ivec2 first = ivec2(gl_FragCoord.xy) * {BLOCK}, last = textureSize(picture, 0).xy - 1;
    vec2 most = vec2(-{LARGEST});
    for (int i = 0; i < {BLOCK * BLOCK}; i++)
        most = widened(most, fetch(min(first + ivec2(i % {BLOCK}, i / {BLOCK}), last), instance));
    result = vec4(most, 0.0, 1.0);
}}
"""
REDUCE_VALUES = f"""
vec2 widened(vec2 most, vec4 texel) {{
    for (int c = 0; c < 3; c++)
        if (!is_nan(texel[c]) && abs(texel[c]) <= {LARGEST}) most = max(most, vec2(-texel[c], texel[c]));
    return most;
}}{_REDUCE}"""
REDUCE_EXTREMES = f"vec2 widened(vec2 most, vec4 texel) {{ return max(most, texel.xy); }}{_REDUCE}"

"""The text of the compute shaders that move texels, or bytes, to and from storage buffer 0.

A dispatch moves a box, and each z of its work groups is one slice. `size` is the box's width and height and its first
byte in the buffer. `corners` is where it starts in the texture. With several units, each slice is another texture.
"""

import math
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from gfxbridge._core.formats import Encoding, Format
from gfxbridge._core.packed import Packing
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.copy import packed_glsl
from gfxbridge._graphics.gl.objects.textures import CUBE_FACES
from gfxbridge._graphics.gl.state.settings import IMAGE_UNIT

SIZE, CORNERS = 0, 1  # the uniforms' locations
# Work groups, as large as ES promises. A tile's invocations move two rows each.
TILE, LINE = (32, 4), 128

# By texel size: the unsigned image format that sees the bits unchanged.
RAW_FORMATS = {
    1: (GL.R8UI, "r8ui"),
    2: (GL.R16UI, "r16ui"),
    4: (GL.R32UI, "r32ui"),
    8: (GL.RG32UI, "rg32ui"),
    16: (GL.RGBA32UI, "rgba32ui"),
}
_ELEMENTS = {4: "uint", 8: "uvec2", 16: "uvec4"}
# Each target's GLSL suffix, and its coordinate from the ivec3 `p`.
_TARGETS = {
    GL.TEXTURE_1D: ("1D", "p.x"),
    GL.TEXTURE_1D_ARRAY: ("1DArray", "p.xy"),
    GL.TEXTURE_2D: ("2D", "p.xy"),
    GL.TEXTURE_RECTANGLE: ("2DRect", "p.xy"),
    GL.TEXTURE_2D_ARRAY: ("2DArray", "p"),
    GL.TEXTURE_3D: ("3D", "p"),
}
# By target: the coordinate of the middle of texel `p`, given `extent` as textureSize has it.
MIDDLES = {
    GL.TEXTURE_2D: "(vec2(p.xy) + 0.5) / vec2(extent)",
    GL.TEXTURE_2D_ARRAY: "vec3((vec2(p.xy) + 0.5) / vec2(extent.xy), p.z)",
    GL.TEXTURE_3D: "(vec3(p) + 0.5) / vec3(extent)",
}
# The direction of each face's texel at (s, t) in -1…1.
_FACE_DIRECTIONS = ("1, -t, -s", "-1, -t, s", "s, 1, t", "s, -1, -t", "s, -t, 1", "-s, -t, -1")

_HEAD = """
layout(local_size_x = {group[0]}, local_size_y = {group[1]}) in;
layout(std430, binding = 0) buffer Words {{ {element} words[]; }};
layout(location = 0) uniform uvec4 size;
#define SLICE gl_WorkGroupID.z
#define IN_LINE (gl_GlobalInvocationID.y * gl_NumWorkGroups.x * gl_WorkGroupSize.x + gl_GlobalInvocationID.x)
"""

_PLACES = """
layout(location = 1) uniform uvec4 corners[{units}];
ivec3 place(uvec2 at) {{ return ivec3(corners[{unit}].xyz + uvec3(at, {z})); }}
uint byte_of(uvec2 at) {{ return size.z + ((SLICE * size.y + at.y) * size.x + at.x) * {texel}u; }}
"""

# Two rows at a time keep more loads in flight. An odd last row is moved twice.
_BY_TEXEL = """
void main() {{
    uvec2 upper = gl_GlobalInvocationID.xy * uvec2(1, 2), lower = uvec2(upper.x, min(upper.y + 1u, size.y - 1u));
    if (upper.x >= size.x || upper.y >= size.y) return;
    uvec4 first = {get}(upper), second = {get}(lower);
    {put}(upper, first);
    {put}(lower, second);
}}
"""

# For texels that do not fill the buffer's words: each invocation takes a run of them that does. The words at either end
# of a slice may be shared with the next slice.
_BY_RUN = """
void main() {{
    uint first = byte_of(uvec2(0)) / {texel}u, count = size.x * size.y, run = first / {run}u + IN_LINE;
    if (run * {run}u >= first + count) return;
    uint bits[{words}], ours[{words}];
    for (int w = 0; w < {words}; w++) bits[w] = ours[w] = 0u;
    for (int k = 0; k < {run}; k++) {{
        uint texel = run * {run}u + uint(k) - first;
        if (texel >= count) continue;
        uvec4 v = load(uvec2(texel % size.x, texel / size.x));
        for (int c = 0; c < {texel} / {channel}; c++) {{
            int b = k * {texel} + c * {channel};
            bits[b / 4] |= v[c] << b % 4 * 8;
            ours[b / 4] |= {mask}u << b % 4 * 8;
        }}
    }}
    for (int w = 0; w < {words}; w++) {{
        uint at = run * {words}u + uint(w);
        if (ours[w] == ~0u) {{
            words[at] = bits[w];
        }} else if (ours[w] != 0u) {{
            atomicAnd(words[at], ~ours[w]);
            atomicOr(words[at], bits[w]);
        }}
    }}
}}
"""

# packHalf2x16 may flush the smallest numbers to zero.
_HALF_BITS = """
uint half_bits(float v) {
    if (!(abs(v) < 0.00006103515625)) return packHalf2x16(vec2(v, 0.0));
    return floatBitsToUint(v) >> 16 & 0x8000u | uint(abs(v) * 16777216.0);
}
"""

# Here `size` is the number of elements, the first to read and the first to write.
_BETWEEN_BUFFERS = """
layout(std430, binding = 1) buffer Copies {{ {element} copies[]; }};
void main() {{
    if (IN_LINE < size.x) copies[size.z + IN_LINE] = words[size.y + IN_LINE];
}}
"""

# Here `size` is the number of texels, and the first of their channels in `words`. An invocation has one of `held`.
_PACKED_TEXELS = """
layout(std430, binding = 1) buffer Held {{ uint held[]; }};
void main() {{
    uint first = IN_LINE * {together}u, bits = 0u;
    if (first >= size.x) return;
    for (uint k = 0u; k < {together}u && first + k < size.x; k++) {{
        uint at = size.y + (first + k) * {channels}u;
        uvec4 v = {decoded};
        for (uint c = 0u; c < {channels}u; c++) {moved};
        {encoded}
    }}
    {kept}
}}
"""


class Via(Enum):
    RAW_IMAGE = auto()  # an image unit, in one of `RAW_FORMATS`
    SAMPLER = auto()  # a texture unit, outward only


class CopyShader(NamedTuple):
    """All that a shader's text depends on."""

    via: Via
    pixels: Format
    target: int
    outward: bool
    units: int = 1

    @property
    def run(self) -> int:
        """How many texels an invocation makes whole words of, or 0 if it moves each texel alone."""
        texel = self.pixels.texel_bytes
        return 4 // math.gcd(texel, 4) if self.outward and texel not in _ELEMENTS else 0

    @property
    def first_unit(self) -> int:
        return 0 if self.via == Via.SAMPLER else IMAGE_UNIT + 1 - self.units


def raw_format(pixels: Format) -> tuple[int, str]:
    """The one of `RAW_FORMATS` that has a texel's size."""
    return RAW_FORMATS[pixels.packing.word.itemsize if pixels.packing else pixels.texel_bytes]


def packed_texels(packing: Packing, *, outward: bool) -> str:
    """Between packed words in storage buffer 1 and their channels in buffer 0."""
    body = _PACKED_TEXELS.format(
        together=4 // packing.word.itemsize,
        channels=len(packing.fields),
        decoded="channels_of(held[IN_LINE] >> k * 16u)" if outward else "uvec4(0)",
        moved="words[at + c] = v[c]" if outward else "v[c] = words[at + c]",
        encoded="" if outward else "bits |= word_of(v) << k * 16u;",
        kept="" if outward else "held[IN_LINE] = bits;",
    )
    return _HEAD.format(group=(LINE, 1), element="uint") + packed_glsl.conversions(packing) + body


def between_buffers(element_bytes: int) -> str:
    return (_HEAD + _BETWEEN_BUFFERS).format(group=(LINE, 1), element=_ELEMENTS[element_bytes])


@cache
def source_of(shader: CopyShader) -> str:
    """`load` and `store` reach the texture, `unpack` and `pack` the buffer. All take a channel's bits as a uint."""
    texel = shader.pixels.texel_bytes
    channel = min(texel, 4) if shader.via == Via.RAW_IMAGE else shader.pixels.dtype.itemsize
    unit, z = ("SLICE", "0") if shader.units > 1 else ("0", "SLICE")
    text = _HEAD.format(group=(LINE, 1) if shader.run else TILE, element=_ELEMENTS.get(texel, "uint"))
    text += _PLACES.format(units=shader.units, unit=unit, z=z, texel=texel)
    text += _sampler(shader, unit) if shader.via == Via.SAMPLER else _image(shader, unit)
    if shader.run:
        words = shader.run * texel // 4
        return text + _BY_RUN.format(texel=texel, channel=channel, mask=_mask(channel), run=shader.run, words=words)
    if shader.outward:
        return text + _pack(texel, channel) + _BY_TEXEL.format(get="load", put="pack")
    return text + _unpack(texel, channel) + _BY_TEXEL.format(get="unpack", put="store")


def _mask(nbytes: int) -> int:
    return (1 << 8 * nbytes) - 1


def _image(shader: CopyShader, unit: str) -> str:
    suffix, where = _TARGETS[shader.target]
    layout = f"layout(binding = {shader.first_unit}, {raw_format(shader.pixels)[1]})"
    access = "readonly" if shader.outward else "writeonly"
    text = f"{layout} uniform {access} uimage{suffix} images[{shader.units}];\n"
    texel, loaded, stored = f"images[{unit}], {where}", "v", "v"
    if shader.pixels.packing:
        text += packed_glsl.conversions(shader.pixels.packing)
        loaded, stored = "channels_of(v.r)", "uvec4(word_of(v))"
    if shader.outward:
        body = f"ivec3 p = place(at); uvec4 v = imageLoad({texel}); return {loaded};"
        return text + f"uvec4 load(uvec2 at) {{ {body} }}\n"
    return text + f"void store(uvec2 at, uvec4 v) {{ ivec3 p = place(at); imageStore({texel}, {stored}); }}\n"


def _sampler(shader: CopyShader, unit: str) -> str:
    pixels, target, source = shader.pixels, shader.target, f"sources[{unit}]"
    prefix = pixels.dtype.kind if pixels.encoding == Encoding.INTEGER else ""
    suffix, where = ("Cube", "") if target in CUBE_FACES else _TARGETS[target]
    setup, fetch = "", f"texelFetch({source}, {where}{'' if target == GL.TEXTURE_RECTANGLE else ', 0'})"
    if target in CUBE_FACES:
        setup = f"vec2 st = vec2(2 * p.xy + 1) / vec2(textureSize({source}, 0)) - 1.0; float s = st.x, t = st.y;"
        fetch = f"textureLod({source}, vec3({_FACE_DIRECTIONS[CUBE_FACES.index(target)]}), 0.0)"
    elif pixels.srgb:
        # texelFetch decodes sRGB, whatever the sampler says.
        setup = f"ivec{2 if target == GL.TEXTURE_2D else 3} extent = textureSize({source}, 0);"
        fetch = f"textureLod({source}, {MIDDLES[target]}, 0.0)"
    return (
        f"layout(binding = 0) uniform highp {prefix}sampler{suffix} sources[{shader.units}];{_HALF_BITS}"
        f"uvec4 load(uvec2 at) {{ ivec3 p = place(at); {setup} {prefix}vec4 v = {fetch}; return {_bits(pixels)}; }}\n"
    )


def _bits(pixels: Format) -> str:
    """The stored bits of the sampled texel `v`."""
    mask = _mask(pixels.dtype.itemsize)
    if pixels.encoding == Encoding.INTEGER:
        return f"uvec4(v) & {mask}u"
    if pixels.encoding == Encoding.NORMALISED:
        return f"uvec4(v * {mask}.0 + 0.5)"
    if pixels.dtype == "f2":
        return "uvec4(half_bits(v.r), half_bits(v.g), half_bits(v.b), half_bits(v.a))"
    return "floatBitsToUint(v)"


def _pack(texel: int, channel: int) -> str:
    words = (
        " | ".join(f"v[{(start + k) // channel}] << {8 * k}u" for k in range(0, 4, channel))
        for start in range(0, texel, 4)
    )
    element = f"{_ELEMENTS[texel]}({', '.join(words)})"
    return f"void pack(uvec2 at, uvec4 v) {{ words[byte_of(at) / {texel}u] = {element}; }}\n"


def _unpack(texel: int, channel: int) -> str:
    starts = range(0, texel, channel)
    if texel in _ELEMENTS:
        setup = f"uvec4 e = uvec4(words[b / {texel}u]{', 0' * (4 - texel // 4)});"
        channels = [f"e[{start // 4}] >> {start % 4 * 8}u" for start in starts]
    else:
        setup, channels = "", [f"words[(b + {start}u) / 4u] >> (b + {start}u) % 4u * 8u" for start in starts]
    # Where RGB is stored as four channels, the fourth stays opaque.
    value = f"uvec4({', '.join([*channels, '~0u', '~0u', '~0u'][:4])}) & {_mask(channel)}u"
    return f"uvec4 unpack(uvec2 at) {{ uint b = byte_of(at); {setup} return {value}; }}\n"

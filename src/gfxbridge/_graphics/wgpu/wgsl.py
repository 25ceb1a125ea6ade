"""The text of the compute shaders that move bytes.

Each takes its numbers at binding 0, reads binding 1 and writes binding 2. Offsets and pitches are in bytes.
"""

from gfxbridge._core.formats import Encoding, Format

WORKGROUP = 256
NUMBERS = ("count", "source_offset", "source_pitch", "target_offset", "target_pitch", "x", "y", "z", "width", "height")

_SOURCE_WORDS = "var<storage, read> source: array<u32>"
_TARGET_WORDS = "var<storage, read_write> sink: array<u32>"


def _shader(source: str, sink: str, body: str, functions: str = "") -> str:
    """`body` runs for each `i` below `count`."""
    return f"""
struct Numbers {{ {", ".join(f"{name}: u32" for name in NUMBERS)} }}
@group(0) @binding(0) var<uniform> n: Numbers;
@group(0) @binding(1) {source};
@group(0) @binding(2) {sink};
{functions}
@compute @workgroup_size({WORKGROUP})
fn main(@builtin(global_invocation_id) id: vec3u) {{
    let i = id.x;
    if i >= n.count {{ return; }}
    {body}
}}
"""


# Rows of `width` bytes, from one pitch to another. A thread owns one word of the target, and keeps its other bytes.
COPY_ROWS = _shader(
    _SOURCE_WORDS,
    _TARGET_WORDS,
    """
    let index = n.target_offset / 4 + i;
    if (n.source_offset | n.source_pitch | n.target_offset | n.target_pitch | n.width) % 4 == 0 {
        let column = 4 * i % n.target_pitch;
        let origin = n.source_offset + 4 * i / n.target_pitch * n.source_pitch + column;
        if column < n.width { sink[index] = source[origin / 4]; }
        return;
    }
    var word = sink[index];
    for (var byte = 0u; byte < 4; byte++) {
        let at = 4 * index + byte - n.target_offset;
        let row = at / n.target_pitch;
        let column = at % n.target_pitch;
        if 4 * index + byte >= n.target_offset && row < n.height && column < n.width {
            let origin = n.source_offset + row * n.source_pitch + column;
            word = insertBits(word, source[origin / 4] >> (origin % 4 * 8), byte * 8, 8);
        }
    }
    sink[index] = word;
    """,
)

_POSITION = """
fn position(i: u32) -> vec3u {
    return vec3u(n.x + i % n.width, n.y + i / n.width % n.height, n.z + i / (n.width * n.height));
}
"""
_COORDINATES = {"1d": "p.x", "2d": "p.xy", "2d-array": "p.xy, p.z", "3d": "p"}
_ENCODINGS = """
fn to_halves(v: vec4f) -> vec4u {
    let pairs = vec2u(pack2x16float(v.xy), pack2x16float(v.zw));
    return pairs.xxyy >> vec4u(0, 16, 0, 16);
}
fn to_srgb(v: vec4f) -> vec4f {
    let curve = 1.055 * pow(max(v.rgb, vec3f(1e-6)), vec3f(1.0 / 2.4)) - 0.055;
    return vec4f(select(curve, 12.92 * v.rgb, v.rgb <= vec3f(0.0031308)), v.a);
}
"""


def scalar_of(pixels: Format) -> str:
    return f"{pixels.dtype.kind}32" if pixels.encoding is Encoding.INTEGER else "f32"


def load_texels(pixels: Format, dimension: str, samples: int) -> str:
    """Texels into tight words. Multisampled colour is averaged; depth and integers give their first sample."""
    averaged = 1 if pixels.encoding is Encoding.INTEGER or pixels.depth_bits else samples
    value = " + ".join(f"textureLoad(source, {_COORDINATES[dimension]}, {sample})" for sample in range(averaged))
    kind = "multisampled_2d" if samples > 1 else dimension
    return _encode_texels(pixels, kind, f"({value}) / {averaged}" if averaged > 1 else value)


def halve_texels(pixels: Format, dimension: str) -> str:
    """The next mip level's texels into tight words. Each is the mean of the area that it covers, at odd sizes too."""
    size = "textureDimensions(source)" if dimension == "3d" else "vec3u(textureDimensions(source), 1)"
    # Layers do not shrink. Lengths are in units that divide a texel of both levels.
    mean = f"""
fn mean(at: vec3u) -> vec4f {{
    let large = {size};
    let small = max(large / 2, vec3u(1));
    let start = at * large;
    var sum = vec4f();
    for (var tap = 0u; tap < {27 if dimension == "3d" else 9}; tap++) {{
        let p = start / small + vec3u(tap % 3, tap / 3 % 3, tap / 9);
        if all(p * small < start + large) {{
            let share = vec3f(min(start + large, (p + 1) * small) - max(start, p * small)) / vec3f(large);
            sum += share.x * share.y * share.z * textureLoad(source, {_COORDINATES[dimension]}, 0);
        }}
    }}
    return sum;
}}
"""
    return _encode_texels(pixels, dimension, "mean(p)", mean)


def _encode_texels(pixels: Format, kind: str, value: str, functions: str = "") -> str:
    """`value` is the texel at `p`, as a shader sees it."""
    scalar, bits, texel_bytes = scalar_of(pixels), 8 * pixels.dtype.itemsize, pixels.texel_bytes
    value = f"to_srgb({value})" if pixels.srgb else value
    if pixels.encoding is Encoding.NORMALISED:
        value = f"vec4{pixels.dtype.kind}(round({value} * {(1 << bits - (pixels.dtype.kind == 'i')) - 1}))"
    elif pixels.dtype.name == "float16":
        value = f"to_halves({value})"
    fetch = f"""
fn texel(i: u32) -> vec4u {{
    let p = position(i);
    return bitcast<vec4u>({value}).{"bgra" if pixels.order == "BGRA" else "rgba"} & vec4u({(1 << bits) - 1}u);
}}
"""
    # A thread fills whole words. What it reads past the last texel lands in bytes that nothing uses.
    texels, words, per_word = max(1, 4 // texel_bytes), max(1, texel_bytes // 4), 32 // bits
    channels = [f"t{texel}[{channel}]" for texel in range(texels) for channel in range(pixels.channels)]
    body = [f"let t{texel} = texel({texels} * i + {texel});" for texel in range(texels)]
    for word in range(words):
        fields = (f"({channels[word * per_word + field]} << {field * bits})" for field in range(per_word))
        body.append(f"sink[n.target_offset / 4 + {words} * i + {word}] = {' | '.join(fields)};")
    source = f"var source: texture_{kind.replace('-', '_')}<{scalar}>"
    return _shader(source, _TARGET_WORDS, "\n".join(body), _POSITION + _ENCODINGS + functions + fetch)


def store_texels(name: str, pixels: Format, dimension: str) -> str:
    """Tight words into a storage texture, whose texels are whole words."""
    scalar, bits, words = scalar_of(pixels), 8 * pixels.dtype.itemsize, pixels.texel_bytes // 4

    def channel(index: int) -> str:
        word = f"source[n.source_offset / 4 + {words} * i + {index * bits // 32}]"
        if bits == 32:
            return f"bitcast<{scalar}>({word})"
        field = f"extractBits(bitcast<{pixels.dtype.kind}32>({word}), {index * bits % 32}, {bits})"
        return f"f32({field}) / {(1 << bits) - 1}" if pixels.encoding is Encoding.NORMALISED else field

    value = ", ".join(channel(index) if index < pixels.channels else "0" for index in range(4))
    body = f"let p = position(i); textureStore(sink, {_COORDINATES[dimension]}, vec4<{scalar}>({value}));"
    sink = f"var sink: texture_storage_{dimension.replace('-', '_')}<{name}, write>"
    return _shader(_SOURCE_WORDS, sink, body, _POSITION)


_SMALL_FLOATS = """
fn power_of_two(exponent: i32) -> f32 { return bitcast<f32>(u32(exponent + 127) << 23); }

// Unsigned floats with five bits of exponent and `m` of mantissa, to and from the bits of an f32.
fn widen(small: u32, m: u32) -> u32 {
    if small >> m == 0 { return bitcast<u32>(f32(small) * power_of_two(-14 - i32(m))); }
    return (small << (23 - m)) + select(112u << 23, 224u << 23, small >> m == 31);
}
fn narrow(bits: u32, m: u32) -> u32 {
    let infinity = 31u << m;
    if (bits & 0x7FFFFFFF) > 0x7F800000 { return infinity | max(1u, (bits & 0x7FFFFF) >> (23 - m)); }
    if bits == 0x7F800000 { return infinity; }
    if bits >> 31 == 1 { return 0u; }
    if bits < 113u << 23 { return u32(round(bitcast<f32>(bits) * power_of_two(14 + i32(m)))); }
    let rounding = (1u << (22 - m)) - 1 + ((bits >> (23 - m)) & 1);
    return min((bits - (112u << 23) + rounding) >> (23 - m), infinity - 1);
}

// A NaN gives 0.
fn clamped(bits: vec4u, most: f32) -> vec4f {
    return bitcast<vec4f>(select(min(bits, vec4u(bitcast<u32>(most))), vec4u(), bits > vec4u(0x7F800000)));
}
const TENS = vec4u(0, 10, 20, 30);
const MOST = vec4u(1023, 1023, 1023, 3);
fn from_tens(word: u32) -> vec4u { return (vec4u(word) >> TENS) & MOST; }
fn to_tens(fields: vec4u) -> u32 { return dot(min(fields, MOST) << TENS, vec4u(1)); }
"""

# The bodies of `unpack(word: u32) -> vec4u` and `pack(v: vec4u) -> u32`, where the vector holds a texel's words.
_CODECS = {
    "rgb10a2unorm": (
        # WGSL's division is not correctly rounded. This product is the same as one that is.
        "return bitcast<vec4u>(vec4f(from_tens(word) * vec4u(1025, 1025, 1025, 341 * 1025)) * 0x1.00001p-20f);",
        "return to_tens(vec4u(round(clamped(v, 1) * vec4f(MOST))));",
    ),
    "rgb10a2uint": (
        "let f = from_tens(word); return vec4u(f.xz | (f.yw << vec2u(16)), 0, 0);",
        "return to_tens(vec4u(v.x & 0xFFFF, v.x >> 16, v.y & 0xFFFF, v.y >> 16));",
    ),
    "rg11b10ufloat": (
        "return vec4u(widen(word & 0x7FF, 6), widen((word >> 11) & 0x7FF, 6), widen(word >> 22, 5), 0);",
        "return narrow(v.x, 6) | (narrow(v.y, 6) << 11) | (narrow(v.z, 5) << 22);",
    ),
    "rgb9e5ufloat": (
        """
        let mantissas = (vec4u(word) >> vec4u(0, 9, 18, 0)) & vec4u(511);
        return bitcast<vec4u>(vec4f(mantissas) * power_of_two(i32(word >> 27) - 24));
        """,
        """
        let c = clamped(v, 65408).rgb;
        let largest = max(c.r, max(c.g, c.b));
        var exponent = max(0, i32(bitcast<u32>(largest) >> 23) - 111);
        exponent += i32(round(largest * power_of_two(24 - exponent)) == 512);
        let m = vec3u(round(c * power_of_two(24 - exponent)));
        return m.r | (m.g << 9) | (m.b << 18) | (u32(exponent) << 27);
        """,
    ),
}


def unpack(name: str, pixels: Format) -> str:
    """Rows of `width` packed words into tight texels."""
    words = pixels.texel_bytes // 4
    body = "let v = unpack(source[(n.source_offset + i / n.width * n.source_pitch) / 4 + i % n.width]);"
    body += "".join(f"sink[n.target_offset / 4 + {words} * i + {word}] = v[{word}];" for word in range(words))
    codec = f"fn unpack(word: u32) -> vec4u {{ {_CODECS[name][0]} }}"
    return _shader(_SOURCE_WORDS, _TARGET_WORDS, body, _SMALL_FLOATS + codec)


def pack(name: str, pixels: Format) -> str:
    words = pixels.texel_bytes // 4
    texel = ", ".join(
        f"source[n.source_offset / 4 + {words} * i + {word}]" if word < words else "0" for word in range(4)
    )
    body = f"sink[(n.target_offset + i / n.width * n.target_pitch) / 4 + i % n.width] = pack(vec4u({texel}));"
    codec = f"fn pack(v: vec4u) -> u32 {{ {_CODECS[name][1]} }}"
    return _shader(_SOURCE_WORDS, _TARGET_WORDS, body, _SMALL_FLOATS + codec)

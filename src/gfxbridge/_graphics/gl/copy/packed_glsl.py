"""GLSL that turns a packed word into the bits of its float32 channels and back, exactly as `_core.packed` does.

It works on integers, since GLSL need not round a division correctly, nor keep a NaN's bits.
"""

from gfxbridge._core.packed import Number, Packing

_CLAMPED = """
float clamped(uint v, float most) { return v > 0x7F800000u ? 0.0 : uintBitsToFloat(min(v, floatBitsToUint(most))); }
float power_of_two(int exponent) { return intBitsToFloat((exponent + 127) << 23); }
"""

_FIELDS = {
    # In binary, code / (2^bits - 1) is the code repeated for ever, so it is never halfway between two floats.
    Number.NORMALISED: """
uint decode(uint code, int bits, uint word) {
    if (code == 0u) return 0u;
    int used = (floatBitsToInt(float(code)) >> 23) - 126;
    uint digits = code << (32 - used);
    for (int filled = bits; filled < 32; filled *= 2) digits |= digits >> filled;
    return (uint(125 - bits + used) << 23) + (((digits >> 7) + 1u) >> 1);
}
uint encode(uint v, int bits, int exponent) { return uint(roundEven(clamped(v, 1.0) * float((1 << bits) - 1))); }
int exponent_of(uvec4 v) { return 0; }
""",
    Number.SMALL_FLOAT: """
uint decode(uint code, int bits, uint word) {
    uint exponent = code >> (bits - 5), moved = code << (28 - bits);
    if (exponent == 0u) return floatBitsToUint(float(code) * power_of_two(-9 - bits));
    return exponent == 31u ? moved | 0x7F800000u : moved + (112u << 23);
}
uint encode(uint v, int bits, int exponent) {
    int dropped = 28 - bits;
    uint infinity = 31u << (bits - 5);
    if ((v & 0x7FFFFFFFu) > 0x7F800000u) return infinity | max((v & 0x7FFFFFu) >> dropped, 1u);
    if (v == 0x7F800000u) return infinity;
    float finite = clamped(v, 65536.0);
    if (finite < power_of_two(-14)) return uint(roundEven(finite * power_of_two(9 + bits)));
    uint rebiased = floatBitsToUint(finite) - (112u << 23);
    return min((rebiased + (1u << (dropped - 1)) - 1u + (rebiased >> dropped & 1u)) >> dropped, infinity - 1u);
}
int exponent_of(uvec4 v) { return 0; }
""",
    Number.SHARED_EXPONENT: """
uint decode(uint code, int bits, uint word) {
    return floatBitsToUint(float(code) * power_of_two(int(word >> 27) - 24));
}
uint encode(uint v, int bits, int exponent) {
    return uint(roundEven(clamped(v, 65408.0) * power_of_two(24 - exponent)));
}
int exponent_of(uvec4 v) {
    float brightest = max(max(clamped(v.r, 65408.0), clamped(v.g, 65408.0)), clamped(v.b, 65408.0));
    return max(((floatBitsToInt(brightest) + (1 << 14)) >> 23) - 111, 0);
}
""",
}


def conversions(packing: Packing) -> str:
    """Defines `uvec4 channels_of(uint word)` and `uint word_of(uvec4 channels)`."""
    channels = [f"decode(word >> {field.shift} & {field.mask}u, {field.bits}, word)" for field in packing.fields]
    codes = [f"encode(v[{n}], {field.bits}, e) << {field.shift}" for n, field in enumerate(packing.fields)]
    return (
        f"{_CLAMPED}{_FIELDS[packing.number]}"
        f"uvec4 channels_of(uint word) {{ return uvec4({', '.join([*channels, '0u'][:4])}); }}\n"
        f"uint word_of(uvec4 v) {{ int e = exponent_of(v); return uint(e) << 27 | {' | '.join(codes)}; }}\n"
    )

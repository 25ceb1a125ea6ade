"""Compute shaders that move texels to and from a buffer. On GPUs they far outrun pixel transfers."""

import ctypes
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

from gfxbridge._core.errors import DriverError
from gfxbridge._core.formats import Encoding, Format
from gfxbridge._ffi import TEXT, Call
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.buffers import GLBuffer
from gfxbridge._graphics.gl.compute_state import IMAGE_UNIT
from gfxbridge._graphics.gl.driver import Driver
from gfxbridge._graphics.gl.features import COMPUTE_EXTENSIONS, get_integer
from gfxbridge._graphics.gl.scope import delete, generate
from gfxbridge._graphics.gl.storage import Watched
from gfxbridge._graphics.gl.textures import CUBE_FACES, Sampling, TextureStorage

# Each target's GLSL suffix, and its coordinate from the ivec3 `p`.
_TARGETS = {
    GL.TEXTURE_1D: ("1D", "p.x"),
    GL.TEXTURE_1D_ARRAY: ("1DArray", "p.xy"),
    GL.TEXTURE_2D: ("2D", "p.xy"),
    GL.TEXTURE_RECTANGLE: ("2DRect", "p.xy"),
    GL.TEXTURE_2D_ARRAY: ("2DArray", "p"),
    GL.TEXTURE_3D: ("3D", "p"),
}
# By texel size: the unsigned format that sees the bits unchanged, and the buffer's element.
_RAW = {
    1: (GL.R8UI, "r8ui", "uint"),
    2: (GL.R16UI, "r16ui", "uint"),
    4: (GL.R32UI, "r32ui", "uint"),
    8: (GL.RG32UI, "rg32ui", "uvec2"),
    16: (GL.RGBA32UI, "rgba32ui", "uvec4"),
}
# The direction of each face's texel at (s, t) in -1…1.
_FACE_DIRECTIONS = ("1, -t, -s", "-1, -t, s", "s, 1, t", "s, -1, -t", "s, -t, 1", "-s, -t, -1")

_TILE, _MOST_GROUPS = (32, 8), 65535
# Below this, borrowing a program takes longer than GL's own copy.
_LEAST_COPIED_BYTES = 512 << 10
_ALIGNMENT = 256  # No driver asks more of a binding's offset.

_COMMON = """
layout(local_size_x = {across}, local_size_y = {down}) in;
layout(std430, binding = 0) buffer Words {{ {word} words[]; }};
layout(location = 0) uniform uvec4 size;  // width, height, depth, first word
ivec3 position(uint texel) {{
    return ivec3(texel % size.x, texel / size.x % size.y, texel / (size.x * size.y));
}}
"""

# Two rows at a time keep more loads in flight. An odd last row is moved twice. Here size.z is the first row.
_BY_TEXEL = """
#define WORD words[size.w + (uint(p.z) * size.y + uint(p.y) - size.z) * size.x + uint(p.x)]
{word} get(ivec3 p) {{ return {get}; }}
void put(ivec3 p, {word} value) {{ {put}; }}
void main() {{
    uvec3 id = gl_GlobalInvocationID * uvec3(1, 2, 1);
    if (id.x >= size.x || id.y >= size.y) return;
    ivec3 upper = ivec3(id), lower = ivec3(id.x, min(id.y + 1u, size.y - 1u), id.z);
    upper.y += int(size.z);
    lower.y += int(size.z);
    {word} first = get(upper), second = get(lower);
    put(upper, first);
    put(lower, second);
}}
"""

_BETWEEN_BUFFERS = """
layout(std430, binding = 1) buffer Copies { uvec4 copies[]; };
void main() {
    uint at = gl_GlobalInvocationID.y * gl_NumWorkGroups.x * gl_WorkGroupSize.x + gl_GlobalInvocationID.x;
    if (at < size.x) copies[at] = words[at];
}
"""

# For parts narrower than the buffer's 32-bit words: small texels, or a fetched texel's channels.
_BY_WORD = """
void main() {{
    uint at = gl_GlobalInvocationID.y * gl_NumWorkGroups.x * gl_WorkGroupSize.x + gl_GlobalInvocationID.x;
    uint parts = size.x * size.y * size.z * {per_texel}u;
    if (at * {per_word}u >= parts) return;
    uint word = {first};
    for (uint k = 0u; k < {per_word}u && at * {per_word}u + k < parts; k++) {{
        uint part = at * {per_word}u + k, shift = k * {bits}u;
        ivec3 p = position(part / {per_texel}u);
        {move}
    }}
    {last}
}}
"""

# packHalf2x16 may flush the smallest numbers to zero.
_HALF_BITS = """
uint half_bits(float v) {
    if (!(abs(v) < 0.00006103515625)) return packHalf2x16(vec2(v, 0.0));
    return floatBitsToUint(v) >> 16 & 0x8000u | uint(abs(v) * 16777216.0);
}
"""


class Dispatch(NamedTuple):
    """One prepared dispatch. The caller binds the program, and the buffer at storage binding 0."""

    program: int
    calls: list[Call]
    fetches_from: int | None = None  # a texture target whose binding the calls change
    relies_on: Watched | None = None


class Shaders:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._programs: dict[str, int] = {}
        self._line = 128 if driver.features.es else 256  # ES promises no larger work group.

    @cached_property
    def largest_buffer(self) -> int:
        return min(get_integer(self._driver.gl, GL.MAX_SHADER_STORAGE_BLOCK_SIZE), (1 << 32) - (1 << 26))

    @cached_property
    def sampler(self) -> int:
        gl = self._driver.gl
        name = generate(gl.glGenSamplers)
        gl.glSamplerParameteri(name, GL.TEXTURE_MIN_FILTER, GL.NEAREST)
        gl.glSamplerParameteri(name, GL.TEXTURE_MAG_FILTER, GL.NEAREST)
        # A sampler that repeats makes a rectangle texture incomplete.
        for axis in (GL.TEXTURE_WRAP_S, GL.TEXTURE_WRAP_T):
            gl.glSamplerParameteri(name, axis, GL.CLAMP_TO_EDGE)
        return name

    def plan(
        self, storage: TextureStorage, rows: int, offset: int, *, outward: bool, buffer: int = 0
    ) -> Dispatch | None:
        """A dispatch between the first `rows` rows and the buffer at `offset`, if one would be exact.

        Given the `buffer`'s name, a 2D image that is too large for one binding goes in slabs.
        """
        pixels = storage.pixels.shared
        nbytes = storage.width * rows * storage.depth * pixels.texel_bytes
        if not self._driver.features.compute_shaders or storage.samples:
            return None
        fits = offset + nbytes <= self.largest_buffer
        has_slabs = storage.depth == 1 and pixels.texel_bytes >= 4 and self._slab_rows(storage)
        if not (fits or (buffer and offset % _ALIGNMENT == 0 and has_slabs)):
            return None
        if self._has_image_format(storage) and offset % max(4, pixels.texel_bytes) == 0:
            sampling = Sampling(storage)
            if sampling.suits_image_units:
                step = self._image_dispatch(storage, rows, offset, outward)
                if not fits:
                    step.calls[1:] = self._slabs(storage, buffer, offset)
                return step._replace(relies_on=storage.texture.watch(sampling.parameters))
        if fits and outward and offset % 4 == 0 and self.can_fetch(storage):
            return self._fetch_dispatch(storage, rows, offset)
        return None

    def _slab_rows(self, storage: TextureStorage) -> int:
        return self.largest_buffer // (storage.width * storage.pixels.shared.texel_bytes * _ALIGNMENT) * _ALIGNMENT

    def _slabs(self, storage: TextureStorage, buffer: int, offset: int) -> Iterator[Call]:
        gl, width = self._driver.gl, storage.width
        row_bytes = width * storage.pixels.shared.texel_bytes
        step = self._slab_rows(storage)
        for top in range(0, storage.height, step):
            rows = min(step, storage.height - top)
            window = (offset + top * row_bytes, rows * row_bytes)
            yield gl.prepare("glBindBufferRange", GL.SHADER_STORAGE_BUFFER, 0, buffer, *window)
            yield gl.prepare("glUniform4ui", 0, width, rows, top, 0)
            yield gl.prepare("glDispatchCompute", *_tile_groups(width, rows, 1))
        yield gl.prepare("glBindBufferBase", GL.SHADER_STORAGE_BUFFER, 0, buffer)

    def plan_copy(self, own: GLBuffer, other: GLBuffer, *, outward: bool) -> list[Dispatch] | None:
        """Dispatches between two buffers, if they are quicker than GL's own copy. They rebind storage buffer 0."""
        driver, gl, nbytes = self._driver, self._driver.gl, own.description.nbytes
        if not driver.features.compute_shaders or nbytes < _LEAST_COPIED_BYTES or own.offset:
            return None
        bulk, step = nbytes - nbytes % 16, 1 << self.largest_buffer.bit_length() - 1
        calls: list[Call] = [driver.scope.borrow_second_storage_buffer]
        for start in range(0, bulk, step):
            length = min(step, bulk - start)
            for index, end in enumerate((own, other) if outward else (other, own)):
                calls.append(gl.prepare("glBindBufferRange", GL.SHADER_STORAGE_BUFFER, index, end.name, start, length))
            calls.append(gl.prepare("glUniform4ui", 0, length // 16, 0, 0, 0))
            calls.append(gl.prepare("glDispatchCompute", *_line_groups(self._line, length // 4)))
        if bulk < nbytes:
            calls.append(partial(own.copy_with, other, bulk, outward=outward))
        return [Dispatch(self._program(_BETWEEN_BUFFERS, "uvec4", (self._line, 1)), calls)]

    def _has_image_format(self, storage: TextureStorage) -> bool:
        pixels = storage.pixels.shared
        plain = not (pixels.srgb or pixels.depth_bits) and pixels.texel_bytes in _RAW
        if not (plain and storage.pixels.sized) or self._driver.features.es:
            return False
        if pixels.channels == 1 or pixels.dtype.itemsize == 4:
            return True
        # A texture that was allocated outside GL may suit only formats with channels like its own.
        (rule,) = storage.texture.watch([GL.IMAGE_FORMAT_COMPATIBILITY_TYPE]).answers
        return rule != GL.IMAGE_FORMAT_COMPATIBILITY_BY_CLASS

    def can_fetch(self, storage: TextureStorage) -> bool:
        features, pixels = self._driver.features, storage.pixels.shared
        return (
            features.compute_shaders
            and storage.layer is None
            and not (storage.samples or storage.pixels.is_legacy or pixels.order == "BGRA")
            # Signed normalised values have two spellings of -1, and a fetch gives only one.
            and not (pixels.encoding == Encoding.NORMALISED and pixels.dtype.kind == "i")
            # Sampling may round 32-bit fixed-point depth to another float than GL's own readback does.
            and (features.es or not storage.pixels.inexact)
            # texelFetch decodes sRGB, whatever the sampler says.
            and not pixels.srgb
            # Desktop GL has exact transfers for these. A fetch may change a NaN's bits.
            and (features.es or not (storage.target in CUBE_FACES or pixels.dtype == "f2"))
            and storage.has_every_face()
        )

    def _image_dispatch(self, storage: TextureStorage, rows: int, offset: int, outward: bool) -> Dispatch:
        gl, texel = self._driver.gl, storage.pixels.shared.texel_bytes
        raw, qualifier, word = _RAW[texel]
        whole = (storage.is_layered and storage.layer is None) or storage.target == GL.TEXTURE_1D_ARRAY
        one_slice = storage.target in CUBE_FACES or storage.layer is not None
        suffix, at = _TARGETS[GL.TEXTURE_2D if one_slice else storage.target]
        access = "readonly" if outward else "writeonly"
        head = f"layout(binding = {IMAGE_UNIT}, {qualifier}) uniform {access} uimage{suffix} image;"
        load = f"imageLoad(image, {at})"
        if texel >= 4:
            value = "value.xyxy" if word == "uvec2" else "uvec4(value)"
            get, put = (f"{word}({load})", "WORD = value") if outward else ("WORD", f"imageStore(image, {at}, {value})")
            program = self._program(head + _BY_TEXEL.format(word=word, get=get, put=put), word, _TILE)
            groups = _tile_groups(storage.width, rows, storage.depth)
        else:
            part = f"uvec4(word >> shift & {(1 << 8 * texel) - 1}u)"
            move = f"word |= {load}.x << shift;" if outward else f"imageStore(image, {at}, {part});"
            program = self._program(head + _by_word(move, 1, texel, outward), word, (self._line, 1))
            groups = _line_groups(self._line, storage.width * rows * storage.depth * texel)
        unit = (storage.name, storage.level, whole, storage.slice(0), GL.READ_WRITE, raw)
        calls = [
            gl.prepare("glBindImageTexture", IMAGE_UNIT, *unit),
            gl.prepare(
                "glUniform4ui", 0, storage.width, rows, 0 if texel >= 4 else storage.depth, offset // max(4, texel)
            ),
            gl.prepare("glDispatchCompute", *groups),
        ]
        return Dispatch(program, calls)

    def _fetch_dispatch(self, storage: TextureStorage, rows: int, offset: int) -> Dispatch:
        gl, pixels, target = self._driver.gl, storage.pixels.shared, storage.texture.bind_target
        prefix = pixels.dtype.kind if pixels.encoding == Encoding.INTEGER else ""
        if storage.target in CUBE_FACES:
            suffix = "Cube"
            setup = "float s = float(2 * p.x + 1) / float(size.x) - 1.0, t = float(2 * p.y + 1) / float(size.y) - 1.0;"
            fetch = f"textureLod(source, vec3({_FACE_DIRECTIONS[storage.slice(0)]}), 0.0)"
        else:
            (suffix, at), setup = _TARGETS[target], ""
            fetch = f"texelFetch(source, {at}{'' if target == GL.TEXTURE_RECTANGLE else ', 0'})"
        move = f"{setup} word |= {_bits_of(f'{fetch}[part % {pixels.channels}u]', pixels)} << shift;"
        head = f"layout(binding = 0) uniform highp {prefix}sampler{suffix} source;{_HALF_BITS}"
        body = _by_word(move, pixels.channels, pixels.dtype.itemsize, outward=True)

        sampling = Sampling(storage)
        overrides = sampling.fetch_overrides().items()
        calls = [
            gl.prepare("glBindTexture", target, storage.name),
            *(gl.prepare("glTexParameteri", target, name, wanted) for name, (wanted, _) in overrides),
            gl.prepare("glUniform4ui", 0, storage.width, rows, storage.depth, offset // 4),
            gl.prepare(
                "glDispatchCompute",
                *_line_groups(self._line, storage.width * rows * storage.depth * pixels.texel_bytes),
            ),
            *(gl.prepare("glTexParameteri", target, name, actual) for name, (_, actual) in overrides),
        ]
        program = self._program(head + body, "uint", (self._line, 1))
        return Dispatch(program, calls, target, storage.texture.watch(sampling.parameters + storage.face_parameters()))

    def _program(self, body: str, word: str, group: tuple[int, int]) -> int:
        features = self._driver.features
        version = "310 es\nprecision highp float;\nprecision highp int;" if features.es else "430"
        if features.compute_by_extensions:
            version = "330" + "".join(f"\n#extension {name} : require" for name in COMPUTE_EXTENSIONS)
        source = f"#version {version}{_COMMON.format(across=group[0], down=group[1], word=word)}{body}"
        if source not in self._programs:
            self._programs[source] = self._link(source)
        return self._programs[source]

    def _link(self, source: str) -> int:
        gl = self._driver.gl
        shader, program = gl.glCreateShader(GL.COMPUTE_SHADER), gl.glCreateProgram()
        gl.glShaderSource(shader, 1, (TEXT * 1)(source.encode()), None)
        gl.glCompileShader(shader)
        gl.glAttachShader(program, shader)
        gl.glLinkProgram(program)
        linked, log = ctypes.c_int32(), ctypes.create_string_buffer(2048)
        gl.glGetProgramiv(program, GL.LINK_STATUS, ctypes.byref(linked))
        gl.glGetShaderInfoLog(shader, len(log), None, log)
        gl.glDeleteShader(shader)
        if not linked.value:
            gl.glDeleteProgram(program)
            raise DriverError(f"The GL driver refused a compute shader: {log.value.decode(errors='replace')}")
        return int(program)

    def delete(self) -> None:
        gl = self._driver.gl
        while self._programs:
            gl.glDeleteProgram(self._programs.popitem()[1])
        if "sampler" in vars(self):
            delete(gl.glDeleteSamplers, vars(self).pop("sampler"))


def _by_word(move: str, per_texel: int, part_bytes: int, outward: bool) -> str:
    return _BY_WORD.format(
        move=move,
        per_texel=per_texel,
        per_word=4 // part_bytes,
        bits=8 * part_bytes,
        first="0u" if outward else "words[size.w + at]",
        last="words[size.w + at] = word;" if outward else "",
    )


def _tile_groups(width: int, rows: int, depth: int) -> tuple[int, int, int]:
    return -(-width // _TILE[0]), -(-rows // (2 * _TILE[1])), depth


def _line_groups(line: int, nbytes: int) -> tuple[int, int, int]:
    groups = -(-nbytes // (4 * line))
    rows = -(-groups // _MOST_GROUPS)
    return -(-groups // rows), rows, 1


def _bits_of(value: str, pixels: Format) -> str:
    mask = (1 << 8 * pixels.dtype.itemsize) - 1
    if pixels.encoding == Encoding.INTEGER:
        return f"(uint({value}) & {mask}u)"
    if pixels.encoding == Encoding.NORMALISED:
        return f"uint({value} * {mask}.0 + 0.5)"
    return f"half_bits({value})" if pixels.dtype == "f2" else f"floatBitsToUint({value})"

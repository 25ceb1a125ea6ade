"""Large resources: every word is right, and time and memory grow no faster than size.

Each row gives the time of one blocking hand-off with no kernel, that time for each GiB, and the memory that
sharing added, in copies of the resource. The exit status is 1 if a word is wrong.
"""

import statistics
import sys
import time
from types import SimpleNamespace

import numpy as np
from rigging import GL, MIB, Usage, add, each_side, options

import gfxbridge as gb

BUFFER_MIB = (64, 1024, 4160)
TEXTURES = ((4096, 1), (8192, 1), (16384, 1), (16384, 4))  # the side, and the number of 32-bit channels
_CHUNK_WORDS = 1 << 22
_SLOPE = 2654435761

_PATTERN = """
layout(local_size_x = 256) in;
layout(std430, binding = 2) buffer Chunk { uint words[]; };
layout(std430, binding = 3) buffer Tally { uint wrong; };
layout(location = 0) uniform uvec4 line;  // the first index, slope, offset, and whether to compare
void main() {
    uint at = gl_GlobalInvocationID.x, value = (line.x + at) * line.y + line.z;
    if (line.w == 0u) words[at] = value;
    else if (words[at] != value) atomicAdd(wrong, 1u);
}
"""


class Pattern:
    """Writes and checks `slope * index + offset` with GL, a chunk at a time. NumPy would take minutes."""

    def __init__(self, objects):
        self._gl, self._program = objects.gl, objects.program(compute=_PATTERN)
        self._chunk, self._tally = (objects.buffer(np.zeros(words, "u4")) for words in (_CHUNK_WORDS, 1))

    def _each_chunk(self, resource, target):
        gl = self._gl
        gl.UseProgram(self._program)
        gl.BindBufferBase(GL.SHADER_STORAGE_BUFFER, 2, self._chunk.name)
        gl.BindBufferBase(GL.SHADER_STORAGE_BUFFER, 3, self._tally.name)
        gl.BindBuffer(target, self._chunk.name)
        yield from range(0, resource.words, _CHUNK_WORDS)
        gl.BindBuffer(target, 0)

    def _dispatch(self, *line):
        self._gl.Uniform4ui(0, *line)
        self._gl.DispatchCompute(_CHUNK_WORDS // 256, 1, 1)
        self._gl.MemoryBarrier(GL.ALL_BARRIER_BITS)

    def write(self, resource, slope, offset):
        for start in self._each_chunk(resource, GL.PIXEL_UNPACK_BUFFER):
            self._dispatch(start, slope, offset, False)
            resource.unpack(start)

    def count_wrong(self, resource, slope, offset):
        self._tally.fill(np.zeros(1, "u4"))
        for start in self._each_chunk(resource, GL.PIXEL_PACK_BUFFER):
            resource.pack(start)
            self._dispatch(start, slope, offset, True)
        return self._tally.read()[0]


class Buffer:
    def __init__(self, objects, mib, shared=None):
        self.gl, self.words = objects.gl, mib * MIB // 4
        self.name = shared.name if shared else objects.new("Buffers")
        self.handle = gb.gl.Buffer(self.name)
        if not shared:
            self.gl.BindBuffer(GL.ARRAY_BUFFER, self.name)
            self.gl.unchecked.BufferData(GL.ARRAY_BUFFER, mib * MIB, None, GL.DYNAMIC_DRAW)

    def unpack(self, start):
        self.gl.BindBuffer(GL.ARRAY_BUFFER, self.name)
        self.gl.CopyBufferSubData(GL.PIXEL_UNPACK_BUFFER, GL.ARRAY_BUFFER, 0, 4 * start, 4 * _CHUNK_WORDS)

    def pack(self, start):
        self.gl.BindBuffer(GL.ARRAY_BUFFER, self.name)
        self.gl.CopyBufferSubData(GL.ARRAY_BUFFER, GL.PIXEL_PACK_BUFFER, 4 * start, 0, 4 * _CHUNK_WORDS)


class Texture:
    def __init__(self, objects, side, channels):
        self.gl, self.words = objects.gl, side * side * channels
        self.name, self._side, self._row = objects.new("Textures"), side, side * channels
        self.handle = gb.gl.Texture(self.name)
        internal, layout = (GL.R32UI, GL.RED_INTEGER) if channels == 1 else (GL.RGBA32UI, GL.RGBA_INTEGER)
        self._pixels = layout, GL.UNSIGNED_INT
        self.gl.BindTexture(GL.TEXTURE_2D, self.name)
        self.gl.TexParameteri(GL.TEXTURE_2D, GL.TEXTURE_MIN_FILTER, GL.NEAREST)
        self.gl.TexParameteri(GL.TEXTURE_2D, GL.TEXTURE_MAG_FILTER, GL.NEAREST)
        self.gl.unchecked.TexStorage2D(GL.TEXTURE_2D, 1, internal, side, side)

    def unpack(self, start):
        region = 0, start // self._row, self._side, _CHUNK_WORDS // self._row
        self.gl.TextureSubImage2D(self.name, 0, *region, *self._pixels, 0)

    def pack(self, start):
        region = 0, start // self._row, 0, self._side, _CHUNK_WORDS // self._row, 1
        self.gl.GetTextureSubImage(self.name, 0, *region, *self._pixels, 4 * _CHUNK_WORDS, 0)


def hand_off_seconds(shared, gl):
    start = time.perf_counter()
    with shared.acquire():
        pass
    gl.Finish()
    return time.perf_counter() - start


def measure(side, objects, resource, shared=None):
    """The table's columns, and whether every word is right."""
    if objects.gl.unchecked.GetError():
        return "GL itself cannot make it", True
    pattern = Pattern(objects)
    pattern.write(resource, 1, 0)
    before = Usage.now(objects)
    shared = shared or side.share(resource, dtype="u4")
    with shared.acquire() as view:
        add(side.bridge, view, view, _SLOPE)
    grown, mib = Usage.now(objects).since(before), 4 * resource.words / MIB
    seconds = statistics.median(hand_off_seconds(shared, objects.gl) for _ in range(3))
    wrong = pattern.count_wrong(resource, _SLOPE + 1, 1)
    assert wrong or pattern.count_wrong(SimpleNamespace(words=1, pack=resource.pack), 0, 0), "The check finds no fault."
    return (
        f"{seconds * 1e3:9.2f} ms {seconds * 1e3 * 1024 / mib:8.2f} ms/GiB  "
        f"copies: host {grown.host_mib / mib:4.2f}, GPU {grown.gpu_mib / mib:4.2f}  {wrong} wrong words"
    ), not wrong


def new_buffer(side, objects, mib):
    shared = side.buffer(mib * MIB // 4, "u4")
    return Buffer(objects, mib, shared), shared


def main():
    parser = options(__doc__)
    parser.add_argument("--most-mib", type=int, default=1 << 20, help="leave out what is larger")
    arguments, is_right = parser.parse_args(), True
    for side, objects in each_side(arguments):
        cases = [
            *((f"bridge.buffer of {mib} MiB", mib, new_buffer, (side, objects, mib)) for mib in BUFFER_MIB),
            *((f"buffer of {mib} MiB", mib, Buffer, (objects, mib)) for mib in BUFFER_MIB),
            *((f"{n}² × {4 * c} B texture", n * n * 4 * c // MIB, Texture, (objects, n, c)) for n, c in TEXTURES),
        ]
        for label, mib, make, inputs in cases:
            if mib > arguments.most_mib:
                continue
            try:
                made = make(*inputs)
                row, sound = measure(side, objects, *(made if isinstance(made, tuple) else [made]))
            except (gb.OutOfMemoryError, gb.RouteError) as refusal:
                row, sound = f"refused: {refusal}", True
            print(f"{side.name:16} {label:26} {row}", flush=True)
            is_right &= sound
            side.close_shared()
            objects.close()
    return not is_right


if __name__ == "__main__":
    sys.exit(main())

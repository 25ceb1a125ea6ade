"""Large resources: every word is right, and time and memory grow no faster than size.

Each row gives the time of one blocking hand-off with no kernel, that time for each GiB, and the memory that
sharing added, in copies of the resource. The exit status is 1 if a word is wrong.
"""

import statistics
import sys
import time

import numpy as np
from rigging import GL, MIB, Usage, add, each_side, options

import gfxbridge as gb

BUFFER_MIB = (64, 1024, 4160)
TEXTURES = ((4096, 1), (8192, 1), (16384, 1), (16384, 4))  # the side, and the number of 32-bit channels
_CHUNK_WORDS = 1 << 22
_SLOPE = 2654435761


class Buffer:
    def __init__(self, objects, mib, shared=None):
        self.gl, self.words = objects.gl, mib * MIB // 4
        self.name = shared.name if shared else objects.new("Buffers")
        self.handle = gb.gl.Buffer(self.name)
        self.gl.BindBuffer(GL.ARRAY_BUFFER, self.name)
        if not shared:
            self.gl.unchecked.BufferData(GL.ARRAY_BUFFER, mib * MIB, None, GL.DYNAMIC_DRAW)
        self._upload = objects.new("Buffers")

    def put(self, start, words):
        # A buffer in imported memory takes no upload, only a copy.
        self.gl.BindBuffer(GL.COPY_READ_BUFFER, self._upload)
        self.gl.BufferData(GL.COPY_READ_BUFFER, words.nbytes, words, GL.DYNAMIC_DRAW)
        self.gl.CopyBufferSubData(GL.COPY_READ_BUFFER, GL.ARRAY_BUFFER, 0, 4 * start, words.nbytes)

    def get(self, start, words):
        self.gl.GetBufferSubData(GL.ARRAY_BUFFER, 4 * start, words.nbytes, words)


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

    def put(self, start, words):
        region = 0, start // self._row, self._side, words.size // self._row
        self.gl.TextureSubImage2D(self.name, 0, *region, *self._pixels, words)

    def get(self, start, words):
        region = 0, start // self._row, 0, self._side, words.size // self._row, 1
        self.gl.GetTextureSubImage(self.name, 0, *region, *self._pixels, words.nbytes, words)


def chunks(resource):
    for start in range(0, resource.words, _CHUNK_WORDS):
        yield start, np.arange(start, min(resource.words, start + _CHUNK_WORDS), dtype="u4")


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
    for start, index in chunks(resource):
        resource.put(start, index)
    before = Usage.now(objects.context)
    shared = shared or side.share(resource, dtype="u4")
    with shared.acquire() as view:
        add(side.bridge, view, view, _SLOPE)
    grown, mib = Usage.now(objects.context).since(before), 4 * resource.words / MIB
    seconds = statistics.median(hand_off_seconds(shared, objects.gl) for _ in range(3))
    wrong = 0
    for start, index in chunks(resource):
        actual = np.empty_like(index)
        resource.get(start, actual)
        wrong += np.count_nonzero(actual != index * np.uint32(_SLOPE + 1) + 1)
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

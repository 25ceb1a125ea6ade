"""Many frames and many short-lived resources: no stale pixel, and flat memory and descriptors.

Every pixel is a counter that graphics and compute advance in turn. One stale frame leaves it short for good.
Growth is measured from the end of the first tenth of a run. The exit status is 1 if anything is wrong.
"""

import sys
import time

import numpy as np
from rigging import GL, Usage, add, each_side, each_side_on_wgpu, options

SIZE = 64
FLAT = Usage(host_mib=8, heap_mib=8, gpu_mib=8, descriptors=0)
_SLOTS = 3
_FRAMES_A_WAY = 5  # enough to use each staging buffer twice

_COVER = "void main() { gl_Position = vec4(gl_VertexID % 2 * 4 - 1, gl_VertexID / 2 * 4 - 1, 0, 1); }"
_ADVANCE = """
uniform usampler2D last; out uvec4 colour;
void main() { colour = texelFetch(last, ivec2(gl_FragCoord.xy), 0) + 1u; }
"""
_ADVANCE_IN_WGSL = """
@group(0) @binding(0) var last: texture_2d<u32>;
@group(0) @binding(1) var next: texture_storage_2d<r32uint, write>;
@compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) id: vec3u) {
    textureStore(next, id.xy, textureLoad(last, id.xy, 0) + 1);
}
"""


def _acquired(side, source, target):
    def count(_):
        with side.bridge.acquire(source, target) as views:
            add(side.bridge, *views)

    return count


def _one_way(side, source, target):
    counters = side.device_array(np.zeros(source.shape, "u4"))

    def count(_):
        source.read(counters)
        add(side.bridge, counters, counters)
        target.write(counters)

    return count


def _by_parts(side, source, target):
    """Two parts, cut at a row that moves."""
    counters = side.device_array(np.zeros(source.shape, "u4"))

    def count(number):
        cut = 1 + number % (SIZE - 1)
        source.read(counters)
        add(side.bridge, counters, counters)
        target[:cut].write(counters[:cut])
        with side.bridge.acquire(source[cut:], target[cut:]) as views:
            add(side.bridge, *views)

    return count


def _captured(side, source, target):
    captures, counters = side.bridge.frames(source, _SLOTS), side.device_array(np.zeros((_SLOTS, *source.shape), "u4"))

    def count(number):
        captures.capture(number % _SLOTS)
        captures.read(counters)
        add(side.bridge, counters, counters)
        target.write(counters[number % _SLOTS])

    return count


def _counting(objects, computed, drawn):
    """A function that starts the shader."""
    if not hasattr(objects, "gl"):
        views = computed.texture.create_view(), drawn.texture.create_view()
        return lambda: objects.dispatch(_ADVANCE_IN_WGSL, views, SIZE // 8, SIZE // 8)
    gl = objects.gl
    objects.framebuffer(drawn)
    gl.BindVertexArray(objects.new("VertexArrays"))
    gl.Viewport(0, 0, SIZE, SIZE)
    gl.UseProgram(objects.program(vertex=_COVER, fragment=_ADVANCE))

    def draw():
        gl.unchecked.BindTexture(GL.TEXTURE_2D, computed.name)
        gl.unchecked.DrawArrays(GL.TRIANGLES, 0, 3)

    return draw


def frames(side, objects):
    """A shader counts from one texture into another, and a kernel counts back, each way in turn. Only checks wait."""
    computed, drawn = (objects.image("R32UI", extents=(SIZE, SIZE)) for _ in range(2))
    ends = side.share(drawn, access="r"), side.share(computed, access="w")
    ways = [way(side, *ends) for way in (_acquired, _one_way, _by_parts, _captured)]
    draw = _counting(objects, computed, drawn)

    def run(numbers):
        for number in numbers:
            draw()
            ways[number // _FRAMES_A_WAY % len(ways)](number)
        return (computed.read() != computed.data + 2 * numbers.stop).sum()

    return run


def lives(side, objects):
    """In turn a texture, a buffer and a renderbuffer is made, shared, counted in, closed and deleted."""

    def live(number):
        counter = np.full((SIZE, SIZE, 1), number, "u4")
        target = ("2d", "buffer", "renderbuffer")[number % 3]
        made = objects.buffer(counter) if target == "buffer" else objects.image("R32UI", target, (SIZE, SIZE))
        made.fill(counter)
        with side.share(made, dtype="u4").acquire() as view:
            add(side.bridge, view, view)
        side.close_shared()
        wrong = (made.read() != number + 1).sum()
        objects.close()
        return wrong

    return lambda numbers: sum(map(live, numbers))


def handoffs(side, objects):
    """Blocks with no work in them, which are quick enough to run by the million."""
    shared = side.buffer(1, "u4")

    def run(numbers):
        for _ in numbers:
            with shared.acquire():
                pass
        with shared.acquire() as view:
            add(side.bridge, view, view)
        run.count += 1
        return int(side.get(shared.read())[0] != run.count)

    run.count = 0
    return run


def soak(side, objects, work, total):
    run, wrong, start = work(side, objects), 0, time.perf_counter()
    usages = []
    for tenth in range(10):
        wrong += run(range(total * tenth // 10, total * (tenth + 1) // 10))
        usages.append(Usage.now(objects))
    seconds, growth = time.perf_counter() - start, usages[-1].since(usages[0])
    is_sound = not wrong and all(grown <= allowed for grown, allowed in zip(growth, FLAT, strict=True))
    print(
        f"{side.name:16} {total:7} {work.__name__:8} {seconds:6.1f} s  {wrong} wrong pixels  "
        f"host {growth.host_mib:+5.2f} MiB  heap {growth.heap_mib:+5.2f} MiB  "
        f"GPU {growth.gpu_mib:+5.1f} MiB  descriptors {growth.descriptors:+}  {'ok' if is_sound else 'FAILED'}",
        flush=True,
    )
    side.close_shared()
    objects.close()
    return is_sound


def main():
    parser = options(__doc__)
    parser.add_argument("--frames", type=int, default=40_000)
    parser.add_argument("--lives", type=int, default=10_000)
    parser.add_argument("--handoffs", type=int, default=0)
    parser.add_argument("--wgpu", action="store_true", help="share wgpu's objects, not GL's")
    arguments = parser.parse_args()
    totals = {frames: arguments.frames, lives: arguments.lives, handoffs: arguments.handoffs}
    runs = [(work, total) for work, total in totals.items() if total]
    sides = (each_side_on_wgpu if arguments.wgpu else each_side)(arguments)
    results = [soak(side, objects, *run) for side, objects in sides for run in runs]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())

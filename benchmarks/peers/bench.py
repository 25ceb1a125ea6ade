"""What every row uses: a context, a bridge, real draws, timing and reporting."""

from contextlib import ExitStack, contextmanager
from importlib.metadata import version

import moderngl
import numpy as np
import torch

import gfxbridge as gb
from gfxbridge._cli.bench import table
from gfxbridge._cli.bench.timing import medians, pipelined
from gfxbridge._integrations.moderngl_context import attach_moderngl
from peers.shaders import COVER, PLOT, SAMPLE, WHITE

SIZES = {"256": (256, 256), "1080p": (1920, 1080), "4k": (3840, 2160)}
OURS, FLOOR = "gfxbridge", "the floor"
# A data-centre GPU has a tiny rasteriser, and a larger draw would time that.
DRAWN = 64
_SLOWEST_PIPELINED = 3000  # µs
_POINTS = 4096


def noise(shape):
    return torch.randint(0, 256, shape, dtype=torch.uint8, device="cuda")


def contents(texture):
    """By GL's own readback."""
    return np.frombuffer(texture.read(), np.uint8).reshape(texture.height, texture.width, texture.components)


def require(is_right, name):
    if not is_right:
        raise AssertionError(f"{name} gave a wrong result")


class Bench(ExitStack):
    def __init__(self, seconds, children=None):
        super().__init__()
        self.seconds, self.children, self._verdicts = seconds, children, []
        self.later = self.callback
        self.enter_context(gb.gl.Context())
        self.ctx = ctx = attach_moderngl()
        self._word = torch.zeros(1, device="cuda")
        self.bridge = self.enter_context(gb.connect(compute="cuda"))
        self._screen = ctx.framebuffer(ctx.texture((DRAWN, DRAWN), 4))
        self._screen.use()
        self._cover = ctx.vertex_array(ctx.program(COVER, SAMPLE), [])
        self._plot = ctx.program(PLOT, WHITE)
        self._pattern = ctx.texture((DRAWN, DRAWN), 4, np.random.default_rng(0).bytes(DRAWN * DRAWN * 4))

    def machine(self, packages=("torch", "torchgl", "cuda-core", "cuda-bindings", "moderngl", "numpy")):
        names = self.ctx.info["GL_RENDERER"], self.ctx.info["GL_VERSION"]
        return ", ".join([*names, *(f"{name} {version(name)}" for name in packages)])

    @contextmanager
    def row(self):
        """What is made through `own`, `share` and `later` lasts as long as this block."""
        with ExitStack() as made:
            outer, self.later = self.later, made.callback
            try:
                yield
            finally:
                self.later = outer
                self._screen.use()
                self.finish()

    def own(self, gl_object):
        self.later(gl_object.release)
        return gl_object

    def texture(self, size, components=4, **options):
        return self.own(self.ctx.texture(size, components, **options))

    def share(self, resource, **options):
        shared = self.bridge.share(resource, **options)
        self.later(shared.close)
        return shared

    def draw(self, texture=None, target=None):
        """Sample all of `texture` into a small screen, or into the viewport of `target`."""
        (target or self._screen).use()
        (texture or self._pattern).use()
        self._cover.render(moderngl.TRIANGLES, 3)

    def canvas(self, colour, depth=None):
        """A framebuffer, of which `draw` covers a corner."""
        framebuffer = self.own(self.ctx.framebuffer(colour, depth))
        framebuffer.viewport = 0, 0, DRAWN // 2, DRAWN // 2
        return framebuffer

    def plotter(self, buffer):
        """A draw of the first points in a buffer."""
        points = self.own(self.ctx.vertex_array(self._plot, [(buffer, "4f", "point")]))
        return lambda: (self._screen.use(), points.render(moderngl.POINTS, _POINTS))

    def kernel(self):
        self._word.add_(1)

    def finish(self):
        self.ctx.finish()
        torch.cuda.synchronize()

    def floor(self):
        """The least kernel and the least draw, with nothing shared, each waited for."""
        self.kernel()
        torch.cuda.synchronize()
        self.draw()
        self.ctx.finish()

    def time(self, frames):
        """Each frame's median µs when it is waited for, and the floor's."""
        waited = {name: lambda frame=frame: (frame(), self.finish()) for name, frame in frames.items()}
        return medians(waited | {FLOOR: self.floor}, self.seconds)

    def compare(self, title, frames, *, finish=None, times=None):
        """Print a table, against its first line. Gives the times of frames waited for, and of frames in bursts."""
        times = times or self.time(frames)
        bursts = {
            name: pipelined(frame, finish or self.finish, self.seconds / 2)
            for name, frame in frames.items()
            if times[name] < _SLOWEST_PIPELINED
        }
        first = next(iter(times.values()))
        lines = [(title, "waited, µs", "× first", "× floor", "no wait, µs", "its CPU µs")]
        for name, time in times.items():
            overlapped = [f"{each:.0f}" for each in bursts[name][::-1]] if name in bursts else ["", ""]
            lines.append((name, f"{time:.0f}", f"{time / first:.2f}", f"{time / times[FLOOR]:.2f}", *overlapped))
        print(table(lines))
        return times, {name: total for name, (_, total) in bursts.items()}

    def judge(self, what, value, *, least=None, most=None):
        is_met = value <= most if least is None else value >= least
        self._verdicts.append(is_met)
        target = f"≤ {most}" if least is None else f"≥ {least}"
        print(f"  {'met   ' if is_met else 'MISSED'} {what}: {value:.2f} (target {target})")

    def summary(self):
        return f"{sum(self._verdicts)} of {len(self._verdicts)} targets met."

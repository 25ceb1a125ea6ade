"""Whole frames on wgpu and pygfx, with gfxbridge and with their own uploads and readbacks, in one run.

Needs torch, wgpu and pygfx. The targets are for an NVIDIA GPU; without one, the rows still run, on the CPU. Every frame
has a kernel and a draw, and each contender's result is checked before it is timed. The exit status is 1 if a result
was wrong. A missed target is only reported. The targets are set against `write_texture`, `read_texture` and pygfx's
`set_data`; each table also has a tuned way through the host.
"""

import argparse
import sys
from functools import partial
from importlib.metadata import version

import numpy as np
import pygfx
import torch
import wgpu

import gfxbridge as gb
from gfxbridge._cli.bench import table
from gfxbridge._cli.bench.timing import medians, pipelined

SIZES = {"256": (256, 256), "1080p": (1920, 1080), "4k": (3840, 2160)}
OURS, COPIED, FLOOR = "gfxbridge", "gfxbridge, texture with COPY usage only", "the floor"
PLAIN = "their own call, through NumPy"
# A data-centre GPU has a tiny rasteriser, and a larger draw would time that.
DRAWN, FEW_POINTS = 64, 4096
_SLOWEST_PIPELINED = 3000  # µs
_USAGE = "COPY_SRC|COPY_DST|RENDER_ATTACHMENT"
_COVER = f"""
@group(0) @binding(0) var image: texture_2d<f32>;
@vertex fn corner(@builtin(vertex_index) i: u32) -> @builtin(position) vec4f {{
    return vec4f(f32(i % 2) * 4 - 1, f32(i / 2) * 4 - 1, 0, 1);
}}
@fragment fn shade(@builtin(position) at: vec4f) -> @location(0) vec4f {{
    return textureLoad(image, vec2u(at.xy) * textureDimensions(image) / {DRAWN}, 0);
}}
"""


def require(is_right, name):
    if not is_right:
        raise AssertionError(f"{name} gave a wrong result")


class Bench:
    def __init__(self, seconds):
        gb.wgpu.enable()
        self.seconds, self.verdicts = seconds, []
        self.device = device = wgpu.get_default_device()  # which pygfx uses too
        self.on_gpu = torch.cuda.is_available()
        self.compute = "cuda" if self.on_gpu else "cpu"
        self.bridge = gb.connect(device, self.compute)
        self._word = torch.zeros(1, device=self.compute)
        module = device.create_shader_module(code=_COVER)
        stages = {"vertex": {"module": module}, "fragment": {"module": module, "targets": [{"format": "rgba8unorm"}]}}
        self._pipeline = device.create_render_pipeline(layout="auto", **stages)
        self._screen, self._pattern = (self.texture((DRAWN, DRAWN), "TEXTURE_BINDING") for _ in range(2))
        self.fill(self._pattern, self.noise(self._pattern).cpu().numpy())
        self.least_draw = self.drawing()

    def texture(self, size, usage):
        return self.device.create_texture(size=(*size, 1), format="rgba8unorm", usage=f"{_USAGE}|{usage}".strip("|"))

    def noise(self, texture):
        return torch.randint(256, (texture.height, texture.width, 4), dtype=torch.uint8, device=self.compute)

    def host_tensor(self, like):
        return torch.empty(like.shape, dtype=like.dtype, pin_memory=self.on_gpu)

    def fill(self, texture, pixels):
        self.device.queue.write_texture({"texture": texture}, pixels, _layout(texture), texture.size)

    def contents(self, texture):
        data = self.device.queue.read_texture({"texture": texture}, _layout(texture), texture.size)
        return np.frombuffer(data, "u1").reshape(texture.height, texture.width, 4)

    def drawing(self, source=None, target=None):
        """A function that samples all of `source` into a small screen, or into a corner of `target`."""
        entries = [{"binding": 0, "resource": (source or self._pattern).create_view()}]
        bind_group = self.device.create_bind_group(layout=self._pipeline.get_bind_group_layout(0), entries=entries)
        attachment = {"view": (target or self._screen).create_view(), "load_op": "load", "store_op": "store"}

        def draw():
            encoder = self.device.create_command_encoder()
            commands = encoder.begin_render_pass(color_attachments=[attachment])
            commands.set_pipeline(self._pipeline)
            commands.set_bind_group(0, bind_group)
            commands.set_scissor_rect(0, 0, DRAWN, DRAWN)
            commands.draw(3)
            commands.end()
            self.device.queue.submit([encoder.finish()])

        return draw

    def finish_compute(self):
        if self.on_gpu:
            torch.cuda.synchronize()

    def finish(self):
        # The public wait goes through another thread, which would add its time to every contender.
        self.device._poll_wait()
        self.finish_compute()

    def floor(self, draw):
        """The least kernel and a draw, with nothing shared, each waited for."""
        self._word.add_(1)
        self.finish_compute()
        draw()

    def compare(self, title, frames, draw=None):
        """Print a table. Gives each frame's time over gfxbridge's, when they are waited for."""
        everything = frames | {FLOOR: partial(self.floor, draw or self.least_draw)}
        waited = {name: lambda frame=frame: (frame(), self.finish()) for name, frame in everything.items()}
        times = medians(waited, self.seconds)
        lines = [(title, "waited, µs", "× gfxbridge", "× floor", "no wait, µs", "its CPU µs")]
        for name, time in times.items():
            overlaps = name in frames and time < _SLOWEST_PIPELINED
            bursts = pipelined(frames[name], self.finish, self.seconds / 2)[::-1] if overlaps else ()
            ratios = f"{time / times[OURS]:.2f}", f"{time / times[FLOOR]:.2f}"
            lines.append((name, f"{time:.0f}", *ratios, *([f"{each:.0f}" for each in bursts] or ["", ""])))
        print(table(lines))
        return {name: time / times[OURS] for name, time in times.items()}

    def judge(self, what, value, *, least=None, most=None):
        self.verdicts.append(value <= most if least is None else value >= least)
        target = f"≤ {most}" if least is None else f"≥ {least}"
        print(f"  {'met   ' if self.verdicts[-1] else 'MISSED'} {what}: {value:.2f} (target {target})")


def _layout(texture):
    return {"bytes_per_row": 4 * texture.width}


def write(size, bench):
    def checked(name, usage, writer):
        texture = bench.texture(SIZES[size], usage)
        tensor, draw, move = bench.noise(texture), bench.drawing(texture), writer(texture)

        def frame():
            tensor.add_(1)
            move(tensor)
            draw()

        for _ in range(3):
            frame()
        require(np.array_equal(bench.contents(texture), tensor.cpu().numpy()), name)
        return frame

    def through_numpy(texture):
        return lambda tensor: bench.fill(texture, tensor.cpu().numpy())

    def through_pinned_memory(texture):
        pinned = bench.host_tensor(bench.noise(texture))
        return lambda tensor: bench.fill(texture, pinned.copy_(tensor).numpy())

    def shared(texture):
        return bench.bridge.share(texture).write

    contenders = {
        OURS: ("TEXTURE_BINDING|STORAGE_BINDING", shared),
        COPIED: ("TEXTURE_BINDING", shared),
        PLAIN: ("TEXTURE_BINDING", through_numpy),
        "the same, from pinned memory": ("TEXTURE_BINDING", through_pinned_memory),
    }
    frames = {name: checked(name, *how) for name, how in contenders.items()}
    ratios = bench.compare(f"kernel, write, draw: {size} RGBA8", frames)
    if size == "4k":
        bench.judge("write_texture's time over ours", ratios[PLAIN], least=15)
        bench.judge("our time over the floor", 1 / ratios[FLOOR], most=1.5)


def read(size, bench):
    def checked(name, usage, reader):
        texture = bench.texture(SIZES[size], usage)
        tensor, draw, move = bench.noise(texture), bench.drawing(target=texture), reader(texture)
        bench.fill(texture, tensor.cpu().numpy())

        def frame():
            draw()
            move(tensor)
            tensor.add_(1)

        for _ in range(3):
            frame()
        require(np.array_equal(bench.contents(texture) + 1, tensor.cpu().numpy()), name)
        return frame

    def through_numpy(texture):
        return lambda tensor: tensor.copy_(torch.from_numpy(bench.contents(texture)))

    def through_a_kept_buffer(texture):
        """It saves `read_texture`'s new buffer and its copy on the host."""
        device = bench.device
        buffer = device.create_buffer(size=4 * texture.width * texture.height, usage="MAP_READ|COPY_DST")

        def move(tensor):
            encoder = device.create_command_encoder()
            encoder.copy_texture_to_buffer({"texture": texture}, {"buffer": buffer, **_layout(texture)}, texture.size)
            device.queue.submit([encoder.finish()])
            buffer.map_sync("READ")
            tensor.view(-1).copy_(torch.from_dlpack(np.frombuffer(buffer.read_mapped(copy=False), "u1")))
            buffer.unmap()

        return move

    def shared(texture):
        return bench.bridge.share(texture).read

    contenders = {
        OURS: ("TEXTURE_BINDING", shared),
        COPIED: ("", shared),
        PLAIN: ("TEXTURE_BINDING", through_numpy),
        "a mapped buffer that is kept": ("TEXTURE_BINDING", through_a_kept_buffer),
    }
    frames = {name: checked(name, *how) for name, how in contenders.items()}
    ratios = bench.compare(f"draw, read, kernel: {size} RGBA8", frames)
    if size == "4k":
        bench.judge("read_texture's time over ours", ratios[PLAIN], least=20)


def points(drawn, bench):
    """torch moves all of them, and pygfx draws the first `drawn`."""
    count = 1_000_000
    target = pygfx.Texture(dim=2, size=(DRAWN, DRAWN, 1), format="rgba8unorm", usage=wgpu.TextureUsage.COPY_SRC)
    renderer, camera = pygfx.WgpuRenderer(target, pixel_ratio=1, ppaa="none"), pygfx.NDCCamera()

    def checked(name, uploader):
        xyz = torch.rand(count, 3, device=bench.compute)
        host = bench.host_tensor(xyz).zero_()
        positions = pygfx.Buffer(host.numpy(), usage=wgpu.BufferUsage.COPY_SRC)
        positions.draw_range = 0, drawn
        cloud = pygfx.Points(pygfx.Geometry(positions=positions), pygfx.PointsMaterial(size=1, aa=False))
        upload = uploader(positions, host)

        def frame():
            xyz.mul_(0.99999)
            upload(xyz)
            renderer.render(cloud, camera)

        for _ in range(3):
            frame()
        with bench.bridge.share(positions, route="staged") as held:
            require(torch.equal(held.read(torch.empty_like(xyz)), xyz), name)
        return frame, partial(renderer.render, cloud, camera)

    contenders = {
        OURS: lambda positions, _: bench.bridge.share(positions).write,
        PLAIN: lambda positions, _: lambda xyz: positions.set_data(xyz.cpu().numpy()),
        "the same, from pinned memory": lambda positions, host: lambda xyz: (host.copy_(xyz), positions.update_full()),
    }
    made = {name: checked(name, uploader) for name, uploader in contenders.items()}
    frames = {name: frame for name, (frame, _) in made.items()}
    ratios = bench.compare(f"a million points moved, {drawn:,} drawn", frames, made[OURS][1])
    bench.judge("pygfx's time over ours", ratios[PLAIN], least=5)
    print(f"  With pygfx's draw in the frame, a move that cost nothing would give {ratios[PLAIN] / ratios[FLOOR]:.2f}.")


ROWS = {
    **{f"write-{size}": partial(write, size) for size in SIZES},
    **{f"read-{size}": partial(read, size) for size in SIZES},
    "points-few": partial(points, FEW_POINTS),
    "points-all": partial(points, 1_000_000),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"names, or their beginnings, among: {', '.join(ROWS)} (default: all)")
    parser.add_argument("--seconds", type=float, default=0.1, help="how long to time each contender (default 0.1)")
    arguments = parser.parse_args()
    if unknown := [word for word in arguments.rows if not any(name.startswith(word) for name in ROWS)]:
        parser.error(f"no row begins with {unknown[0]!r}")

    bench = Bench(arguments.seconds)
    packages = (f"{name} {version(name)}" for name in ("torch", "wgpu", "pygfx"))
    print(bench.device.adapter.summary, *packages, sep=", ", end="\n\n")
    with bench.bridge:
        for name in (name for name in ROWS if name.startswith(tuple(arguments.rows) or "")):
            print(f"[{name}]", flush=True)
            ROWS[name](bench)
            print(flush=True)
    print(f"{sum(bench.verdicts)} of {len(bench.verdicts)} targets met.")


if __name__ == "__main__":
    sys.exit(main())

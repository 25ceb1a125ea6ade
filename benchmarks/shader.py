"""A five-sample warp between two torch kernels: gb.Shader, beside moderngl through pinned memory and grid_sample.

Every frame is waited for, and every contender's picture is checked against grid_sample's.
"""

import argparse
import time
from contextlib import ExitStack, closing
from unittest import mock

import moderngl
import torch

import gfxbridge as gb
from gfxbridge._cli.bench.timing import medians
from gfxbridge._shader import glsl
from gfxbridge._shader.renderer import Renderer

WORK = {"1080p": (1, 1080, 1920), "64x224": (64, 224, 224), "512": (1, 512, 512), "4k": (1, 2160, 3840)}
WARP = """uniform float strength;
void mainImage(out vec4 colour, in vec2 at) {
    vec2 uv = at / iResolution.xy, push = strength * sin(20.0 * uv.yx + iTime);
    colour = vec4(0);
    for (int tap = 0; tap < 5; tap++) colour += 0.2 * texture(iChannel0, uv + push * float(tap) / 4.0);
}"""
STRENGTH, TIME = 0.02, 1.5
_COVER = "#version 330\nvoid main() { gl_Position = vec4(4 * (gl_VertexID & 1) - 1, 2 * (gl_VertexID & 2) - 1, 0, 1); }"
# Upside down, so that the host need flip no rows.
_FRAGMENT = f"""#version 330
uniform vec3 iResolution; uniform float iTime; uniform sampler2D iChannel0; out vec4 result;
#define texture(image, uv) texture(image, vec2(0, 1) + vec2(1, -1) * (uv))
{WARP}
void main() {{ mainImage(result, vec2(gl_FragCoord.x, iResolution.y - gl_FragCoord.y)); }}"""

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
wait = torch.cuda.synchronize if DEVICE.type == "cuda" else lambda: None


def with_grid_sample(images):
    """The grid changes with time, so each frame makes it, once for the whole batch."""
    count, _, height, width = images.shape
    u, v = ((torch.arange(side, device=DEVICE) + 0.5) / side for side in (width, height))
    taps = torch.arange(5, device=DEVICE)[:, None, None] / 4

    def run(images):
        x = u + taps * (STRENGTH * torch.sin(20 * (1 - v) + TIME))[:, None]
        y = v[:, None] - taps * (STRENGTH * torch.sin(20 * u + TIME))
        grid = torch.stack([2 * x - 1, 2 * y - 1], -1).view(1, 5 * height, width, 2).expand(count, -1, -1, -1)
        samples = torch.nn.functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
        return samples.view(count, 3, 5, height, width).mean(2)

    return run


def through_pinned_memory(gl, images):
    """Returns the whole step, and its draws alone. Channels are put in GL's order on the device."""
    count, _, height, width = images.shape
    program = gl.program(_COVER, _FRAGMENT)
    program["iResolution"], program["iTime"], program["strength"] = (width, height, 1), TIME, STRENGTH
    cover, source = gl.vertex_array(program, []), gl.texture((width, height), 4, dtype="f4")
    source.repeat_x = source.repeat_y = False
    target = gl.framebuffer(gl.texture((width, height), 4, dtype="f4"))
    host = torch.empty(count, height, width, 4, pin_memory=DEVICE.type == "cuda")

    def draw():
        source.use()
        target.use()
        cover.render(moderngl.TRIANGLES, 3)

    def run(images):
        host.copy_(torch.nn.functional.pad(images.permute(0, 2, 3, 1), (0, 1)))
        for member in host.numpy():
            source.write(member)
            draw()
            target.read_into(member, components=4, dtype="f4")
        return host.to(DEVICE, non_blocking=True)[..., :3].permute(0, 3, 1, 2).contiguous()

    return run, lambda: ([draw() for _ in range(count)], gl.finish())


def with_gfxbridge(shader):
    def run(images):
        alone = len(images) == 1
        result = shader(images[0] if alone else images, layout="CHW", strength=STRENGTH, iTime=TIME)
        return result[None] if alone else result

    return run


def draw_of(run, images):
    """Repeats the draws of one call, with no hand-off."""
    with mock.patch.object(Renderer, "_draw", autospec=True, side_effect=Renderer._draw) as spy:
        run(images)
    context = spy.call_args.args[0].context

    def draw():
        with context:
            Renderer._draw(*spy.call_args.args)
            context.moderngl.finish()

    return draw


def measure(name, seconds):
    count, height, width = WORK[name]
    smooth = torch.rand(count, 3, height // 8, width // 8, device=DEVICE)
    images = torch.nn.functional.interpolate(smooth, (height, width), mode="bilinear")
    word = torch.zeros(1, device=DEVICE)

    def frame(run):
        word.add_(1)
        word.add_(run(images)[0, 0, 0, 0])
        wait()

    with ExitStack() as made:
        context = made.enter_context(closing(gb.gl.Context(DEVICE)))
        shader = made.enter_context(gb.Shader(WARP))
        with mock.patch.object(glsl, "as_compute_shader", return_value=None):
            fragment = made.enter_context(gb.Shader(WARP))
            with_gfxbridge(fragment)(images)  # A large image has a program of its own.
        ours, firsts = with_gfxbridge(shader), []
        for _ in range(4):
            start = time.perf_counter()
            frame(ours)
            firsts.append(f"{(time.perf_counter() - start) * 1e3:.1f}")
        gl = context.moderngl
        with context:
            pinned, plain_draw = through_pinned_memory(gl, images)
            dot = gl.simple_framebuffer((1, 1))
        steps = {
            "gfxbridge": ours,
            "as a fragment shader": with_gfxbridge(fragment),
            "grid_sample": with_grid_sample(images),
        }
        expected = steps["grid_sample"](images)
        with context:
            for each, run in (steps | {"moderngl": pinned}).items():
                error = (run(images) - expected).abs().max()
                assert error < 0.01, f"{each} is off by {error}"
            inside = {
                "moderngl, pinned": lambda: frame(pinned),
                "moderngl's draw": plain_draw,
                "the floor": lambda: (dot.clear(), gl.finish(), word.add_(1), wait()),
            }
            times = medians(inside, seconds)

        def enter_and_leave():
            with context:
                pass

        outside = {each: lambda run=run: frame(run) for each, run in steps.items()}
        outside |= {"its draw": draw_of(ours, images), "entering and leaving": enter_and_leave}
        times = medians(outside, seconds) | times
    print(f"{name}, in µs: " + "; ".join(f"{each} {value:,.0f}" for each, value in times.items()))
    print(
        f"  {times['moderngl, pinned'] / times['gfxbridge']:.1f}× moderngl;",
        f"{times['grid_sample'] / times['gfxbridge']:.2f}× grid_sample;",
        f"its draw + {(times['gfxbridge'] - times['its draw']) / times['the floor']:.2f}× the floor;",
        f"the first calls take {', '.join(firsts)} ms",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--seconds", type=float, default=0.2, help="for each contender in each row")
    arguments = parser.parse_args()
    with gb.gl.Context(DEVICE) as context:
        print(context.moderngl.info["GL_RENDERER"], context.moderngl.info["GL_VERSION"], "with torch on", DEVICE)
    for name in arguments.work:
        measure(name, arguments.seconds)


if __name__ == "__main__":
    main()

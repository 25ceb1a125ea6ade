"""Playing a scene: in a window, or into a file."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gfxbridge._api.bridge import Bridge
from gfxbridge._api.connect import connect
from gfxbridge._cli.demo import pictures
from gfxbridge._cli.demo.painting import Painting
from gfxbridge._cli.demo.particles import Particles
from gfxbridge._cli.demo.pictures import Picture
from gfxbridge._core.errors import UnavailableError
from gfxbridge._integrations.moderngl_context import attach_moderngl
from gfxbridge._viewer.grid import fit
from gfxbridge._viewer.window import Window
from gfxbridge.gl import Context

_PATIENCE_SECONDS = 1800  # A CPU takes minutes over the largest pictures.


def run(image: Path | None, out: Path | None) -> None:
    if out:
        pictures.check_destination(out)
    picture = pictures.load(image) if image else None
    if out is None:
        try:
            window = Window("gfxbridge demo", vsync=True)
        except UnavailableError:
            out = Path(f"gfxbridge-{image.stem if image else 'particles'}.png")
            print(f"No window can be opened, so the result goes to {out}.")
            pictures.check_destination(out)
        else:
            return _play(picture, window)
    _record(picture, out)


@contextmanager
def _scene(picture: Picture | None) -> Iterator[tuple[Any, Painting | Particles]]:
    gl = attach_moderngl()
    with ExitStack() as bridges:

        def set_up(compute: str) -> tuple[Bridge, Painting | Particles]:
            bridge = bridges.enter_context(connect(compute=compute, timeout=_PATIENCE_SECONDS))
            return bridge, Painting(gl, bridge, picture.pixels) if picture else Particles(gl, bridge)

        try:
            bridge, scene = set_up("opencl")
            device = bridge.queue.device.name
        except UnavailableError as cause:
            bridges.close()
            print(f"OpenCL cannot be used, so the demo runs on NumPy, which is slower. {cause}\n", flush=True)
            scene, device = set_up("cpu")[1], "NumPy"
        print(f"Graphics: {gl.info['GL_RENDERER']}\nCompute:  {device}")
        print(f"Route:    {scene.route.name} (copies: {scene.route.copies}); `gfxbridge doctor` says why", flush=True)
        scene.settle()
        yield gl, scene


def _record(picture: Picture | None, out: Path) -> None:
    with Context(), _scene(picture) as (gl, scene):
        width, height = scene.size
        target = gl.simple_framebuffer(scene.size)
        scene.draw(target)
        pixels = np.frombuffer(target.read(components=4), np.uint8).reshape(height, width, 4)[::-1]
    pictures.save(Picture(pixels, picture.profile if picture else None), out)
    print(f"Saved {out} ({width}x{height})")


def _play(picture: Picture | None, window: Window) -> None:
    with closing(window), window.current(), _scene(picture) as (gl, scene):
        print("Press Escape to quit.", flush=True)
        window.reveal(window.size_for(scene.size))
        if picture:
            gl.enable(gl.BLEND)
        previous = time.perf_counter()
        while window.handle_events():
            elapsed, previous = time.perf_counter() - previous, time.perf_counter()
            scene.advance(elapsed)
            # moderngl's scissor box would otherwise stay at the window's first size.
            gl.screen.viewport = gl.screen.scissor = (0, 0, *window.pixels)
            gl.screen.clear()
            gl.screen.viewport = fit(scene.size, window.pixels)
            scene.draw(gl.screen)
            window.swap()
            window.count_frame(scene.route.name)

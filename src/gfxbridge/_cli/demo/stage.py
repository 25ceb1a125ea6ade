"""Playing a scene: in a window, or into a file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gfxbridge._api.connect import connect
from gfxbridge._cli.demo import pictures
from gfxbridge._cli.demo.painting import Painting
from gfxbridge._cli.demo.particles import Particles
from gfxbridge._cli.headless import headless_context
from gfxbridge._integrations.moderngl_context import attach_moderngl


def run(image: Path | None, out: Path | None) -> None:
    picture = pictures.load(image) if image else None
    out = out or Path("out.png")
    pictures.check_destination(out)
    with headless_context(), connect(compute="opencl") as bridge:
        gl = attach_moderngl()
        scene = Painting(gl, bridge, picture.pixels) if picture else Particles(gl, bridge)
        print(f"{bridge}\nRoute: {scene.route}", flush=True)
        pixels = _render(gl, scene)
    pictures.save(pixels, out)
    print(f"Saved {out} ({scene.size[0]}x{scene.size[1]})")


def _render(gl: Any, scene: Painting | Particles) -> NDArray[np.uint8]:
    target = gl.simple_framebuffer(scene.size)
    scene.settle()
    scene.draw(target)
    return np.frombuffer(target.read(components=4), np.uint8).reshape(*scene.size[::-1], 4)[::-1]

"""The Python blocks of a Markdown page. `python -m release.pages PAGE MARK...` runs those with one of the marks."""

import importlib
import re
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

PLAIN = "plain"
MARKS = (PLAIN, "fragment", "display", "CUDA", "Windows")
_BLOCK = re.compile(
    r"^(?P<indent> *)(?:```|<!-- )python(?P<info>[^\n]*)\n(?P<code>.*?)^(?P=indent)(?:```|-->)$", re.M | re.S
)
_SIZE, _POINTS = (64, 48), 1024


class Block(NamedTuple):
    mark: str
    code: str  # padded, so that a traceback gives the page's line numbers


def blocks(page):
    text = page.read_text("utf-8")
    return [
        Block(
            match["info"].strip().removeprefix("title=").strip('"') or PLAIN,
            "\n" * text.count("\n", 0, match.start("code")) + textwrap.dedent(match["code"]),
        )
        for match in _BLOCK.finditer(text)
    ]


def _modules(code):
    """Only those that the page uses, because torch takes seconds to import."""
    aliases = {"gb": "gfxbridge", "np": "numpy", "cl": "pyopencl", "moderngl": "moderngl", "torch": "torch"}
    return {alias: importlib.import_module(name) for alias, name in aliases.items() if re.search(rf"\b{alias}\.", code)}


def _gl_objects():
    from gfxbridge._integrations.moderngl_context import attach_moderngl

    ctx = attach_moderngl()
    fbo = ctx.framebuffer(ctx.texture(_SIZE, 4), ctx.depth_texture(_SIZE))
    fbo.use()
    fbo.clear()
    vbo = ctx.buffer(bytes(_POINTS * 16))
    program = ctx.program(
        vertex_shader="#version 330\nin vec4 p; void main() { gl_Position = vec4(p.xyz, 1); }",
        fragment_shader="#version 330\nout vec4 colour; void main() { colour = vec4(1); }",
    )
    return {
        "ctx": ctx,
        "width": _SIZE[0],
        "height": _SIZE[1],
        "texture": ctx.texture(_SIZE, 4, bytes(_SIZE[0] * _SIZE[1] * 4)),
        "fbo": fbo,
        "n": _POINTS,
        "vbo": vbo,
        "vao": ctx.vertex_array(program, [(vbo, "4f", "p")], mode=ctx.POINTS),
    }


def _direct3d_objects():
    from windows.direct3d import Direct3D11

    device = Direct3D11()
    texture, buffer = device.texture(_SIZE[::-1]), device.buffer(1024)
    return {"device_ptr": device.pointer, "texture_ptr": texture.pointer, "buffer_ptr": buffer.pointer}


def run(page, marks):
    from gfxbridge.gl import Context

    chosen = [block.code for block in blocks(page) if block.mark in marks]
    names = {"__name__": "__main__", **_modules("".join(chosen))}
    with Context():
        names |= _gl_objects() | (_direct3d_objects() if "Windows" in marks else {})
        for code in chosen:
            exec(compile(code, page, "exec"), names)
    print(f"Ran {len(chosen)} blocks.")


if __name__ == "__main__":
    run(Path(sys.argv[1]), sys.argv[2:])

"""A blit that is repeated many times a frame, whatever state the host leaves."""

import ctypes
from contextlib import ExitStack
from functools import partial

from gfxbridge._core.records import Box
from gfxbridge._ffi import U32, Call
from gfxbridge._ffi.call_list import CallList, Cell, Expect, Step, unless
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.errors import delete, generate
from gfxbridge._graphics.gl.calls.queries import expecting
from gfxbridge._graphics.gl.objects.storage import Storage
from gfxbridge._graphics.gl.objects.textures import TextureStorage
from gfxbridge._graphics.gl.state.settings import giving_back


def takes_stores(origin: Storage) -> bool:
    """Whether a shader can store into `origin`, so that reading it needs a barrier first."""
    return isinstance(origin, TextureStorage) and origin.driver.features.memory_barriers


class Blit:
    """A blit of one box between two framebuffers of our own. Create it inside a scope."""

    def __init__(self, origin: Storage, box: Box, corner: tuple[int, int], owner: ExitStack) -> None:
        self._driver = driver = origin.driver
        prepare, settings, pixels = driver.gl.prepare, driver.scope.settings, origin.pixels
        self._has_colour = pixels.plane == GL.COLOR_BUFFER_BIT
        self._draw, self._height = self._framebuffer(owner), box.height
        self._bottoms, self._tops = (box.y, corner[1]), (Cell(), Cell())
        ends = zip((box.x, corner[0]), self._bottoms, self._tops, strict=True)
        edges = [edge for x, y, top in ends for edge in (x, y, x + box.width, top)]
        planes = pixels.plane
        if pixels.shared.stencil and not origin.samples:
            planes |= GL.STENCIL_BUFFER_BIT  # Drivers copy both planes as bits, but depth alone through floats.
        borrowed = settings.blits(), *map(settings.framebuffer, (GL.READ_FRAMEBUFFER, GL.DRAW_FRAMEBUFFER))
        steps = [
            borrowed[0].borrow,
            *[driver.barrier] * takes_stores(origin),
            *(driver.before_resolve if origin.samples else []),
            *self._selecting(origin, box.z, owner),
            borrowed[2].borrow,
            # On NVIDIA's driver, a renderer's frame is slower with glBlitNamedFramebuffer than with these.
            prepare("glBindFramebuffer", GL.DRAW_FRAMEBUFFER, self._draw),
            prepare("glBlitFramebuffer", *edges, planes, GL.NEAREST),
        ]
        self._run = CallList([*steps, *giving_back(borrowed)]).run

    def _selecting(self, origin: Storage, z: int, owner: ExitStack) -> list[Step]:
        gl, target = self._driver.gl, GL.READ_FRAMEBUFFER
        if origin.is_window:
            return [partial(origin.select, target, 0)]
        binding = gl.prepare("glBindFramebuffer", target, self._framebuffer(owner))
        # Attached each time, since the host may have given the name to a new object of the same size.
        steps: list[Step] = [
            self._driver.scope.settings.framebuffer(target).borrow,
            binding,
            self._attaching(origin, z),
        ]
        # The host's framebuffer can serve a multisampled source, since only drawing through it fills the image.
        if not (origin.samples and origin.attached_at):
            return steps
        # A renderer usually leaves the source bound. Binding our own framebuffer takes NVIDIA longer than the blit.
        asked = [("glGetIntegerv", name) for name in (GL.READ_FRAMEBUFFER_BINDING, GL.READ_BUFFER)][
            : 1 + self._has_colour
        ]
        is_complete = Expect(gl.prepare("glCheckFramebufferStatus", target), GL.FRAMEBUFFER_COMPLETE)
        is_bound = CallList([*expecting(gl, asked, origin.attached_at[: len(asked)]), is_complete])
        return [unless(Expect(is_bound.run), steps)]

    def _framebuffer(self, owner: ExitStack) -> int:
        gl = self._driver.gl
        name = generate(gl.glGenFramebuffers)
        owner.callback(delete, gl.glDeleteFramebuffers, name)
        for target in (GL.READ_FRAMEBUFFER, GL.DRAW_FRAMEBUFFER):
            self._driver.scope.bind_framebuffer(target, name)
        if not self._has_colour:
            gl.glReadBuffer(GL.NONE)
            gl.glDrawBuffers(1, ctypes.byref(U32(GL.NONE)))
        return name

    def _attaching(self, origin: Storage, z: int) -> Call:
        prepare, place = self._driver.gl.prepare, (GL.READ_FRAMEBUFFER, origin.pixels.attachment)
        if not isinstance(origin, TextureStorage):
            return prepare("glFramebufferRenderbuffer", *place, GL.RENDERBUFFER, origin.name)
        if origin.is_layered:
            return prepare("glFramebufferTextureLayer", *place, origin.name, origin.level, origin.slice(z))
        return prepare("glFramebufferTexture2D", *place, origin.target, origin.name, origin.level)

    def aim(self, target: Storage, z: int) -> None:
        self._driver.scope.bind_framebuffer(GL.DRAW_FRAMEBUFFER, self._draw)
        target.attach(GL.DRAW_FRAMEBUFFER, target.pixels.attachment, z)

    def run(self, rows: int | None = None) -> None:
        """Blit the whole box, or its first `rows`."""
        for bottom, top in zip(self._bottoms, self._tops, strict=True):
            top.value = bottom + (rows or self._height)
        self._run()

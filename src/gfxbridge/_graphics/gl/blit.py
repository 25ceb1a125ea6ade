"""A blit that is repeated many times a frame, whatever state the host leaves."""

import ctypes
from contextlib import ExitStack
from functools import lru_cache, partial

from gfxbridge._core.records import Box
from gfxbridge._ffi import U32, Call
from gfxbridge._ffi.call_list import CallList
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.scope import delete, generate
from gfxbridge._graphics.gl.storage import Storage
from gfxbridge._graphics.gl.textures import TextureStorage

_REMEMBERED_STATES = 64


def takes_stores(origin: Storage) -> bool:
    """Whether a shader may have stored into it, with no barrier since."""
    return isinstance(origin, TextureStorage) and origin.driver.features.memory_barriers


class Blit:
    """A blit of one box between two framebuffers of our own, prepared for each state that the host leaves."""

    def __init__(self, origin: Storage, box: Box, corner: tuple[int, int], owner: ExitStack) -> None:
        self._driver = driver = origin.driver
        gl, features, pixels = driver.gl, driver.features, origin.pixels
        has_colour = pixels.plane == GL.COLOR_BUFFER_BIT
        self._draw = self._framebuffer(owner, has_colour)

        self._switches = [GL.SCISSOR_TEST, GL.RASTERIZER_DISCARD, *[GL.FRAMEBUFFER_SRGB] * features.srgb_switch]
        names = [GL.READ_FRAMEBUFFER_BINDING, GL.DRAW_FRAMEBUFFER_BINDING, GL.READ_BUFFER, *self._switches]
        if "GL_EXT_window_rectangles" in features.extensions:
            names += [GL.WINDOW_RECTANGLE_MODE_EXT, GL.NUM_WINDOW_RECTANGLES_EXT]
        self._state = (U32 * len(names))()
        questions = [
            gl.prepare("glGetIntegerv", name, ctypes.byref(self._state, 4 * n)) for n, name in enumerate(names)
        ]
        self._ask = CallList(questions).run
        self._plan_for = lru_cache(_REMEMBERED_STATES)(self._plan)

        planes = pixels.plane
        if pixels.shared.stencil and not origin.samples:
            planes |= GL.STENCIL_BUFFER_BIT  # Drivers copy both planes as bits, but depth alone through floats.
        self._box, self._corner, self._planes = box, corner, planes
        self._before = [driver.barrier] * takes_stores(origin) + (driver.before_resolve if origin.samples else [])
        # Only drawing fills a multisampled image, so nothing in it lies outside the area that its framebuffer reads.
        self._attached_at = origin.attached_at if origin.samples else None
        self._has_colour = has_colour
        self._read_status = gl.prepare("glCheckFramebufferStatus", GL.READ_FRAMEBUFFER)
        self._binding: list[Call]
        if origin.is_window:
            self._binding = [partial(origin.select, GL.READ_FRAMEBUFFER, 0)]
        else:
            reading = gl.prepare("glBindFramebuffer", GL.READ_FRAMEBUFFER, self._framebuffer(owner, has_colour))
            # Attached each time, since the host may have given the name to a new object of the same size.
            self._binding = [reading, self._attaching(origin, box.z)]

    def _framebuffer(self, owner: ExitStack, has_colour: bool) -> int:
        gl = self._driver.gl
        name = generate(gl.glGenFramebuffers)
        owner.callback(delete, gl.glDeleteFramebuffers, name)
        for target in (GL.READ_FRAMEBUFFER, GL.DRAW_FRAMEBUFFER):
            self._driver.scope.bind_framebuffer(target, name)
        if not has_colour:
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
        """Of the whole box, or of its first `rows`."""
        self._ask()
        state = bytes(self._state)
        blit, restore = self._plan_for(state, self._source_is_bound(), rows or self._box.height)
        try:
            blit()
            restore()
        except BaseException:
            restore()  # A list that Python replays can be interrupted half-way, and this one too.
            raise

    def _source_is_bound(self) -> bool:
        """A renderer usually leaves it so. Binding our own framebuffer takes NVIDIA's driver longer than the blit."""
        if self._attached_at is None:
            return False
        (framebuffer, point), (bound, _, read_buffer) = self._attached_at, self._state[:3]
        is_chosen = bound == framebuffer and (read_buffer == point or not self._has_colour)
        return is_chosen and self._read_status() == GL.FRAMEBUFFER_COMPLETE

    def _plan(self, state: bytes, is_bound: bool, rows: int) -> tuple[Call, Call]:
        prepare = self._driver.gl.prepare
        read, draw, _, *rest = memoryview(state).cast("I")
        enabled = [switch for switch, is_on in zip(self._switches, rest, strict=False) if is_on]
        if rest[len(self._switches) :] not in ([], [GL.EXCLUSIVE_EXT, 0]):
            return partial(self._run_unclipped, rows), lambda: None
        blit = [*map(partial(self._switching, "glDisable"), enabled), *self._before]
        restore = [*map(partial(self._switching, "glEnable"), enabled)]
        if not is_bound:
            blit += self._binding
            restore.append(prepare("glBindFramebuffer", GL.READ_FRAMEBUFFER, read))
        # On NVIDIA's driver, a renderer's frame is slower with glBlitNamedFramebuffer than with these.
        blit.append(prepare("glBindFramebuffer", GL.DRAW_FRAMEBUFFER, self._draw))
        edges = [edge for x, y in (self._box[:2], self._corner) for edge in (x, y, x + self._box.width, y + rows)]
        blit.append(prepare("glBlitFramebuffer", *edges, self._planes, GL.NEAREST))
        restore.append(prepare("glBindFramebuffer", GL.DRAW_FRAMEBUFFER, draw))
        return CallList(blit).run, CallList(restore).run

    def _run_unclipped(self, rows: int) -> None:
        """Window rectangles are rare, so the scope lifts them."""
        with self._driver.scope("capturing a frame") as scope:
            scope.blit_unchanged()
            self.run(rows)

    def _switching(self, call: str, switch: int) -> Call:
        # The plain calls would switch the scissor test of every viewport.
        if switch == GL.SCISSOR_TEST and self._driver.features.viewport_arrays:
            return self._driver.gl.prepare(f"{call}i", switch, 0)
        return self._driver.gl.prepare(call, switch)

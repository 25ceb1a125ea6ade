"""The buffers of the window, or other surface, that the context draws to as framebuffer 0."""

from collections.abc import Callable
from dataclasses import replace

from gfxbridge._core import formats
from gfxbridge._core.errors import ResourceError
from gfxbridge._core.formats import Format
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.features import get_integer
from gfxbridge._graphics.gl.calls.queries import ask
from gfxbridge._graphics.gl.objects import pixel_formats
from gfxbridge._graphics.gl.objects.storage import Storage, Watched
from gfxbridge._graphics.gl.state.driver import Driver
from gfxbridge._graphics.gl.window_system.base import Surface

_SIZES = {
    "red": GL.FRAMEBUFFER_ATTACHMENT_RED_SIZE,
    "green": GL.FRAMEBUFFER_ATTACHMENT_GREEN_SIZE,
    "blue": GL.FRAMEBUFFER_ATTACHMENT_BLUE_SIZE,
    "alpha": GL.FRAMEBUFFER_ATTACHMENT_ALPHA_SIZE,
}
# By the bits of red, green, blue and alpha, and whether they are floats.
_COLOURS = {
    (8, 8, 8, 8, False): "RGBA8",
    (8, 8, 8, 0, False): "RGB8",
    (10, 10, 10, 2, False): "RGB10_A2",
    (10, 10, 10, 0, False): "RGB10_A2",
    (16, 16, 16, 16, False): "RGBA16",
    (5, 6, 5, 0, False): "RGB565",
    (5, 5, 5, 1, False): "RGB5_A1",
    (5, 5, 5, 0, False): "RGB5_A1",
    (4, 4, 4, 4, False): "RGBA4",
    (16, 16, 16, 16, True): "RGBA16F",
    (16, 16, 16, 0, True): "RGBA16F",
    (32, 32, 32, 32, True): "RGBA32F",
}


class _WatchedSurface(Watched):
    """GL cannot tell a window's size, so the window system is asked, which no list of calls can do."""

    def __init__(self, label: str, surface: Surface, current: Callable[[], Surface | None]) -> None:
        self._label, self._surface, self._current = label, surface, current
        self.needs_python = True

    def changed(self) -> bool:
        return self._current() != self._surface

    def check(self) -> None:
        if (now := self._current()) == self._surface:
            return
        if now and now.handle == self._surface.handle:
            raise ResourceError(
                f"{self._label} was resized to {now.width}×{now.height} after it was shared. Share it again."
            )
        raise ResourceError(
            f"{self._label} belongs to a window that is closed or not current. Make it current, or share the new one."
        )


class WindowStorage(Storage):
    """One buffer of the window: "color" is its back buffer, or its only one. Create it inside a scope."""

    name = target = 0
    is_window = True

    def __init__(self, driver: Driver, current: Callable[[], Surface | None], attachment: str, image: bool) -> None:
        super().__init__(driver)
        self.label = f"The window's {'back' if attachment.startswith('color') else attachment} buffer"
        surface = current()
        if surface is None:
            raise ResourceError("The current GL context has no window. Render to a framebuffer object, and share that.")
        _, self.width, self.height = surface
        if not (self.width and self.height):
            raise ResourceError(f"{self.label} is empty. Share it once the window is shown.")
        self.watched = _WatchedSurface(self.label, surface, current)
        for target in (GL.READ_FRAMEBUFFER, GL.DRAW_FRAMEBUFFER):
            driver.scope.bind_framebuffer(target, 0)
        self.samples = get_integer(driver.gl, GL.SAMPLES)
        self._colour: int | None = None
        stored = self._depth_and_stencil(attachment) if attachment in ("depth", "stencil") else self._back(attachment)
        # A window's buffer has no GL name, which image copies need.
        self.pixels = replace(pixel_formats.of_format(formats.for_image(stored) if image else stored), sized=False)

    def _ask(self, buffer: int, *parameters: int) -> list[int]:
        """Zeros, if the window has no such buffer."""
        query = "glGetFramebufferAttachmentParameteriv", GL.READ_FRAMEBUFFER, buffer
        (kind,) = ask(self.driver.gl, [(*query, GL.FRAMEBUFFER_ATTACHMENT_OBJECT_TYPE)])
        if kind == GL.NONE:
            return [0] * len(parameters)
        return ask(self.driver.gl, [(*query, parameter) for parameter in parameters])

    def _back(self, attachment: str) -> Format:
        if attachment not in ("color", "color0"):
            raise ResourceError(f'A window has no "{attachment}" attachment. Pass "color", "depth" or "stencil".')
        features = self.driver.features
        self._colour = GL.BACK
        if not features.es:
            self._colour = GL.BACK_LEFT if self._ask(GL.BACK_LEFT, _SIZES["green"])[0] else GL.FRONT_LEFT
        traits = GL.FRAMEBUFFER_ATTACHMENT_COMPONENT_TYPE, GL.FRAMEBUFFER_ATTACHMENT_COLOR_ENCODING
        red, green, blue, alpha, kind, encoding = self._ask(self._colour, *_SIZES.values(), *traits)
        name = _COLOURS.get((red, green, blue, alpha, kind == GL.FLOAT))
        if name is None:
            bits = dict(zip(_SIZES, (red, green, blue, alpha), strict=True))
            raise pixel_formats.refusal(self.label, pixel_formats.in_bits(bits))
        # Where decoding cannot be switched off, a copy must encode again.
        return formats.BY_NAME["SRGB8_ALPHA8" if encoding == GL.SRGB and not features.srgb_switch else name]

    def _depth_and_stencil(self, attachment: str) -> Format:
        (depth,) = self._ask(GL.DEPTH, GL.FRAMEBUFFER_ATTACHMENT_DEPTH_SIZE)
        (stencil,) = self._ask(GL.STENCIL, GL.FRAMEBUFFER_ATTACHMENT_STENCIL_SIZE)
        if not (depth if attachment == "depth" else stencil):
            raise ResourceError(f"The window has no {attachment} buffer. Ask for one when you make the window.")
        is_float = self._ask(GL.DEPTH, GL.FRAMEBUFFER_ATTACHMENT_COMPONENT_TYPE) == [GL.FLOAT]
        for row in (*formats.FORMATS, formats.STENCIL):
            if (row.depth_bits, 8 * row.stencil) == (depth, stencil) and is_float == (depth == 32):
                return row
        raise pixel_formats.refusal(self.label, pixel_formats.in_bits({"depth": depth, "stencil": stencil}))

    def select(self, framebuffer: int, z: int) -> None:
        assert framebuffer == GL.READ_FRAMEBUFFER
        self.driver.scope.read_from_window(self._colour)

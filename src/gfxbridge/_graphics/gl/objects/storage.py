"""What GL has stored behind a texture level or a renderbuffer, and noticing when that changes."""

import ctypes
from collections.abc import Iterable, Sequence

from gfxbridge._core.errors import FormatError, ResourceError
from gfxbridge._core.records import Box, Description, Kind
from gfxbridge._ffi import U32, Call
from gfxbridge._ffi.call_list import Expect, Step
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.queries import NAME, Questions
from gfxbridge._graphics.gl.objects import pixel_formats
from gfxbridge._graphics.gl.objects.pixel_formats import PixelFormat
from gfxbridge._graphics.gl.state.driver import Driver

_RENDERBUFFER_SIZES = {
    "RED": GL.RENDERBUFFER_RED_SIZE,
    "GREEN": GL.RENDERBUFFER_GREEN_SIZE,
    "BLUE": GL.RENDERBUFFER_BLUE_SIZE,
    "ALPHA": GL.RENDERBUFFER_ALPHA_SIZE,
    "DEPTH": GL.RENDERBUFFER_DEPTH_SIZE,
}


def missing(label: str) -> ResourceError:
    return ResourceError(
        f"There is no {label} in the current context. Check the name and the kind of object, "
        "and that it has been bound or given storage."
    )


def ask_about(driver: Driver, questions: Questions, name: int, bind: Call | None) -> list[int]:
    """The answers for one object. Pass `bind` where the context can ask only about an object that is bound."""
    if bind is None:
        return questions.ask(name)
    with driver.scope("inspecting an object"):
        bind()
        return questions.ask(name)


class Watched:
    """Questions about one object whose answers must stay as they were."""

    def __init__(
        self,
        driver: Driver,
        label: str,
        questions: Questions,
        name: int,
        bind: Call | None,
        change: str = "resized or given another format",
    ) -> None:
        self._driver, self._label, self._change = driver, label, change
        self._questions, self._name, self._bind = questions, name, bind
        self.needs_python = bind is not None  # If not, a list of calls can ask the questions.
        self.answers = ask_about(driver, questions, name, bind)

    def changed(self) -> bool:
        """Whether the object is gone, or an answer has changed."""
        if self._bind is None:
            return self._questions.differ(self._name, self.answers)
        if not self._questions.exists(self._name):
            return True  # Binding its name could make a new one.
        with self._driver.scope("inspecting an object"):
            self._bind()
            return self._questions.differ(self._name, self.answers)

    def check(self) -> None:
        if not self.changed():
            return
        if not self._questions.exists(self._name):
            raise ResourceError(f"{self._label} was deleted after it was shared. Close it here first.")
        raise ResourceError(f"{self._label} was {self._change} after it was shared. Share it again.")


def guard_of(watched: Iterable[Watched]) -> list[Step]:
    """Steps that stop a list if any has `changed`."""
    alike: dict[Questions | None, list[Watched]] = {}
    for each in watched:
        alike.setdefault(None if each.needs_python else each._questions, []).append(each)
    steps: list[Step] = []
    for questions, group in alike.items():
        if questions:
            steps.append(questions.guard((each._name, each.answers) for each in group))
        else:
            steps += (Expect(each.changed) for each in group)
    return steps


class Storage:
    """An image's storage. `target` is as framebuffers name it: a cube map's is one face."""

    label: str
    name: int
    target: int
    level = 0
    kind = Kind.IMAGE_2D
    width: int
    height: int
    depth = 1
    samples = 0
    is_window = False
    attached_at: tuple[int, int] | None = None  # the framebuffer and attachment point by which it was shared
    pixels: PixelFormat
    watched: Watched

    def __init__(self, driver: Driver) -> None:
        self.driver = driver

    def bind(self) -> None:
        raise NotImplementedError

    def catch_up(self) -> None:
        """Call before a read by name. GL shows another context's writes only to one that binds the object again."""
        if self.driver.whole_share_group:
            self.bind()

    def attach(self, framebuffer: int, point: int, z: int) -> None:
        raise NotImplementedError

    def select(self, framebuffer: int, z: int) -> None:
        """Make slice `z` what the read or the draw framebuffer addresses, as the only attachment of one of our own."""
        gl, point = self.driver.gl, self.pixels.attachment
        self.driver.scope.bind_own_framebuffer(framebuffer)
        for other in (GL.COLOR_ATTACHMENT0, GL.DEPTH_STENCIL_ATTACHMENT):
            if other != point:
                gl.glFramebufferRenderbuffer(framebuffer, other, GL.RENDERBUFFER, 0)
        self.attach(framebuffer, point, z)
        colour = GL.COLOR_ATTACHMENT0 if point == GL.COLOR_ATTACHMENT0 else GL.NONE
        if framebuffer == GL.READ_FRAMEBUFFER:
            gl.glReadBuffer(colour)
        else:
            gl.glDrawBuffers(1, ctypes.byref(U32(colour)))

    def copy_location(self, x: int, y: int, z: int) -> tuple[int, ...]:
        """One side of glCopyImageSubData."""
        return self.name, self.target, self.level, x, y, z


class RenderbufferStorage(Storage):
    target = GL.RENDERBUFFER

    def __init__(self, driver: Driver, name: int, image: bool) -> None:
        super().__init__(driver)
        self.name, self.label = name, f"GL renderbuffer {name}"
        if not driver.gl.glIsRenderbuffer(name):
            raise missing(self.label)
        extent = (GL.RENDERBUFFER_WIDTH, GL.RENDERBUFFER_HEIGHT, GL.RENDERBUFFER_SAMPLES)
        self.watched = self._watch(*extent, GL.RENDERBUFFER_INTERNAL_FORMAT)
        self.width, self.height, self.samples, internal = self.watched.answers
        if not self.width or not self.height:
            raise ResourceError(f"{self.label} is empty. Give it storage, with glRenderbufferStorage, first.")
        self.pixels = pixel_formats.resolve(self.label, internal, self._component, image)

    def _watch(self, *parameters: int) -> Watched:
        driver, name = self.driver, self.name
        direct = driver.features.direct_state_access
        query = ("glGetNamedRenderbufferParameteriv", NAME) if direct else ("glGetRenderbufferParameteriv", self.target)
        questions = driver.questions(tuple((*query, parameter) for parameter in parameters), "glIsRenderbuffer")
        return Watched(driver, self.label, questions, name, None if direct else self.bind)

    def bind(self) -> None:
        self.driver.scope.bind_renderbuffer(self.name)

    def _component(self, name: str) -> tuple[int, bool]:
        if name in ("INTENSITY", "LUMINANCE"):
            raise FormatError(f"GL cannot tell how {self.label} stores its {name.lower()}. Use a texture, or GL_R8.")
        return self._watch(_RENDERBUFFER_SIZES[name]).answers[0], False

    def attach(self, framebuffer: int, point: int, z: int) -> None:
        self.driver.gl.glFramebufferRenderbuffer(framebuffer, point, GL.RENDERBUFFER, self.name)


def cut(box: Box, texel_bytes: int, limit: int) -> Sequence[tuple[Box, int]]:
    """Runs of slices or of rows, of at most `limit` bytes or one row, each with the bytes that come before it."""
    x, y, z, width, height, depth = box
    if width * height * depth * texel_bytes <= limit:
        return ((box, 0),)
    bands = Description("", Kind.IMAGE_3D, width * texel_bytes, height, depth).bands(limit)
    return [(Box(x, y + band.y, z + band.z, width, band.height, band.depth), band.offset) for band in bands]

"""One shader in one GL context: its program, its textures, and a call's writes, draws and read."""

import ctypes
import re
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Generic, TypeVar

from gfxbridge._api.bridge import Bridge
from gfxbridge._api.connect import connect
from gfxbridge._core.errors import ArgumentError, OutOfMemoryError, UnavailableError
from gfxbridge._ffi import TEXT, U32, Functions
from gfxbridge._graphics.gl.window_system import current_binding
from gfxbridge._shader import gl as GL
from gfxbridge._shader import glsl
from gfxbridge._shader.images import Form, Home, Image
from gfxbridge._shader.uniforms import Uniforms
from gfxbridge.gl import Context, Texture

_NEEDED = {"GL_ARB_ES3_compatibility", "GL_ARB_texture_storage", "GL_ARB_texture_view"}
_FOR_COMPUTE = {"GL_ARB_ES3_1_compatibility", "GL_ARB_compute_shader"}
# For each number of channels, the format for other types and that for uint8.
_FORMATS = {1: (GL.R32F, GL.R8), 2: (GL.RG32F, GL.RG8), 3: (GL.RGBA32F, GL.RGBA8), 4: (GL.RGBA32F, GL.RGBA8)}
_RESULT = len(glsl.CHANNELS)  # its place after the channels
# What the messages of `write` and `read` name, but a shader's caller never sees.
_TEXTURE = re.compile(r"(?i)(a part of )?GL texture \d+")
_FOR_OUT = re.compile(r"Use an array of dtype |Pass a \w+ tensor as out=, or use ")


class _Storage:
    """A shared texture. A batch is an array texture, with a 2D view of each member for the shader's `sampler2D`."""

    def __init__(self, gl: Functions, bridge: Bridge, form: Form, wrap: int, *, is_result: bool) -> None:
        target, layers = (GL.TEXTURE_2D, ()) if form.members is None else (GL.TEXTURE_2D_ARRAY, (form.members or 1,))
        _require_within_limits(gl, form)
        internal, names = _FORMATS[form.channels][form.is_uint8], (U32 * (1 + sum(layers)))()
        settings = dict.fromkeys((GL.TEXTURE_MIN_FILTER, GL.TEXTURE_MAG_FILTER), GL.LINEAR)
        settings |= dict.fromkeys((GL.TEXTURE_WRAP_S, GL.TEXTURE_WRAP_T), wrap)
        if form.channels == 1:
            settings |= dict.fromkeys((GL.TEXTURE_SWIZZLE_G, GL.TEXTURE_SWIZZLE_B), GL.RED)
        with ExitStack() as undo:
            undo.callback(gl.glDeleteTextures, len(names), names)
            gl.glGenTextures(len(names), names)
            gl.glBindTexture(target, names[0])
            (gl.glTexStorage3D if layers else gl.glTexStorage2D)(target, 1, internal, form.width, form.height, *layers)
            if gl.glGetError():
                raise OutOfMemoryError(f"GL has no room for {form.members or 1} × {form.width}×{form.height} pixels.")
            self.members: list[int] = names[1:] or names[:]
            for layer, member in enumerate(self.members):
                if layers:
                    gl.glTextureView(member, GL.TEXTURE_2D, names[0], internal, 0, 1, layer, 1)
                gl.glBindTexture(GL.TEXTURE_2D, member)
                for setting in settings.items():
                    gl.glTexParameteri(GL.TEXTURE_2D, *setting)
            shared = undo.enter_context(bridge.share(Texture(names[0], target), access="r" if is_result else "w"))
            self.shared = shared[:0] if form.members == 0 else shared
            self.close = undo.pop_all().close


def _require_within_limits(gl: Functions, form: Form) -> None:
    if max(form.width, form.height) > (most := GL.answer(gl.glGetIntegerv, GL.MAX_TEXTURE_SIZE)):
        raise ArgumentError(f"{form.width}×{form.height} is past this GL driver's limit of {most} pixels a side.")
    if (form.members or 0) > (most := GL.answer(gl.glGetIntegerv, GL.MAX_ARRAY_TEXTURE_LAYERS)):
        raise ArgumentError(f"A batch of {form.members} is past this GL driver's limit of {most} images. Split it.")


class _Side:
    """A bridge, and the storage of each channel and of the result. Two forms may alternate at no cost."""

    def __init__(self, home: Home) -> None:
        self.bridge = connect(compute=home.compute, arrays=home.arrays)
        self.storage = [_Recent[_Storage](2) for _ in range(_RESULT + 1)]

    def close(self) -> None:
        for recent in self.storage:
            recent.trim(0)
        self.bridge.close()


_Kept = TypeVar("_Kept", _Storage, _Side)


class _Recent(Generic[_Kept]):
    """Keeps what was used last, and closes the rest."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept: OrderedDict[Hashable, _Kept] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], _Kept]) -> _Kept:
        if key not in self._kept:
            self.trim(self._most - 1)
            self._kept[key] = make()
        self._kept.move_to_end(key)
        return self._kept[key]

    def trim(self, most: int) -> None:
        while len(self._kept) > most:
            self._kept.popitem(last=False)[1].close()


class Renderer:
    """Closing its context frees everything."""

    def __init__(self, source: str, wrap: int, compute: object) -> None:
        self.context, self._wrap = Context(compute), wrap
        self._sides = _Recent[_Side](4)
        with ExitStack() as undo:
            undo.callback(self.context.close)
            with self.context:
                self._gl = gl = Functions(GL.SIGNATURES, current_binding().resolve)
                program, self.is_compute = _build(gl, source)
                gl.glUseProgram(program)
                self._uniforms = Uniforms(gl, program, source)
                gl.glBindVertexArray(GL.answer(gl.glGenVertexArrays, 1))
                if not self.is_compute:
                    gl.glBindFramebuffer(GL.FRAMEBUFFER, GL.answer(gl.glGenFramebuffers, 1))
            undo.pop_all()

    def run(
        self, home: Home, images: Sequence[Image], result: Form, uniforms: Mapping[str, Any], **options: Any
    ) -> Any:
        """`options` are those of `read`."""
        with self.context:
            side = self._sides.get(home, partial(_Side, home))
            places = [*enumerate(image.form for image in images), (_RESULT, result)]
            *channels, target = [side.storage[n].get(form, partial(self._store, side, n, form)) for n, form in places]
            for name, image, storage in zip(glsl.CHANNELS, images, channels, strict=False):
                try:
                    storage.shared.write(image.array, layout=image.layout, flip=True)
                except ArgumentError as error:
                    message, is_named = _TEXTURE.subn(name, str(error))
                    raise ArgumentError(message if is_named else f"{name} cannot be used. {message}") from None
            # Only now, while the GPU is turning from compute to graphics.
            self._uniforms.set(uniforms, result, [image.form for image in images])
            self._draw(channels, target, result)
            try:
                return target.shared.read(flip=True, **options)
            except ArgumentError as error:
                message = _FOR_OUT.sub("Pass dtype=", _TEXTURE.sub("The result", str(error)))
                raise ArgumentError(message) from None

    def _store(self, side: _Side, place: int, form: Form) -> _Storage:
        return _Storage(self._gl, side.bridge, form, self._wrap, is_result=place == _RESULT)

    def _draw(self, channels: Sequence[_Storage], target: _Storage, form: Form) -> None:
        gl, textures = self._gl, [each.members for each in channels] + [[0]] * (_RESULT - len(channels))
        groups = -(-form.width // glsl.GROUP_SIDE), -(-form.height // glsl.GROUP_SIDE), 1
        for number, member in enumerate(target.members):
            for unit, names in enumerate(textures):
                if number < len(names):  # An image that is no batch stays bound.
                    gl.glActiveTexture(GL.TEXTURE0 + unit)
                    gl.glBindTexture(GL.TEXTURE_2D, names[number])
            if self.is_compute:
                gl.glBindImageTexture(0, member, 0, False, 0, GL.WRITE_ONLY, GL.RGBA32F)
                gl.glDispatchCompute(*groups)
            else:
                gl.glFramebufferTexture2D(GL.FRAMEBUFFER, GL.COLOR_ATTACHMENT0, GL.TEXTURE_2D, member, 0)
                gl.glViewport(0, 0, form.width, form.height)
                gl.glClear(GL.COLOR_BUFFER_BIT)  # What `discard` skips must not show an earlier call's picture.
                gl.glDrawArrays(GL.TRIANGLES, 0, 3)
        if self.is_compute:
            gl.glMemoryBarrier(GL.ALL_BARRIER_BITS)


def _build(gl: Functions, source: str) -> tuple[int, bool]:
    """The program, and whether it is a compute shader, which data-centre GPUs run many times faster."""
    count = GL.answer(gl.glGetIntegerv, GL.NUM_EXTENSIONS)
    extensions = {gl.glGetStringi(GL.EXTENSIONS, index).decode() for index in range(count)}
    if missing := _NEEDED - extensions:
        raise UnavailableError(f"Shaders need OpenGL 4.3, and this driver lacks {min(missing)}. Update the driver.")
    # The user's own text is judged as a fragment shader, so that one language is accepted everywhere.
    _compile(gl, GL.FRAGMENT_SHADER, glsl.as_fragment_shader(source))
    source = glsl.zero_initialised(source)
    if extensions >= _FOR_COMPUTE and (text := glsl.as_compute_shader(source)):
        with suppress(ArgumentError):  # GLSL ES 3.10 reserves more names, and has no bias in `texture`.
            return _link(gl, {GL.COMPUTE_SHADER: text}), True
    stages = {GL.VERTEX_SHADER: glsl.COVERING_TRIANGLE, GL.FRAGMENT_SHADER: glsl.as_fragment_shader(source)}
    return _link(gl, stages), False


def _compile(gl: Functions, stage: int, text: str) -> int:
    shader, encoded = gl.glCreateShader(stage), text.encode(errors="replace").replace(b"\0", b"?")
    gl.glShaderSource(shader, 1, (TEXT * 1)(encoded), None)
    gl.glCompileShader(shader)
    _require_success(shader, GL.answer(gl.glGetShaderiv, shader, GL.COMPILE_STATUS), gl.glGetShaderInfoLog)
    return int(shader)


def _link(gl: Functions, stages: Mapping[int, str]) -> int:
    program = gl.glCreateProgram()
    for stage, text in stages.items():
        gl.glAttachShader(program, _compile(gl, stage, text))
    gl.glLinkProgram(program)
    _require_success(program, GL.answer(gl.glGetProgramiv, program, GL.LINK_STATUS), gl.glGetProgramInfoLog)
    return int(program)


def _require_success(name: int, status: int, get_log: Callable[..., None]) -> None:
    if not status:
        log = ctypes.create_string_buffer(4096)
        get_log(name, len(log), None, log)
        raise ArgumentError(
            f"The shader does not compile. The driver says:\n{log.value.decode(errors='replace').strip()}"
        )

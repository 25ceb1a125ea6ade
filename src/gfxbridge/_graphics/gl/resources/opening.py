"""From a public handle to a resource. Everything here runs inside a scope."""

from dataclasses import replace

from gfxbridge._core.errors import ArgumentError, ResourceError
from gfxbridge._core.records import Kind, NativeName
from gfxbridge._core.resource import Resource
from gfxbridge._graphics.gl import handles
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.features import get_integer
from gfxbridge._graphics.gl.calls.queries import NAME, Query
from gfxbridge._graphics.gl.copy.shaders import Shaders
from gfxbridge._graphics.gl.objects import pixel_formats
from gfxbridge._graphics.gl.objects.storage import RenderbufferStorage, Storage, Watched, missing
from gfxbridge._graphics.gl.objects.textures import KINDS, Sampling, Texture, TextureStorage, has_target
from gfxbridge._graphics.gl.objects.window_buffers import WindowStorage
from gfxbridge._graphics.gl.resources.buffers import GLBuffer
from gfxbridge._graphics.gl.resources.images import GLImage, ScratchTextures
from gfxbridge._graphics.gl.state.driver import Driver
from gfxbridge._graphics.gl.window_system.base import Binding

_ATTACHED = (GL.FRAMEBUFFER_ATTACHMENT_OBJECT_TYPE, GL.FRAMEBUFFER_ATTACHMENT_OBJECT_NAME)
_POINTS = {"depth": GL.DEPTH_ATTACHMENT, "stencil": GL.STENCIL_ATTACHMENT}


def open_handle(binding: Binding, shaders: Shaders, pool: ScratchTextures, handle: object, image: bool) -> Resource:
    driver = shaders.driver
    match handle:
        case handles.Buffer(name):
            return GLBuffer(driver, name)
        case handles.Renderbuffer(name):
            return GLImage(RenderbufferStorage(driver, name, image), shaders, pool)
        case handles.Texture(name, GL.TEXTURE_BUFFER, level):
            return _buffer_texture(Texture(driver, name, GL.TEXTURE_BUFFER, level))
        case handles.Texture(name, target, level):
            return GLImage(_texture(Texture(driver, name, target, level), image), shaders, pool)
        case handles.Framebuffer(name, attachment):
            storage, attached = (
                _attachment(driver, name, attachment, image)
                if name
                else (WindowStorage(driver, binding.surface, attachment, image), None)
            )
            if attachment == "stencil":
                storage.pixels = storage.pixels.stencil_plane()
            return GLImage(storage, shaders, pool, attached)
    raise ArgumentError(f"{handle!r} is not a GL object. Connect to the device that it belongs to.")


def _texture(texture: Texture, image: bool) -> Storage:
    storage = TextureStorage(texture, image)
    sampling = Sampling(storage)
    # A texture that only holds data needs no filter. OpenCL's images and ES's copies do need a complete one.
    holds_data = sampling.was_never_set_up and not (image or texture.driver.features.es)
    if not (sampling.is_complete or holds_data):
        raise ResourceError(
            f"{texture.label} is incomplete: some mip levels or cube faces are missing or do not fit. "
            "Define them, or set GL_TEXTURE_MIN_FILTER to GL_NEAREST or GL_LINEAR."
        )
    return storage


def _buffer_texture(texture: Texture) -> GLBuffer:
    driver = texture.driver
    extent = (GL.TEXTURE_BUFFER_OFFSET, GL.TEXTURE_BUFFER_SIZE) if driver.features.buffer_texture_ranges else ()
    watched = texture.watch_level(GL.TEXTURE_BUFFER_DATA_STORE_BINDING, GL.TEXTURE_INTERNAL_FORMAT, *extent)
    name, internal, *span = watched.answers
    if not name:
        raise ResourceError(f"{texture.label} is empty. Attach a buffer, with glTexBuffer, first.")
    pixels = pixel_formats.resolve(texture.label, internal, texture.component, image=False).shared
    buffer = GLBuffer(driver, name)
    offset, nbytes = span or (0, buffer.description.nbytes)
    width = min(nbytes, buffer.description.nbytes - offset) // pixels.texel_bytes
    if width <= 0:
        raise ResourceError(f"{texture.label} is empty: its buffer is shorter than one texel. Enlarge it.")
    buffer.offset, buffer.watched = offset, watched
    buffer.native = NativeName(texture.name, GL.TEXTURE_BUFFER)
    buffer.description = replace(
        buffer.description, label=texture.label, kind=Kind.IMAGE_1D_BUFFER, width=width, format=pixels
    )
    return buffer


def _attachment(driver: Driver, name: int, attachment: str, image: bool) -> tuple[Storage, Watched]:
    if not driver.gl.glIsFramebuffer(name):
        raise missing(f"GL framebuffer {name}")
    label = f'The "{attachment}" attachment of GL framebuffer {name}'
    index = 0 if attachment in _POINTS else int(attachment.removeprefix("color") or 0)
    point = _POINTS.get(attachment, GL.COLOR_ATTACHMENT0 + index)
    direct = driver.features.direct_state_access
    query: Query = "glGetFramebufferAttachmentParameteriv", GL.READ_FRAMEBUFFER
    query = ("glGetNamedFramebufferAttachmentParameteriv", NAME) if direct else query
    bind = None if direct else lambda: driver.scope.bind_framebuffer(GL.READ_FRAMEBUFFER, name)

    def watch(*parameters: int) -> Watched:
        questions = driver.questions(tuple((*query, point, parameter) for parameter in parameters), "glIsFramebuffer")
        return Watched(driver, label, questions, name, bind, change="replaced")

    exists = index < get_integer(driver.gl, GL.MAX_COLOR_ATTACHMENTS)
    kind, attached = watch(*_ATTACHED).answers if exists else (GL.NONE, 0)
    if kind == GL.NONE:
        raise ResourceError(f"{label} is empty. Attach an image there, or name another attachment.")
    if kind == GL.RENDERBUFFER:
        renderbuffer = RenderbufferStorage(driver, attached, image)
        renderbuffer.attached_at = name, point
        return renderbuffer, watch(*_ATTACHED)
    if not driver.gl.glIsTexture(attached):
        raise missing(f"GL texture {attached}")

    place = (
        GL.FRAMEBUFFER_ATTACHMENT_TEXTURE_LEVEL,
        GL.FRAMEBUFFER_ATTACHMENT_TEXTURE_CUBE_MAP_FACE,
        GL.FRAMEBUFFER_ATTACHMENT_TEXTURE_LAYER,
    )
    level, face, layer = watch(*place).answers
    target = face or next((known for known in KINDS if has_target(driver, attached, known)), GL.NONE)
    layered = driver.features.layered_attachments and watch(GL.FRAMEBUFFER_ATTACHMENT_LAYERED).answers[0]
    if not (target or driver.features.reports_errors):
        if layer or layered:
            raise ResourceError(f"{label} has a target that a no-error context cannot tell. Share the texture itself.")
        target = GL.TEXTURE_2D
    sliced = KINDS.get(target) in (Kind.IMAGE_3D, Kind.IMAGE_2D_ARRAY)
    if KINDS.get(target) == Kind.IMAGE_1D_ARRAY or (layered and not sliced):
        raise ResourceError(f"{label} is a 1D array or a whole cube map. Share the texture itself.")
    texture = Texture(driver, attached, target, level)
    storage = TextureStorage(texture, image, layer if sliced and not layered else None)
    return storage, watch(*_ATTACHED, *(place if sliced or face else place[:1]))

"""cl_khr_gl_sharing, cl_khr_gl_event and cl_khr_gl_depth_images."""

import ctypes
import struct
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, ContextError, InteropError, ResourceError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.identity import Adapter
from gfxbridge._core.records import Kind
from gfxbridge._core.resource import Resource
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._ffi import BYTE, PTR, U32, U64, Functions
from gfxbridge._graphics.gl import handles
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.functions import SIGNATURES
from gfxbridge._graphics.gl.context import GLContext
from gfxbridge._graphics.gl.objects.textures import CUBE_FACES, KINDS, Sampling, TextureStorage
from gfxbridge._graphics.gl.resources.images import GLImage
from gfxbridge._graphics.gl.window_system import SHARE_GROUPS
from gfxbridge._khronos.extension import Command, SharingExtension, Side
from gfxbridge._khronos.properties import DISPLAYS, Properties
from gfxbridge._khronos.records import SharingContext
from gfxbridge._khronos.registry import Registry
from gfxbridge._khronos.worker import Job

_OBJECT_TYPES = {
    Kind.BUFFER: CL.GL_OBJECT_BUFFER,
    Kind.IMAGE_2D: CL.GL_OBJECT_TEXTURE2D,
    Kind.IMAGE_3D: CL.GL_OBJECT_TEXTURE3D,
    Kind.IMAGE_2D_ARRAY: CL.GL_OBJECT_TEXTURE2D_ARRAY,
    Kind.IMAGE_1D: CL.GL_OBJECT_TEXTURE1D,
    Kind.IMAGE_1D_ARRAY: CL.GL_OBJECT_TEXTURE1D_ARRAY,
    Kind.IMAGE_1D_BUFFER: CL.GL_OBJECT_TEXTURE_BUFFER,
}
# Multisampled targets belong to cl_khr_gl_msaa_sharing, whose kernel types only a compiler can add.
_TARGETS = {
    "clCreateFromGLTexture": KINDS.keys() - {GL.TEXTURE_2D_MULTISAMPLE, GL.TEXTURE_2D_MULTISAMPLE_ARRAY},
    "clCreateFromGLTexture2D": {GL.TEXTURE_2D, GL.TEXTURE_RECTANGLE, *CUBE_FACES},
    "clCreateFromGLTexture3D": {GL.TEXTURE_3D},
}
_SYNC_SIGNATURES: dict[str, tuple[Any, ...]] = {"glIsSync": (BYTE, PTR), "glWaitSync": (None, PTR, U32, U64)}
_TIMEOUT_IGNORED = (1 << 64) - 1


class GLSide(Side):
    def __init__(self, properties: Properties) -> None:
        given = properties.graphics
        key = next((key for key in DISPLAYS if key in given), None)
        if key and key not in SHARE_GROUPS:
            raise ArgumentError(
                f"The window-system binding of the property {key:#x} is not available on this system. "
                "Pass the display of the binding that made the GL context.",
                CL.INVALID_OPERATION,
            )
        if not key or CL.GL_CONTEXT_KHR not in given:
            raise ContextError("GL sharing needs both the GL context and its display. Pass the two properties.")
        try:
            self._group = SHARE_GROUPS[key](given[key], given[CL.GL_CONTEXT_KHR])
        except OSError as cause:
            raise ContextError(f"The properties name a GL context, but {cause}. Check the display's key.") from cause
        self._gl = Functions({**SIGNATURES, **_SYNC_SIGNATURES}, self._group.binding.resolve)
        self._graphics: GLContext | None = None

    def adapter(self) -> Adapter | None:
        if not self.can_connect():
            return None
        with suppress(InteropError), closing(GLContext(DEFAULT_TIMEOUT)) as graphics:
            return graphics.adapter
        return None

    def can_connect(self) -> bool:
        return self._group.is_named_context_current()

    def connect(self, timeout: float) -> Graphics:
        self._graphics = GLContext(timeout, whole_share_group=True)
        self._group.prepare(self._graphics.features)
        return self._graphics

    def unbind(self, device: Device) -> None:
        self._group.discard()

    def enter_worker(self) -> None:
        self._group.join(self._graphics.features if self._graphics else None)

    def is_worker_usable(self) -> bool:
        return self._group.is_alive()

    def leave_worker(self) -> None:
        self._group.leave()

    def fence(self) -> Callable[[], bool]:
        assert self._graphics
        self._graphics.barrier()
        sync = self._gl.glFenceSync(GL.SYNC_GPU_COMMANDS_COMPLETE, 0)
        self._gl.glFlush()

        def has_passed() -> bool:
            if not self.is_worker_usable():
                return True
            if passed := self._is_signalled(sync):
                self._gl.glDeleteSync(sync)
            return passed

        return has_passed

    def _is_signalled(self, sync: int) -> bool:
        return bool(self._gl.glClientWaitSync(sync, 0, 0) != GL.TIMEOUT_EXPIRED)

    def has_finished(self, sync: int) -> bool:
        """Whether one of the program's sync objects is signalled."""
        if not self._gl.glIsSync(sync):
            raise ResourceError(f"{sync:#x} is not a GL sync object of this share group. Pass one from glFenceSync.")
        self._gl.glFlush()
        return self._is_signalled(sync)

    def follow(self, sync: int) -> Callable[[], bool]:
        """A fence of our own behind `sync`, which the program is then free to delete."""
        self._gl.glWaitSync(sync, 0, _TIMEOUT_IGNORED)
        return self.fence()


def _offered(device: Device) -> tuple[str, ...]:
    depth = ("cl_khr_gl_depth_images",) if "cl_khr_depth_images" in device.extensions else ()
    return "cl_khr_gl_sharing", "cl_khr_gl_event", *depth


GL_SHARING = SharingExtension(
    api="gl",
    name="cl_khr_gl_sharing",
    open_side=GLSide,
    # GL sharing has no codes of its own for a second acquire or release.
    acquire=Command("clEnqueueAcquireGLObjects", CL.COMMAND_ACQUIRE_GL_OBJECTS, CL.INVALID_OPERATION),
    release=Command("clEnqueueReleaseGLObjects", CL.COMMAND_RELEASE_GL_OBJECTS, CL.INVALID_OPERATION),
    foreign_object=CL.INVALID_GL_OBJECT,
    offered=_offered,
)


def create_from_buffer(registry: Registry, context: int, flags: int, name: int) -> int:
    if record := registry.context(context, GL_SHARING):
        return _share(registry, record, flags, handles.Buffer(name))
    return registry.api.create("clCreateFromGLBuffer", context, flags, name)


def create_from_renderbuffer(registry: Registry, context: int, flags: int, name: int) -> int:
    if record := registry.context(context, GL_SHARING):
        return _share(registry, record, flags, handles.Renderbuffer(name))
    return registry.api.create("clCreateFromGLRenderbuffer", context, flags, name)


def create_from_texture(
    registry: Registry, context: int, flags: int, target: int, level: int, name: int, *, call: str
) -> int:
    """`call` names the entry point, since each takes its own targets."""
    record = registry.context(context, GL_SHARING)
    if record is None:
        return registry.api.create(call, context, flags, target, level, name)
    if target not in _TARGETS[call]:
        raise ArgumentError(f"{call} does not take the target {target:#06x}. Pass a single-sampled target or one face.")
    return _share(registry, record, flags, handles.Texture(name, target, level))


def _share(registry: Registry, context: SharingContext, flags: int, origin: object) -> int:
    image = not isinstance(origin, handles.Buffer)

    def open_resource(graphics: Graphics) -> Resource:
        resource = graphics.open(origin, image=image)
        try:
            if isinstance(resource, GLImage):
                _require_shareable(resource)
        except BaseException:
            resource.close()
            raise
        return resource

    return registry.share(context, flags, origin, open_resource, image=image, answers={})


def _require_shareable(image: GLImage) -> None:
    """The Khronos rules that are stricter than the engine's."""
    storage = image.storage
    if storage.samples:
        raise ResourceError(f"{storage.label} is multisampled. Resolve it into another first.", CL.INVALID_OPERATION)
    if isinstance(storage, TextureStorage):
        with storage.driver.scope(f"inspecting {storage.label}"):
            levels = Sampling(storage).levels
        first = 0 if storage.driver.features.es else levels.start
        if not first <= storage.level < levels.stop:
            raise ResourceError(
                f"{storage.label} is outside the texture's levels, {first} to {levels.stop - 1}. Share one of those.",
                CL.INVALID_MIP_LEVEL,
            )


def object_info(registry: Registry, memory: int) -> tuple[int, int]:
    """The GL object's type and name."""
    record = registry.shared(memory, GL_SHARING)
    if record is None:
        kind, name = U32(), U32()
        registry.api.call("clGetGLObjectInfo", memory, ctypes.byref(kind), ctypes.byref(name))
        return kind.value, name.value
    if isinstance(record.origin, handles.Renderbuffer):
        return CL.GL_OBJECT_RENDERBUFFER, record.origin.name
    assert isinstance(record.origin, handles.Buffer | handles.Texture)
    return _OBJECT_TYPES[record.link.description.kind], record.origin.name


def texture_info(registry: Registry, memory: int, parameter: int) -> bytes:
    record = registry.shared(memory, GL_SHARING)
    if record is None:
        return registry.api.info("clGetGLTextureInfo", memory, parameter)
    if not isinstance(record.origin, handles.Texture):
        raise ResourceError(f"{record.link.description.label} is not a texture. Ask for its object info instead.")
    answers = {
        CL.GL_TEXTURE_TARGET: record.origin.target,
        CL.GL_MIPMAP_LEVEL: record.origin.level,
        CL.GL_NUM_SAMPLES: 1,
    }
    if parameter not in answers:
        raise ArgumentError(f"{parameter:#x} is not a texture query. Ask for the target, mip level or samples.")
    return struct.pack("i", answers[parameter])


def event_from_sync(registry: Registry, context: int, sync: int) -> int:
    """A new event, with one reference for the caller."""
    api, record = registry.api, registry.context(context, GL_SHARING)
    if record is None:
        if not all("cl_khr_gl_event" in device.extensions for device in api.devices_of(context)):
            raise ContextError("The driver shares this context itself, and lacks cl_khr_gl_event. Use glFinish.")
        return registry.driver_calls(context).create("clCreateEventFromGLsyncKHR", context, sync)
    connection = registry.hold(record)
    try:
        side = connection.side
        assert isinstance(side, GLSide)
        finished = connection.with_graphics(lambda: side.has_finished(sync))
        has_passed = None if finished else connection.worker.call(lambda: side.follow(sync))
        event = api.create("clCreateUserEvent", context)
        registry.note_event(event, context, CL.COMMAND_GL_FENCE_SYNC_OBJECT_KHR)
        if has_passed is None:
            api.clSetUserEventStatus(event, 0)
            return event

        def finish() -> None:
            api.clSetUserEventStatus(event, 0)
            api.clReleaseEvent(event)
            registry.let_go(record)

        api.clRetainEvent(event)
        registry.hold(record).worker.add(Job(lambda: None, has_passed, finish=finish))
        return event
    finally:
        registry.let_go(record)

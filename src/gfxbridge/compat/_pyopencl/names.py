"""The names that PyOpenCL has only when it is built with GL."""

import types
from typing import Any, SupportsIndex, TypeVar

import pyopencl as cl
from typing_extensions import Self

from gfxbridge import khr
from gfxbridge._core import cl as CL
from gfxbridge.compat._pyopencl.errors import error, reporting
from gfxbridge.compat._pyopencl.subclasses import adopt
from gfxbridge.khr import _edge

T = TypeVar("T")

_CONSTRUCTED = "_gfxbridge_constructed"


def have_gl() -> bool:
    return True


class _GLObject:
    """What the GL classes have in common. PyOpenCL 2025.1's classes take no second base, so `_gl_object` copies it."""

    __slots__ = ()
    _create: Any

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        if cls.__module__ == __name__:
            # PyOpenCL can wrap a handle only in its own classes, so an instance starts as one of those.
            memory: Self = cls._create(*arguments, **options)
            memory.__class__ = cls
            vars(memory)[_CONSTRUCTED] = True
            return memory
        base: Any = cl.Image if issubclass(cls, cl.Image) else cl.Buffer
        blank: Self = base.__new__(cls)
        # A subclass may choose the arguments in its `__new__` as well as in its `__init__`.
        if cls.__new__ is not _GLObject.__new__ and (arguments or options):
            _GLObject.__init__(blank, *arguments, **options)
        return blank

    def __init__(self, *arguments: Any, **options: Any) -> None:
        if _CONSTRUCTED not in vars(self):
            adopt(self, self._create(*arguments, **options))
            vars(self)[_CONSTRUCTED] = True

    def get_gl_object_info(self: Any) -> tuple[int, int]:
        return reporting("clGetGLObjectInfo", khr.get_gl_object_info)(self)

    @property
    def gl_object(self) -> int:
        return self.get_gl_object_info()[1]

    def get_info(self: Any, param: int) -> Any:
        return reporting("clGetMemObjectInfo", khr.get_mem_object_info)(self, param)

    flags: Any = property(lambda self: self.get_info(cl.mem_info.FLAGS))
    reference_count: Any = property(lambda self: self.get_info(cl.mem_info.REFERENCE_COUNT))


def _gl_object(kind: type[T]) -> type[T]:
    for name, member in vars(_GLObject).items():
        if name in ("__new__", "__init__") or not name.startswith("_"):
            setattr(kind, name, member)
    return kind


@_gl_object
class GLBuffer(_edge.SharedBuffer):
    __slots__ = ()

    @staticmethod
    def _create(context: cl.Context, flags: int, bufobj: SupportsIndex) -> Any:
        return reporting("clCreateFromGLBuffer", khr.create_from_gl_buffer)(context, flags, bufobj)


@_gl_object
class GLRenderBuffer(_edge.SharedImage):
    __slots__ = ()

    @staticmethod
    def _create(context: cl.Context, flags: int, bufobj: SupportsIndex) -> Any:
        return reporting("clCreateFromGLRenderbuffer", khr.create_from_gl_renderbuffer)(context, flags, bufobj)


@_gl_object
class GLTexture(_edge.SharedImage):
    __slots__ = ()

    @staticmethod
    def _create(
        context: cl.Context,
        flags: int,
        texture_target: SupportsIndex,
        miplevel: SupportsIndex,
        texture: SupportsIndex,
        dims: int | None = None,
    ) -> Any:
        routine, create = {
            2: ("clCreateFromGLTexture2D", khr.create_from_gl_texture_2d),
            3: ("clCreateFromGLTexture3D", khr.create_from_gl_texture_3d),
            None: ("clCreateFromGLTexture", khr.create_from_gl_texture),
        }.get(dims, ("GLTexture", None))
        if create is None:
            raise error(routine, CL.INVALID_VALUE, f"dims is {dims!r}. Pass 2 or 3, or leave it out.")
        return reporting(routine, create)(context, flags, texture_target, miplevel, texture)

    def get_gl_texture_info(self, param: int) -> int:
        return reporting("clGetGLTextureInfo", khr.get_gl_texture_info)(self, param)


enqueue_acquire_gl_objects = reporting("clEnqueueAcquireGLObjects", khr.enqueue_acquire_gl_objects)
enqueue_release_gl_objects = reporting("clEnqueueReleaseGLObjects", khr.enqueue_release_gl_objects)
get_gl_sharing_context_properties = reporting(
    "get_gl_sharing_context_properties", khr.get_gl_sharing_context_properties
)


def get_gl_context_info_khr(properties: Any, param_name: int, platform: cl.Platform | None = None) -> Any:
    pairs = list(properties or ())
    if platform is not None and all(key != khr.CONTEXT_PLATFORM for key, _ in pairs):
        pairs.append((khr.CONTEXT_PLATFORM, platform))
    return reporting("clGetGLContextInfoKHR", khr.get_gl_context_info)(pairs, param_name)


def _constants(name: str, prefix: str, *members: str) -> type:
    values = {member: getattr(khr, prefix + member) for member in members}
    to_string = vars(cl.context_properties)["to_string"]
    return type(name, (), {**values, "_is_bitfield": False, "to_string": to_string})


gl_object_type = _constants(
    "gl_object_type",
    "GL_OBJECT_",
    *("BUFFER", "TEXTURE2D", "TEXTURE3D", "RENDERBUFFER"),
    *("TEXTURE2D_ARRAY", "TEXTURE1D", "TEXTURE1D_ARRAY", "TEXTURE_BUFFER"),
)
gl_texture_info = _constants("gl_texture_info", "GL_", "TEXTURE_TARGET", "MIPMAP_LEVEL", "NUM_SAMPLES")


class _StandsForContext(type):
    """PyOpenCL's constructor refuses GL properties and cannot be patched, so its name must lead elsewhere."""

    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> Any:
        if not bases:
            return super().__new__(cls, name, bases, namespace)
        real_bases = tuple(_edge.Context if isinstance(base, cls) else base for base in bases)
        return types.new_class(name, real_bases, exec_body=lambda body: body.update(namespace))

    def __call__(cls, devices: Any = None, properties: Any = None, dev_type: Any = None) -> cl.Context:
        pairs = None if properties is None else list(properties)
        if all(pair[0] == khr.CONTEXT_PLATFORM for pair in pairs or ()):
            return _edge.Context(devices, pairs, dev_type)
        if devices is None:
            kind = cl.device_type.DEFAULT if dev_type is None else dev_type
            return reporting("Context", khr.create_context_from_type)(pairs, kind)
        if dev_type is not None:
            raise error("Context", CL.INVALID_VALUE, "Both devices and dev_type are given. Pass one of them.")
        return reporting("Context", khr.create_context)(pairs, devices)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _edge.Context)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or issubclass(subclass, _edge.Context)

    def __getattr__(cls, name: str) -> Any:
        return getattr(_edge.Context, name)

    def __setattr__(cls, name: str, value: object) -> None:
        setattr(_edge.Context, name, value)


class Context(metaclass=_StandsForContext):
    """Makes and recognises PyOpenCL's own contexts, and takes GL properties too."""


class UserEvent(_edge.UserEvent):  # type: ignore[misc, valid-type]
    def __init__(self, context: cl.Context) -> None:
        super().__init__(context)
        _edge.follow_user_event(self)

    def set_status(self, status: int) -> None:
        reporting("clSetUserEventStatus", khr.set_user_event_status)(self, status)

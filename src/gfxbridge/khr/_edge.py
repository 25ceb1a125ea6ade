"""Where PyOpenCL's objects become handles, and handles become PyOpenCL's objects."""

import atexit
import ctypes
import functools
import gc
import logging
import operator
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, SupportsIndex, TypeVar

import pyopencl as cl

from gfxbridge._compute.opencl.api import loader
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, InteropError
from gfxbridge._graphics.d3d.handles import Handle, address_of
from gfxbridge._khronos import contexts, events, handoffs
from gfxbridge._khronos.calls import Calls
from gfxbridge._khronos.extension import Command, SharingExtension
from gfxbridge._khronos.registry import Registry
from gfxbridge._khronos.worker import on_worker

_log = logging.getLogger("gfxbridge")

P = ParamSpec("P")
T = TypeVar("T")

Pairs = Iterable[tuple[SupportsIndex, object]] | Mapping[int, object] | None

_WRONG_KIND: dict[type, int] = {
    cl.Platform: CL.INVALID_PLATFORM,
    cl.Device: CL.INVALID_DEVICE,
    cl.Context: CL.INVALID_CONTEXT,
    cl.CommandQueue: CL.INVALID_COMMAND_QUEUE,
    cl.MemoryObjectHolder: CL.INVALID_MEM_OBJECT,
    cl.Image: CL.INVALID_MEM_OBJECT,
    cl.Event: CL.INVALID_EVENT,
}
_REFERENCE = "_gfxbridge_reference"

# `compat` replaces these names in PyOpenCL.
Context, UserEvent = cl.Context, cl.UserEvent


def _find_user_events() -> None:
    """PyOpenCL makes these without our seeing it. Searching is slow, so it is a stalled release's last resort."""
    for each in gc.get_referrers(UserEvent):
        if type(each) is UserEvent:
            follow_user_event(each)


_registry = Registry(Calls(lambda name: loader().resolve(name)), find_user_events=_find_user_events)
atexit.register(contexts.stop_workers, _registry)


def registry() -> Registry:
    return _registry


class _Calls(threading.local):
    depth = 0


_calls = _Calls()
_endings: deque[Callable[[], None]] = deque()


def entry_point(function: Callable[P, T]) -> Callable[P, T]:
    """Marks a public function. The collector can interrupt one, so objects that die meanwhile end after it."""

    @functools.wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        _calls.depth += 1
        try:
            return function(*arguments, **options)
        finally:
            _calls.depth -= 1
            if _endings:
                _run_endings()

    return call


def _run_endings() -> None:
    if _calls.depth or on_worker():
        return
    _calls.depth += 1
    try:
        while _endings:
            try:
                _endings.popleft()()
            except IndexError:
                return  # Another thread took the last one.
            except InteropError as error:
                _log.warning("An object could not be freed: %s", error)
    finally:
        _calls.depth -= 1


class _Reference:
    """Calls `end` when it is collected, unless the process is ending anyway."""

    def __init__(self, end: Callable[[], None]) -> None:
        def finalize() -> None:
            _endings.append(end)
            _run_endings()

        weakref.finalize(self, finalize).atexit = False


def on_collection(owner: T, end: Callable[[], None]) -> T:
    """PyOpenCL's objects take attributes, but not all of them take weak references."""
    setattr(owner, _REFERENCE, _Reference(end))
    return owner


def counted(owner: T) -> T:
    """Make a new context or memory object stand for the program's one reference to its record."""
    handle, records = owner.int_ptr, registry()  # type: ignore[attr-defined]
    return on_collection(owner, lambda: records.count_reference(handle, -1)) if handle in records.records else owner


def _release(memory: Any) -> None:
    """Drop this reference now. The graphics object is then no longer shared."""
    cl.MemoryObject.release(memory)
    setattr(memory, _REFERENCE, None)


class SharedBuffer(cl.Buffer):
    __slots__ = ()
    release = _release


class SharedImage(cl.Image):
    __slots__ = ()
    release = _release


def memory_object(handle: int) -> Any:
    """Takes over the caller's reference to a buffer or an image."""
    memory = cl.MemoryObject.from_int_ptr(handle, retain=False)
    memory.__class__ = SharedImage if isinstance(memory, cl.Image) else SharedBuffer
    return counted(memory)


def event(handle: int) -> cl.Event:
    """Takes over the caller's reference."""
    return cl.Event.from_int_ptr(handle, retain=False)


@entry_point
def follow_user_event(user_event: cl.UserEvent) -> None:
    """From now on its `set_status` is ours. That holds no reference to it, so it is collected as before."""
    events.follow_user_event(registry(), user_event.int_ptr)
    if type(user_event) is UserEvent and user_event.int_ptr in registry().records:
        vars(user_event)["set_status"] = functools.partial(set_user_event, user_event.int_ptr)


@entry_point
def set_user_event(handle: int, status: int) -> None:
    events.set_user_event_status(registry(), handle, number("status", status, signed=True))


def handle_of(given: object, kind: type, code: int | None = None) -> int:
    """`kind` is one of PyOpenCL's classes."""
    code = code or _WRONG_KIND[kind]
    if not isinstance(given, kind):
        raise ArgumentError(f"{given!r} is not a pyopencl.{kind.__name__}. Pass one.", code)
    if getattr(given, _REFERENCE, True) is None:
        raise ArgumentError("The memory object was released. Share its graphics object again.", code)
    return int(given.int_ptr)  # type: ignore[attr-defined]


def handles_of(given: Iterable[object] | None, kind: type, code: int | None = None) -> list[int]:
    if given is not None and not isinstance(given, Iterable):
        raise ArgumentError(f"{given!r} is not a list. Put it in one.", code or CL.INVALID_VALUE)
    return [handle_of(each, kind, code) for each in (() if given is None else given)]


def number(name: str, given: object, bits: int = 32, *, signed: bool = False, code: int = CL.INVALID_VALUE) -> int:
    """An integer of any library's type. A wider one would be cut down to some other value."""
    value = getattr(given, "value", given)
    lowest = -1 << bits - 1 if signed else 0
    if not isinstance(value, SupportsIndex) or not lowest <= operator.index(value) < lowest + (1 << bits):
        raise ArgumentError(f"{name} is {given!r}. Pass a {bits}-bit integer.", code)
    return operator.index(value)


def pointer(name: str, given: object, code: int = CL.INVALID_VALUE) -> int:
    """A handle, however a library spells it. None is null."""
    if isinstance(given, Handle):
        return given.ptr
    if isinstance(given, cl.Platform):
        return given.int_ptr
    if given is None or isinstance(given, ctypes.c_void_p | ctypes._Pointer):
        return address_of(given)
    return number(name, given, 64, code=code)


def pairs_of(properties: Pairs, code: int = CL.INVALID_PROPERTY) -> list[tuple[int, int]]:
    listed = properties.items() if isinstance(properties, Mapping) else properties or ()
    try:
        pairs = [(key, value) for key, value in listed]
    except (TypeError, ValueError):
        raise ArgumentError(f"properties is {properties!r}. Pass a list of (key, value) pairs.", code) from None
    return [(number("A key", key, 64, code=code), pointer(f"Property {key}", value, code)) for key, value in pairs]


def hand_off(
    extension: SharingExtension,
    command: Command,
    queue: cl.CommandQueue,
    mem_objects: Iterable[cl.MemoryObjectHolder] | None,
    wait_for: Iterable[cl.Event] | None,
) -> cl.Event:
    """Any extension's acquire or release."""
    where = handle_of(queue, cl.CommandQueue)
    # Kept as lists, so that what a generator yields outlives the call.
    objects, awaited = (list(each) if isinstance(each, Iterable) else each for each in (mem_objects, wait_for))
    memories = handles_of(objects, cl.MemoryObjectHolder)
    waits = handles_of(awaited, cl.Event, CL.INVALID_EVENT_WAIT_LIST)
    for each in awaited or ():
        if isinstance(each, UserEvent):
            follow_user_event(each)
    return event(handoffs.enqueue(registry(), extension, command, where, memories, waits))

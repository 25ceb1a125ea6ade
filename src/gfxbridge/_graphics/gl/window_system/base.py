"""What EGL, GLX and WGL each provide, and what they have in common."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gfxbridge._core.errors import ContextError, UnavailableError
from gfxbridge._ffi import I32, Functions, Resolver, Signatures, exports
from gfxbridge._graphics.gl.calls.features import Features

# What to ask for, in turn. NVIDIA gives exactly that version, and the fastest routes need a recent one.
GL_VERSIONS = ((4, 6), (4, 5), (4, 3), (3, 3))
_ES_VERSIONS = ((3, 2), (3, 1), (3, 0))
CORE, COMPATIBILITY, ES = 1, 2, 4
_ARB_MAJOR, _ARB_MINOR, _ARB_PROFILE, _ARB_ON_RESET, _ARB_LOSE_CONTEXT = 0x2091, 0x2092, 0x9126, 0x8256, 0x8252
NO_ERROR = 0x31B3  # in EGL, GLX and WGL alike


def integers(*values: int) -> ctypes.Array[ctypes.c_int32]:
    return (I32 * len(values))(*values)


class Request(NamedTuple):
    """A kind of context. Contexts share objects only if they agree on the last two fields."""

    version: tuple[int, int]
    profile: int
    robust: bool = False
    no_error: bool = False


def context_requests(like: Features | None, es: bool) -> Iterator[Request]:
    """What to try in turn, for a context that shares objects with another."""
    profile = ES if es else COMPATIBILITY if like and like.compatibility else CORE
    for version in [like.version] if like else _ES_VERSIONS if es else GL_VERSIONS:
        for robust, no_error in ((False, False), (True, False), (False, True)):
            yield Request(version, profile, robust, no_error)


def arb_attributes(like: Features | None) -> Iterator[ctypes.Array[ctypes.c_int32]]:
    """The lists to try in turn with GLX's or WGL's CreateContextAttribsARB, which use the same numbers."""
    for (major, minor), profile, robust, no_error in context_requests(like, bool(like and like.es)):
        asked = [_ARB_MAJOR, major, _ARB_MINOR, minor, _ARB_PROFILE, profile]
        yield integers(*asked, *[_ARB_ON_RESET, _ARB_LOSE_CONTEXT] * robust, *[NO_ERROR, 1] * no_error, 0)


def require(succeeded: object, otherwise: str) -> None:
    if not succeeded:
        raise UnavailableError(otherwise)


def library(name: str, signatures: Signatures) -> Functions:
    try:
        return Functions(signatures, exports(ctypes.CDLL(name)))
    except OSError as cause:
        raise UnavailableError(f"{name} is not installed") from cause


class Surface(NamedTuple):
    """A window, or what stands for one. Its size is in pixels."""

    handle: int
    width: int
    height: int


class Current(NamedTuple):
    """A context with its surfaces, as a thread may have them current."""

    binding: str
    make_current: Callable[[], object]  # true if the driver agreed


class Native(NamedTuple):
    """A context that we made. It is destroyed while no thread has it current."""

    current: Current
    resolve: Resolver
    destroy: Callable[[], object]


class Binding(ABC):
    """Making one raises `OSError` where the program has not loaded its library."""

    name: str
    display_property: int  # the OpenCL context property that carries `display()`
    current: Callable[[], int | None]  # this thread's context
    display: Callable[[], int]

    @abstractmethod
    def resolve(self, name: str) -> int | None:
        """A GL function's address."""

    @abstractmethod
    def save_current(self) -> Current:
        """What makes this thread's context current again."""

    @abstractmethod
    def release(self) -> None:
        """Leave this thread without its context."""

    @abstractmethod
    def surface(self) -> Surface | None:
        """What the current context reads from as framebuffer 0."""

    def pci_address(self) -> str | None:
        """Of the GPU behind the current context, where the binding can tell."""
        return None

    def is_windowless(self) -> bool:
        """Whether the current display stands on no connection, such as X11's, that the program could close."""
        return False


class ShareGroup(ABC):
    """The contexts that share objects with `context`. Making one checks the handles and creates nothing."""

    binding: Binding

    def __init__(self, display: int, context: int) -> None:
        self.display = display
        self.context = context

    def is_named_context_current(self) -> bool:
        return (self.binding.current(), self.binding.display()) == (self.context, self.display)

    def prepare(self, like: Features | None) -> None:  # noqa: B027
        """Where the program's context is current: do what `join` could not do on another thread."""

    def discard(self) -> None:  # noqa: B027
        """Undo a `prepare` that no `join` followed."""

    @abstractmethod
    def join(self, like: Features | None) -> None:
        """Make a hidden context current on this thread, of the version and profile of `like` if known."""

    @abstractmethod
    def is_alive(self) -> bool:
        """On the thread that joined: whether the program still has the display open."""

    @abstractmethod
    def leave(self) -> None:
        """On the thread that joined: destroy the hidden context."""

    def _unknown(self) -> ContextError:
        return ContextError(
            f"{self.context:#x} is not a live {self.binding.name} context of the display {self.display:#x}. "
            "Pass the handles of a context that still exists."
        )

    def _refused(self) -> ContextError:
        return ContextError(
            f"{self.binding.name} refused a context that shares objects with {self.context:#x}. "
            "Make this call where the program's own GL context is current."
        )

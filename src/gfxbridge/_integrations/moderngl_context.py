"""moderngl on the context that is current, whoever made it; and which context a moderngl object is of."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any
from weakref import WeakKeyDictionary

from gfxbridge._core.errors import ContextError, UnavailableError
from gfxbridge._ffi import BYTE, I32, PTR, TEXT, U32, Functions
from gfxbridge._graphics.gl.window_system import context_set_aside, current_binding, glx
from gfxbridge._graphics.gl.window_system.base import Binding

_VERTEX_SHADER, _SOURCE_LENGTH = 0x8B31, 0x8B88
_SIGNATURES = {
    "glCreateShader": (U32, U32),
    "glDeleteShader": (None, U32),
    "glGetShaderiv": (None, U32, U32, PTR),
    "glIsShader": (BYTE, U32),
    "glShaderSource": (None, U32, I32, PTR, PTR),
}
_TELLTALE = b" " * 10007

# The GL context of each moderngl context, where that is known.
_handles: WeakKeyDictionary[Any, tuple[Binding, int | None]] = WeakKeyDictionary()
# moderngl never frees the 600 ints that a loader gives it for a context, so all contexts get the same ones.
_addresses: dict[int, int] = {}
# The releases whose source is known to forget a reference to the name of each extension.
_LEAKS_NAMES = ("5.12.", "5.13.")


class _Loader:
    """moderngl's own loader looks libraries up with ldconfig or a compiler, which containers may lack."""

    def __init__(self) -> None:
        self._binding = current_binding()
        self.extensions: set[str] = set()

    def load_opengl_function(self, name: str) -> int:
        address = self._binding.resolve(name) or 0
        return _addresses.setdefault(address, address)

    def release(self) -> None:
        """The GL context is its maker's. An object that was never released keeps this loader for ever, so empty it."""
        self.extensions.clear()
        vars(self).clear()


def attach_moderngl() -> Any:
    """A `moderngl.Context` for the current GL context."""
    try:
        import moderngl
    except ImportError as cause:
        raise UnavailableError("moderngl is not installed. Run: pip install moderngl") from cause
    # `moderngl.get_context()` must go on giving the program's own.
    default = moderngl._store.default_context
    try:
        moderngl.init_context(loader := _Loader())
        context = moderngl.get_context()
    finally:
        moderngl._store.default_context = default
    _note(context)
    loader.extensions = context.extensions
    if moderngl.__version__.startswith(_LEAKS_NAMES):
        _drop_forgotten_references(context.extensions)
    return context


def _drop_forgotten_references(names: set[str]) -> None:
    """Only if each has just one beside the set's, since a distribution may have patched its build."""
    (usual,) = map(sys.getrefcount, {object()})
    if set(map(sys.getrefcount, names)) == {usual + 1}:
        for name in names:
            ctypes.pythonapi.Py_DecRef(ctypes.py_object(name))


def _note(context: Any) -> Binding:
    binding = current_binding()
    _handles[context] = binding, binding.current()
    return binding


def _is_current(context: Any) -> bool:
    """It runs for each member of a list, and finding the binding anew would take longer than sharing that."""
    known = _handles.get(context)
    return known is not None and known[0].current() == known[1]


def is_foreign(context: Any, *, may_be_shared: bool) -> bool:
    """Whether an object of a moderngl context is known not to exist in the GL context that is current.

    A standalone context can be made current, and so be asked. A window's does not say which GL context it is.
    """
    if type(context.mglo).__name__ == "InvalidObject":
        return context.screen is None  # It took its GL context with it.
    if _is_current(context):
        return False
    if context.screen is not None:
        return context in _handles
    binding = current_binding()
    gl = Functions(_SIGNATURES, binding.resolve)
    shader = gl.glCreateShader(_VERTEX_SHADER)
    try:
        gl.glShaderSource(shader, 1, (TEXT * 1)(_TELLTALE), None)
        # It refuses while another thread has the context.
        with glx.surviving_errors(binding.display()) if binding.name == "GLX" else nullcontext():
            is_shared = _visit(context, shader)
    finally:
        gl.glDeleteShader(shader)
    return is_shared is not None and not _is_current(context) and not (is_shared and may_be_shared)


@contextmanager
def _previous_kept(context: Any) -> Iterator[None]:
    """glcontext saves one previous context, so our `with` would overwrite what the program's own goes back to.

    It does not say whether it is entered or current, and moderngl's calls go to whichever context is, so they cannot
    tell. Its object is a C structure of plain handles. We put all of that back, and need not know the layout.
    """
    native = getattr(context.mglo, "_context", None)
    kind, head = type(native), object.__basicsize__
    is_glcontext_s = kind.__name__ == "GLContext" and kind.__module__ in ("x11", "egl", "wgl")
    before = ctypes.string_at(id(native) + head, kind.__basicsize__ - head if is_glcontext_s else 0)
    try:
        yield
    finally:
        ctypes.memmove(id(native) + head, before, len(before))


def _visit(context: Any, shader: int) -> bool | None:
    """Notes the context's handle, and tells whether it sees `shader`. None if it cannot be made current."""
    with _previous_kept(context), context_set_aside(), context, suppress(ContextError):
        gl, length = Functions(_SIGNATURES, _note(context).resolve), I32()
        if gl.glIsShader(shader):
            gl.glGetShaderiv(shader, _SOURCE_LENGTH, ctypes.byref(length))
        return length.value == len(_TELLTALE) + 1
    return None

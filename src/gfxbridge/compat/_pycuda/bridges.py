"""A bridge for each pair of a GL context and a PyCUDA context that the program registers objects in."""

import weakref
from collections import deque
from contextlib import suppress
from typing import Any

from pycuda import _driver as cuda

from gfxbridge._api.bridge import Bridge
from gfxbridge._api.connect import connect
from gfxbridge._api.shared import Shared
from gfxbridge._core.errors import ContextError
from gfxbridge._core.records import Access

# What is shared keeps its bridge, and a bridge keeps its PyCUDA context, as PyCUDA's own objects do.
_contexts: weakref.WeakKeyDictionary[Bridge, Any] = weakref.WeakKeyDictionary()
# Many programs register their one buffer again in each frame, and connecting is slow.
_latest: deque[Bridge] = deque(maxlen=1)


def current_context() -> Any:
    if (context := cuda.Context.get_current()) is None:
        raise ContextError("No CUDA context is current. Import pycuda.gl.autoinit, or call pycuda.gl.make_context.")
    return context


def share(handle: object, access: Access) -> tuple[Bridge, Shared]:
    """Share a GL object between the two contexts that are current."""
    context = current_context()
    for bridge in _bridges_to(context):
        with suppress(ContextError):  # It is another GL context's.
            return bridge, bridge.share(handle, access=access)
    device = context.get_device()
    ordinal = next(number for number in range(cuda.Device.count()) if cuda.Device(number) == device)
    bridge = connect(compute=f"cuda:{ordinal}")
    _contexts[bridge] = context
    _latest.append(bridge)
    return bridge, bridge.share(handle, access=access)


def close(context: Any) -> None:
    """Free what we hold in a context that is about to be destroyed."""
    for bridge in _bridges_to(context):
        bridge.close()
        del _contexts[bridge]
        if bridge in _latest:
            _latest.clear()


def is_same(context: Any, other: Any) -> bool:
    """`Context.attach` gives an equal context with another hash, and detaching that one destroys nothing."""
    return hash(context) == hash(other)


def _bridges_to(context: Any) -> list[Bridge]:
    return [bridge for bridge, own in _contexts.copy().items() if is_same(own, context)]

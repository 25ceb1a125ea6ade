"""Keeping `torch.compile` out of our calls, which it would trace down to the drivers, warning all the way.

`torch.compiler.disable` would need torch to be imported, and its wrapper costs time in every call. Its two effects
are set here on the function itself: a traced caller breaks its graph, and no frame from there down is compiled.
"""

import sys
from collections.abc import Callable
from functools import cache
from types import CodeType
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])
_COMPILER = "torch._dynamo"

_codes: list[CodeType] = []


def graph_break(function: _Function) -> _Function:
    """Mark `function` as one that runs outside any graph. It takes full effect with `announce_graph_breaks`."""
    vars(function)["_torchdynamo_disable"] = True
    _codes.append(function.__code__)
    return function


@cache
def announce_graph_breaks() -> None:
    """Tell the compiler of the marked functions, now or when the program imports it."""
    if _COMPILER in sys.modules:
        _skip_frames()
    else:
        sys.meta_path.insert(0, _ImportWatcher())


class _ImportWatcher:
    """A finder that finds nothing. It stays on `sys.meta_path`, which an import may be walking."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == _COMPILER:
            _skip_frames()


def _skip_frames() -> None:
    # This part of the compiler is native, and comes with torch itself. Older releases have no such strategy.
    frames = sys.modules.get("torch._C._dynamo.eval_frame")
    if frames is not None and hasattr(frames, "set_code_exec_strategy"):
        skip = frames._FrameAction.SKIP
        for code in _codes:
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))

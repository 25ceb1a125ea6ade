"""A graphics resource that compute can use."""

import weakref
from contextlib import AbstractContextManager
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike

from gfxbridge._api.holding import Hold
from gfxbridge._api.member import Member
from gfxbridge._core.conversion import Options
from gfxbridge._routes.base import Route

if TYPE_CHECKING:
    from gfxbridge._api.bridge import Bridge


class Shared:
    """A resource that passes between graphics and compute. `Bridge.share` and `Bridge.buffer` make it."""

    def __init__(self, bridge: "Bridge", member: Member) -> None:
        self._bridge = bridge
        self._member = member
        self._session = bridge._session
        weakref.finalize(self, self._session.engine.close_link, member.link, wait=False).atexit = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a view. Images are (W, C), (H, W, C) or (D, H, W, C), with the graphics API's row 0 first."""
        return self._member.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of a view's elements: for an image, the stored type."""
        return self._member.dtype

    @property
    def route(self) -> Route:
        """Which route the resource takes, what that copies, and why."""
        return self._member.link.route

    @property
    def name(self) -> int | None:
        """The GL name, or the Direct3D pointer; None for a list, a multisampled image or one layer."""
        native = self._member.link.resource.native
        return native.handle if native else None

    def acquire(self, discard: bool = False, *, stream: object = None) -> AbstractContextManager[Any]:
        """Give the resource to compute for a `with` block, which yields a view that is valid only inside it.

        The view is a `pyopencl.array.Array` or `pyopencl.Image`, a NumPy array, or on CUDA an object that
        speaks DLPack and `__cuda_array_interface__`. `discard=True` promises that compute overwrites
        everything. On CUDA, `stream` replaces the caller's current stream.
        """
        return Hold(self._session, [self._member], self, discard, stream, alone=True)

    def read(
        self,
        out: Any = None,
        *,
        layout: str = "HWC",
        flip: bool = False,
        dtype: DTypeLike | None = None,
        channels: str | None = None,
        stream: object = None,
    ) -> Any:
        """Copy the contents into `out`, or into a new array of the views' kind that the caller owns.

        `layout` is "HWC" or "CHW", `flip` reverses the rows, and `channels` names the array's channel
        order, such as "BGR". Normalised integers read as floats run from 0 to 1.
        """
        options = Options(layout, bool(flip), channels)
        return self._bridge._transfers.read([self._member], [out], [options], dtype, stream)[0]

    def write(
        self,
        array: Any,
        *,
        layout: str = "HWC",
        flip: bool = False,
        channels: str | None = None,
        stream: object = None,
    ) -> None:
        """Replace the contents with `array`, which may have any strides and lie on any device.

        The options are those of `read`. Floats written to normalised integers are clamped and rounded.
        Grey fills red, green and blue, and a missing alpha is opaque.
        """
        self._bridge._transfers.write(self._member, array, Options(layout, bool(flip), channels), stream)

    def close(self) -> None:
        """Wait for compute work, then free what sharing allocated. Repeatable, on any thread."""
        self._session.close(self._member)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Shared {self._member.label}: {self.dtype} {self.shape}, {self.route.name}>"

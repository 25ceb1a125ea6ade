"""A graphics resource that compute can use."""

import weakref
from contextlib import AbstractContextManager
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

import numpy as np
from numpy.typing import DTypeLike

from gfxbridge._api.block import Block
from gfxbridge._api.linked_array import LinkedArray
from gfxbridge._api.transfer import Transfers
from gfxbridge._core.conversion import Layout, Options
from gfxbridge._integrations.torch_compile import graph_break
from gfxbridge._routes.base import Route

# The type of views and results. Type checkers take a bare `Shared` or `Bridge` to have any.
if TYPE_CHECKING:
    import typing_extensions

    ArrayT = typing_extensions.TypeVar("ArrayT", covariant=True, default=Any)
else:
    ArrayT = TypeVar("ArrayT", covariant=True)
OutT = TypeVar("OutT")


class Shared(Generic[ArrayT]):
    """A resource that passes between graphics and compute. `Bridge.share` and `Bridge.buffer` make it.

    Its hand-offs raise:
        ContextError: The bridge's graphics context is not current on this thread.
        ResourceError: The object was deleted or resized after it was shared.
        OwnershipError: It is closed, already acquired, or used against its `access`.
        DriverError: A driver call failed, or a wait outlasted the bridge's `timeout`.
    """

    def __init__(self, bridge: object, transfers: Transfers, array: LinkedArray) -> None:
        self._bridge = bridge  # Collecting it would close this.
        self._transfers = transfers
        self._array = array
        weakref.finalize(self, transfers.engine.close, array.link, wait=False).atexit = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a view. Images are (W, C), (H, W, C) or (D, H, W, C), with the graphics API's row 0 first."""
        return self._array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of a view's elements: for an image, the stored type."""
        return self._array.dtype

    @property
    def route(self) -> Route:
        """Which route the resource takes, what that copies, and why."""
        return self._array.link.choice

    @property
    def name(self) -> int | None:
        """The GL name, or the Direct3D pointer; None for a list, a multisampled image or one layer."""
        native = self._array.link.resource.native
        return native.handle if native else None

    @graph_break
    def acquire(self, discard: bool = False, *, stream: object = None) -> AbstractContextManager[ArrayT]:
        """Give the resource to compute for a `with` block, which yields a view that is valid only inside it.

        The view is a `pyopencl.array.Array` or `pyopencl.Image`, a NumPy array, or on CUDA a `DeviceArray`.
        `discard=True` promises that compute overwrites everything. On CUDA, `stream` replaces the caller's
        current stream.

        Raises:
            InteropError: As the class lists, when the block starts or ends.

        Example:
            with points.acquire() as view:
                torch.from_dlpack(view).add_(velocity)
        """
        transfers = self._transfers
        return Block(transfers.engine, transfers.arrays, [self._array], self, discard, stream, True)

    @overload
    def read(
        self,
        out: None = None,
        *,
        layout: Layout = "HWC",
        flip: bool = False,
        dtype: DTypeLike | None = None,
        channels: str | None = None,
        stream: object = None,
    ) -> ArrayT: ...

    @overload
    def read(
        self,
        out: OutT,
        *,
        layout: Layout = "HWC",
        flip: bool = False,
        dtype: DTypeLike | None = None,
        channels: str | None = None,
        stream: object = None,
    ) -> OutT: ...

    @graph_break
    def read(
        self,
        out: Any = None,
        *,
        layout: Layout = "HWC",
        flip: bool = False,
        dtype: DTypeLike | None = None,
        channels: str | None = None,
        stream: object = None,
    ) -> Any:
        """Copy the contents into `out`, or into a new array of the views' kind that the caller owns.

        `layout` is "HWC" or "CHW", `flip` reverses the rows, and `channels` names the array's channel
        order, such as "BGR". Normalised integers read as floats run from 0 to 1.

        Raises:
            ArgumentError: `out` or an option does not fit the resource.
            InteropError: As the class lists.

        Example:
            picture = camera.read(flip=True, channels="RGB", dtype="f4")
        """
        return self._transfers.read([self._array], [out], [Options(layout, bool(flip), channels)], dtype, stream)[0]

    @graph_break
    def write(
        self,
        array: Any,
        *,
        layout: Layout = "HWC",
        flip: bool = False,
        channels: str | None = None,
        stream: object = None,
    ) -> None:
        """Replace the contents with `array`, which may have any strides and lie on any device.

        The options are those of `read`. Floats written to normalised integers are clamped and rounded.
        Grey fills red, green and blue, and a missing alpha is opaque.

        Raises:
            ArgumentError: `array` or an option does not fit the resource.
            InteropError: As the class lists.

        Example:
            screen.write(model(latent), layout="CHW", flip=True)
        """
        self._transfers.write(self._array, array, Options(layout, bool(flip), channels), stream)

    def close(self) -> None:
        """Wait for compute work, then free what sharing allocated. Repeatable, on any thread."""
        self._transfers.engine.close(self._array.link)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Shared {self._array.label}: {self.dtype} {self.shape}, {self.route.name}>"

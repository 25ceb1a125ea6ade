"""The hand-offs that resources, their parts and frames have in common."""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Generic, NoReturn, overload

import numpy as np
from typing_extensions import TypeVar

from gfxbridge._api.block import Block
from gfxbridge._api.indexing import Selection
from gfxbridge._api.interpretation import DType
from gfxbridge._api.placement import Parts
from gfxbridge._api.transfer import Transfers
from gfxbridge._core.conversion import Channels, Layout, Matrix, Options
from gfxbridge._core.errors import ArgumentError
from gfxbridge._integrations.torch_compile import graph_break

# The type of views and results. Type checkers take a bare `Shared` or `Bridge` to have any.
ArrayT = TypeVar("ArrayT", covariant=True, default=Any)
OutT = TypeVar("OutT")

# A named tuple's own constructor is a Python function, and would run in every frame.
_options = partial(tuple.__new__, Options)


class Readable(Generic[ArrayT]):
    def __init__(self, parent: object, transfers: Transfers, parts: Parts, selection: Selection | None = None) -> None:
        self._parent = parent  # Collecting it would close this.
        self._transfers = transfers
        self._parts = parts
        self._selection = selection

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(
            f"{self!r} belongs to this process's drivers, and cannot be pickled or copied. "
            "Send the array that read() gives, or connect and share in the other process."
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a view. Images are (W, C), (H, W, C) or (D, H, W, C), with the graphics API's row 0 first."""
        return (self._selection or self._parts.whole).shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of a view's elements: for an image, the stored type."""
        return (self._selection or self._parts.whole).dtype

    @overload
    def read(
        self,
        out: None = None,
        *,
        layout: Layout = "HWC",
        flip: bool = False,
        dtype: DType | None = None,
        channels: Channels | None = None,
        matrix: Matrix = "bt709",
        full_range: bool = False,
        stream: object = None,
    ) -> ArrayT: ...

    @overload
    def read(
        self,
        out: OutT,
        *,
        layout: Layout = "HWC",
        flip: bool = False,
        dtype: DType | None = None,
        channels: Channels | None = None,
        matrix: Matrix = "bt709",
        full_range: bool = False,
        stream: object = None,
    ) -> OutT: ...

    @graph_break
    def read(
        self,
        out: Any = None,
        *,
        layout: Layout = "HWC",
        flip: bool = False,
        dtype: DType | None = None,
        channels: Channels | None = None,
        matrix: Matrix = "bt709",
        full_range: bool = False,
        stream: object = None,
    ) -> Any:
        """Copy the contents into `out`, or into a new array of the views' kind that the caller owns.

        `layout` is "HWC" or "CHW", `flip` reverses the rows, and `channels` names the array's channel
        order, such as "BGR". Normalised integers read as floats run from 0 to 1.

        `channels` may also name a video format: "NV12", "NV21", "P010", "I420", "I010", "I422", "I444", "YUYV" or
        "UYVY". `matrix` and `full_range` say how its samples stand for colours.

        Raises:
            ArgumentError: `out` or an option does not fit the resource.
            InteropError: As `Shared` lists.

        Example:
            picture = camera.read(flip=True, channels="RGB", dtype="f4")
        """
        transfers, options = self._transfers, _options((layout, bool(flip), channels, matrix, full_range))
        return transfers.engine.call(transfers.read, (self,), ((out, options, dtype),), stream)[0]


class Writable(Readable[ArrayT]):
    __iter__ = None  # Python would otherwise walk the first axis, a hand-off's worth at a time.

    @graph_break
    def acquire(self, discard: bool = False, *, stream: object = None) -> AbstractContextManager[ArrayT]:
        """Give the resource to compute for a `with` block, which yields a view of it.

        What is made from an image's view, such as a slice, keeps that block's picture afterwards.

        The view is a `pyopencl.array.Array` or `pyopencl.Image`, a NumPy array, on CUDA a `DeviceArray`, or
        an array of the library that `connect` was given as `arrays`.
        `discard=True` promises that compute overwrites everything. On CUDA, `stream` replaces the caller's
        current stream.

        Raises:
            InteropError: As `Shared` lists, when the block starts or ends.

        Example:
            with points.acquire() as view:
                view += velocity
        """
        return Block(self._transfers, (self,), discard, stream, alone=True)

    @graph_break
    def write(
        self,
        array: Any,
        *,
        layout: Layout = "HWC",
        flip: bool = False,
        channels: Channels | None = None,
        matrix: Matrix | None = None,
        full_range: bool | None = None,
        mipmaps: bool = False,
        stream: object = None,
    ) -> None:
        """Replace the contents with `array`, which may have any strides and lie on any device.

        The options are those of `read`. Floats written to normalised integers are clamped and rounded.
        Grey fills red, green and blue, and a missing alpha is opaque. `mipmaps=True` then rebuilds a texture's
        smaller levels.

        A video frame may also be a tuple of its planes, or a PyAV `VideoFrame`, whose own format, matrix and range
        hold unless an option says otherwise. Other video is BT.709 in the limited range by default.

        Raises:
            ArgumentError: `array` or an option does not fit the resource.
            InteropError: As `Shared` lists.

        Example:
            screen.write(model(latent), layout="CHW", flip=True)
        """
        transfers, options = self._transfers, _options((layout, bool(flip), channels, matrix, full_range))
        transfers.engine.call(transfers.write, self, array, options, mipmaps, stream)

    def __getitem__(self, index: object) -> "Part[ArrayT]":
        """The part at a NumPy index, in the view's own coordinates.

        It takes integers and slices of step 1, on an image's axes before the channels or on a buffer's first
        axis, or the name of a structured buffer's field.

        Raises:
            ArgumentError: The index is of another kind, or an integer is out of range.

        Example:
            points[:alive]["position"].write(xyz)
        """
        return Part(self, self._transfers, self._parts, (self._selection or self._parts.everything).select(index))


class Part(Writable[ArrayT]):
    """Some of a shared resource, made by indexing it. It is cheap to make, and a hand-off moves only this much."""

    def __repr__(self) -> str:
        return f"<Part of {self._parts.whole.label}: {self.dtype} {self.shape}>"

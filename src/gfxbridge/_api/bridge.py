"""A graphics side joined to a compute device."""

import weakref
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, Literal, overload

from typing_extensions import Self

from gfxbridge._api import backends, interpretation
from gfxbridge._api.access import ArrayT, Part, Readable
from gfxbridge._api.block import Block
from gfxbridge._api.indexing import Texels
from gfxbridge._api.interpretation import DType
from gfxbridge._api.linked_array import LinkedArray
from gfxbridge._api.shared import Frames, Shared
from gfxbridge._api.transfer import Transfers
from gfxbridge._compute.arrays import Arrays
from gfxbridge._core.conversion import USUAL_MATRIX, Channels, Layout, Matrix, Options
from gfxbridge._core.errors import ArgumentError, OwnershipError
from gfxbridge._core.frames import description_of
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.records import Access, Copies, Kind
from gfxbridge._core.region import Region
from gfxbridge._core.resource import Resource
from gfxbridge._core.stack import Stack
from gfxbridge._core.video import is_video
from gfxbridge._engine.engine import Engine
from gfxbridge._integrations.objects import adopt
from gfxbridge._integrations.torch_compile import announce_graph_breaks, graph_break
from gfxbridge._routes.base import Request, RouteName

if TYPE_CHECKING:
    import pyopencl


class Bridge(Generic[ArrayT]):
    """Shares one graphics context's resources with one compute device. `connect()` makes it."""

    def __init__(self, engine: Engine, arrays: Arrays[Any]) -> None:
        announce_graph_breaks()
        self._engine, self._arrays = engine, arrays
        self._transfers = Transfers(engine, arrays)
        engine.on_close += [self._transfers.close, arrays.close]
        weakref.finalize(self, engine.close, wait=False).atexit = False

    @property
    def compute(self) -> str:
        """The compute API: "opencl", "cuda" or "cpu"."""
        return self._engine.compute.api_name

    @property
    def context(self) -> "pyopencl.Context":
        """The OpenCL context in which to build kernels."""
        context: pyopencl.Context = self._own("context")
        return context

    @property
    def queue(self) -> "pyopencl.CommandQueue":
        """The OpenCL queue whose work is ordered against graphics."""
        queue: pyopencl.CommandQueue = self._own("queue")
        return queue

    @property
    def stream(self) -> int:
        """A CUDA stream whose work is ordered against graphics: its handle, with `__cuda_stream__`."""
        stream: int = self._own("stream")
        return stream

    def _own(self, name: str) -> Any:
        if not hasattr(self._arrays, name):
            raise ArgumentError(f'A bridge to "{self.compute}" has no {name}. Connect with {backends.offering(name)}.')
        return getattr(self._arrays, name)

    @overload
    def share(
        self,
        resource: object,
        *,
        access: Access = "rw",
        dtype: DType | None = None,
        shape: int | Sequence[int] | None = None,
        image: Literal[False] = False,
        route: RouteName | None = None,
        require: Copies | None = None,
    ) -> Shared[ArrayT]: ...

    @overload
    def share(
        self,
        resource: object,
        *,
        access: Access = "rw",
        dtype: DType | None = None,
        shape: int | Sequence[int] | None = None,
        image: bool,
        route: RouteName | None = None,
        require: Copies | None = None,
    ) -> Shared[Any]: ...

    def share(
        self,
        resource: object,
        *,
        access: Access = "rw",
        dtype: DType | None = None,
        shape: int | Sequence[int] | None = None,
        image: bool = False,
        route: RouteName | None = None,
        require: Copies | None = None,
    ) -> Shared[Any]:
        """Share a buffer, texture, renderbuffer or framebuffer attachment, by the fastest route.

        `resource` is an object of moderngl, pyglet, vispy, polyscope, VTK, PyVista, Panda3D, wgpu, pygfx or
        fastplotlib, or a handle such as `gb.gl.Texture(name)`. A list of 2D images of one size and format is shared
        as one array of shape (N, H, W, C).

        `access` is what compute does. `dtype` and `shape` reinterpret a buffer. `image=True` yields a
        `pyopencl.Image`. `route` forces a route, and `require` is the most copying allowed.

        Raises:
            ArgumentError: `resource` is of no kind that can be shared, or an option does not fit it.
            ContextError: The bridge's graphics context is not current on this thread.
            ResourceError: The object does not exist, or is empty or incomplete.
            FormatError: Its format cannot be shared without loss.
            RouteError: No route meets `route` and `require`.
            OutOfMemoryError: It is past a device's limit, or memory ran out.

        Example:
            points = bridge.share(vbo, dtype="f4", shape=(-1, 4))
        """
        stacked = isinstance(resource, list | tuple)
        objects = list(resource) if isinstance(resource, list | tuple) else [resource]
        adopted = [adopt(each, self._engine.graphics) for each in objects]
        if not stacked and dtype is None:
            dtype, shape = adopted[0].dtype, adopted[0].shape if shape is None else shape

        def open_resource(graphics: Graphics) -> Resource:
            with ExitStack() as undo:
                members = []
                for each in adopted:
                    members.append(each.open(graphics, image=image))
                    undo.callback(members[-1].close)
                opened = Stack(members, writable=access != "r") if stacked else members[0]
                interpretation.of_resource(opened.description, dtype, shape)
                undo.pop_all()
            return opened

        link = self._engine.share(open_resource, Request(access, image, route, require))
        member = LinkedArray(link, self._arrays, *interpretation.of_resource(link.description, dtype, shape))
        member.guard(objects, adopted)
        return self._shared(member)

    def _shared(self, member: LinkedArray) -> Shared[Any]:
        shared: Shared[Any] = Shared(self, self._transfers, member)
        if member.writable or member.link.is_alias:
            self._transfers.twins.add(member.link)
        return shared

    def buffer(
        self,
        shape: int | Sequence[int],
        dtype: DType,
        *,
        route: RouteName | None = None,
        require: Copies | None = None,
    ) -> Shared[ArrayT]:
        """Allocate a buffer of zeros that both sides alias wherever the machine allows.

        The result's `name` or `resource` is the buffer, and closing the result deletes it. It raises as `share` does.
        """
        extents, element, nbytes = interpretation.of_new_buffer(dtype, shape)
        link = self._engine.call(self._engine.new_buffer, nbytes, Request(route=route, require=require))
        return self._shared(LinkedArray(link, self._arrays, extents, element))

    def texture(
        self, shape: Sequence[int], dtype: DType, *, route: RouteName | None = None, require: Copies | None = None
    ) -> Shared[ArrayT]:
        """Make a texture of zeros, of shape (H, W, C) or (D, H, W, C), ready to sample. (H, W) means (H, W, 1).

        8 and 16-bit unsigned types are normalised, and other integers are not. The result's `name` or `resource`
        is the texture, and closing the result deletes it. It raises as `share` does.

        Example:
            screen = bridge.texture((1080, 1920, 4), "u1")
        """
        like = interpretation.of_new_texture(dtype, shape)

        def open_texture(graphics: Graphics) -> Resource:
            self._engine.compute.require_room(like)
            return graphics.create_texture(like)

        link = self._engine.share(open_texture, Request(route=route, require=require))
        return self._shared(LinkedArray(link, self._arrays, like.shape, like.dtype))

    def frames(self, source: Shared | Part, count: int) -> Frames[ArrayT]:
        """Room on the graphics side for `count` pictures of `source`, a 2D image or a part of one.

        This is for renderers that draw each picture into one framebuffer: capture each, then read them all in
        one hand-off, as an array of shape (count, H, W, C). A slot starts as zeros.

        Raises:
            ArgumentError: `source` is not a 2D image, or `count` is not a positive integer.
            OwnershipError: `source` is closed, acquired, or shared with access="w".
            OutOfMemoryError: That many pictures are past a device's limit, or memory ran out.

        Example:
            frames = bridge.frames(camera, 64)
        """
        self._require_ours([source])
        root, part = source._parts.whole.link, source._selection or source._parts.everything
        number = interpretation.to_count(count)
        is_picture = isinstance(part, Texels) and part.is_picture and root.description.kind != Kind.IMAGE_1D_ARRAY
        if not (is_picture and all(part.shape)):
            raise ArgumentError(f"{source!r} is not a 2D image with pixels. Pass one, or such a part of an image.")
        if "r" not in root.request.access:
            raise OwnershipError(f'{root.description.label} is shared with access="w". Use "r" or "rw" to capture it.')
        assert isinstance(part, Texels)
        picture = Region(root.resource, part.box) if source._selection else root.resource

        def open_frames(graphics: Graphics) -> Resource:
            self._engine.compute.require_room(description_of(picture, number))
            return graphics.create_frames(picture, number)

        source._parts.whole.check_alive()
        # A capture is itself a copy on the device.
        require: Copies | None = "device" if root.request.require == "none" else root.request.require
        request = Request("r", route=root.request.route, require=require)
        link = self._engine.share(open_frames, request, beside=root)
        array = LinkedArray(link, self._arrays, link.description.shape, link.description.dtype)
        return Frames(source, self._transfers, array)

    @graph_break
    def acquire(
        self, *resources: Shared | Part, discard: bool = False, stream: object = None
    ) -> AbstractContextManager[tuple[ArrayT, ...]]:
        """Give several resources or parts to compute in one hand-off, for a `with` block that yields their views.

        It takes all of them or none, and raises as `Shared.acquire` does.

        Example:
            with bridge.acquire(source, target) as (pixels, blurred):
                blur(bridge.queue, size, None, pixels.data, blurred.data)
        """
        self._require_ours(resources)
        return Block(self._transfers, resources, discard, stream, alone=False)

    @graph_break
    def read(
        self,
        *resources: Shared | Part | Frames,
        out: Sequence[Any] | None = None,
        layout: Layout | Sequence[Layout] = "HWC",
        flip: bool = False,
        dtype: DType | Sequence[DType | None] | None = None,
        channels: Channels | Sequence[Channels | None] | None = None,
        matrix: Matrix = "bt709",
        full_range: bool = False,
        stream: object = None,
    ) -> tuple[ArrayT, ...]:
        """`Shared.read` for several resources in one hand-off.

        `out` has an array or None for each. `layout` is one for all, or a list. So are `dtype` and `channels`, whose
        lists may hold None. `matrix` and `full_range` apply to those that are read as video.

        Example:
            colours, depths = bridge.read(colour, depth, flip=True, channels=["RGB", None])
        """
        self._require_ours(resources)
        if not isinstance(out, list | tuple | None):
            raise ArgumentError(
                f"out= is of type {type(out).__name__}. Pass a list with an array or None for each resource."
            )
        targets = out or [None] * len(resources)
        orders: Sequence[Any] = channels if isinstance(channels, list | tuple) else [channels] * len(resources)
        layouts: Sequence[Any] = layout if isinstance(layout, list | tuple) else [layout] * len(resources)
        dtypes = interpretation.for_each(dtype, len(resources))
        lists = {"out= has {} arrays": targets, "channels= has {} orders": orders, "dtype= has {} types": dtypes}
        for what, given in (*lists.items(), ("layout= has {} layouts", layouts)):
            if len(given) != len(resources):
                raise ArgumentError(f"{what.format(len(given))} for {len(resources)} resources. Pass one each.")
        options = [
            Options(axes, bool(flip), order, matrix, full_range) for axes, order in zip(layouts, orders, strict=True)
        ]
        if (full_range is not False or matrix is not USUAL_MATRIX) and any(map(is_video, orders)):
            options = [
                each if is_video(each.channels) else Options(each.layout, each.flip, each.channels) for each in options
            ]
        reads = list(zip(targets, options, dtypes, strict=True))
        return tuple(self._engine.call(self._transfers.read, resources, reads, stream)) if reads else ()

    def _require_ours(self, resources: Sequence[object]) -> None:
        for resource in resources:
            if not isinstance(resource, Readable):
                cure = "Unpack it with *" if isinstance(resource, list | tuple) else "Pass what share() returned"
                raise ArgumentError(f"An object of type {type(resource).__name__} is not shared. {cure}.")
            if resource._transfers is not self._transfers:
                raise ArgumentError(f"{resource._parts.whole.label} belongs to another bridge. Use that bridge.")

    def close(self) -> None:
        """Wait for compute work, then free everything shared through this bridge. Repeatable, on any thread."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    __reduce__: Any = Readable.__reduce__

    def __repr__(self) -> str:
        engine = self._engine
        return f"<Bridge from {engine.graphics.adapter.name} to {self.compute} on {engine.compute.adapter.name}>"

"""OpenCL images, and copying between them and linear memory."""

import struct
from contextlib import ExitStack, closing
from typing import Protocol

from gfxbridge._compute.opencl.api import MEM_FLAGS, OpenCL, words
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._compute.opencl.kernels import Kernels
from gfxbridge._compute.opencl.memory import MemoryObject, PinnedBlock, handle_of
from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._core import cl as CL
from gfxbridge._core import formats
from gfxbridge._core.compute import ImageCopy, Memory
from gfxbridge._core.conversion import channel_plan
from gfxbridge._core.errors import FormatError, OutOfMemoryError, RouteError
from gfxbridge._core.formats import Format
from gfxbridge._core.identity import Adapter
from gfxbridge._core.records import Access, Band, Description, Kind

# The device limits on each kind's width, height and depth.
_LIMITS = {
    Kind.IMAGE_1D: (CL.DEVICE_IMAGE2D_MAX_WIDTH,),
    Kind.IMAGE_1D_BUFFER: (CL.DEVICE_IMAGE_MAX_BUFFER_SIZE,),
    Kind.IMAGE_1D_ARRAY: (CL.DEVICE_IMAGE2D_MAX_WIDTH, CL.DEVICE_IMAGE_MAX_ARRAY_SIZE),
    Kind.IMAGE_2D: (CL.DEVICE_IMAGE2D_MAX_WIDTH, CL.DEVICE_IMAGE2D_MAX_HEIGHT),
    Kind.IMAGE_2D_ARRAY: (CL.DEVICE_IMAGE2D_MAX_WIDTH, CL.DEVICE_IMAGE2D_MAX_HEIGHT, CL.DEVICE_IMAGE_MAX_ARRAY_SIZE),
    Kind.IMAGE_3D: (CL.DEVICE_IMAGE3D_MAX_WIDTH, CL.DEVICE_IMAGE3D_MAX_HEIGHT, CL.DEVICE_IMAGE3D_MAX_DEPTH),
}


class _Owner(Protocol):
    """What an image needs of the context that it is made in."""

    api: OpenCL
    handle: int
    device: Device
    adapter: Adapter
    kernels: Kernels
    works_in_host_memory: bool

    def allocate(self, nbytes: int) -> MemoryObject: ...

    def host_block(self, nbytes: int) -> PinnedBlock: ...


def channel_order(image: MemoryObject, pixels: Format) -> str:
    """The order in which an image that the driver made holds the channels of `pixels`."""
    actual = struct.unpack("II", image.api.info("clGetImageInfo", image.handle, CL.IMAGE_FORMAT))
    for row in formats.FORMATS:
        same_values = (row.dtype, row.encoding, row.srgb) == (pixels.dtype, pixels.encoding, pixels.srgb)
        if row.cl == actual and same_values and set(pixels.order) <= set(row.order):
            return row.order
    raise RouteError(f"the driver shows {pixels.name} in a format that is not the same bits")


def _choose_format(context: _Owner, description: Description, access: Access) -> Format:
    """The resource's own format if the device has it, else a lossless substitute."""
    pixels = description.pixels
    listed = context.api.listed("clGetSupportedImageFormats", context.handle, MEM_FLAGS[access], description.kind)
    supported = {struct.unpack("II", struct.pack("Q", pair)) for pair in listed}
    candidates = [pixels]
    if pixels.depth_bits:
        candidates.append(formats.BY_NAME["R16" if pixels.dtype == "u2" else "R32F"])
    candidates.append(formats.widened(pixels))
    if pixels.srgb:
        candidates.append(formats.BY_NAME["RGBA8"])
    if pixels.name.endswith("_SNORM"):
        # NVIDIA has no signed normalised bytes. A float holds each of their values.
        candidates += [formats.BY_NAME[f"{order}32F"] for order in (pixels.order, "RGBA")]
    for candidate in candidates:
        if candidate.cl in supported:
            return candidate
    raise FormatError(
        f"{context.adapter.name} has no image format that holds the {pixels.name} of {description.label}. "
        "Drop image=True to get an array."
    )


def _require_images(context: _Owner, description: Description) -> None:
    device, name = context.device, context.adapter.name
    if not device.number(CL.DEVICE_IMAGE_SUPPORT):
        raise FormatError(f"{name} has no images. Drop image=True to get an array.", CL.INVALID_OPERATION)
    extents = description.width, description.height, description.depth
    for extent, limit in zip(extents, map(device.number, _LIMITS[description.kind]), strict=False):
        if extent > limit:
            raise OutOfMemoryError(
                f"{description.label} is {extent} across, past the limit of {limit} for images on {name}. "
                "Drop image=True to get an array.",
                CL.INVALID_IMAGE_SIZE,
            )


def _create_image(
    context: _Owner, description: Description, pixels: Format, access: Access, buffer: int
) -> MemoryObject:
    kind, height, depth = description.kind, description.height, description.depth
    layers = {Kind.IMAGE_1D_ARRAY: height, Kind.IMAGE_2D_ARRAY: depth}.get(kind, 0)
    extents = (
        description.width,
        height if kind in (Kind.IMAGE_2D, Kind.IMAGE_2D_ARRAY, Kind.IMAGE_3D) else 0,
        depth if kind == Kind.IMAGE_3D else 0,
    )
    assert pixels.cl is not None
    shape = struct.pack("I6NIIP", kind, *extents, layers, 0, 0, 0, 0, buffer)
    handle = context.api.create(
        "clCreateImage", context.handle, MEM_FLAGS[access], struct.pack("II", *pixels.cl), shape, None
    )
    return MemoryObject(context.api, handle, description.nbytes, is_image=True)


class OpenCLImageCopy(ImageCopy[Queue]):
    """Joins an image and linear memory, whichever of them the route gave."""

    def __init__(self, context: _Owner, original: Memory[Queue], description: Description, access: Access):
        assert isinstance(original, MemoryObject)
        pixels = description.pixels
        self._region = words(description.width, description.height, description.depth)
        self._origin = words(0, 0, 0)
        with ExitStack() as owned:
            if original.is_image:
                order, dtype = channel_order(original, pixels), pixels.dtype
                self._linear = context.allocate(description.nbytes)
                owned.callback(self._linear.close)
            else:
                _require_images(context, description)
                chosen = _choose_format(context, description, access)
                order, dtype, self._linear = chosen.order, chosen.dtype, original

            # An image that we make of a buffer texture is a view of the linear bytes.
            self._is_view = description.kind == Kind.IMAGE_1D_BUFFER and not original.is_image

            # The bytes as the image holds them, when those differ. NVIDIA cannot view an imported buffer either.
            self._reordered = self._linear
            image_bytes = description.nbytes // pixels.texel_bytes * len(order) * dtype.itemsize
            if (order, dtype) != (pixels.order, pixels.dtype) or (self._is_view and not context.works_in_host_memory):
                extents = description.depth, description.height, description.width
                self._widen = context.kernels.launcher(channel_plan(pixels, order, extents, dtype, widen=True))
                self._narrow = context.kernels.launcher(channel_plan(pixels, order, extents, dtype, widen=False))
                self._reordered = context.allocate(image_bytes)
                owned.callback(self._reordered.close)

            self._image = original
            if not original.is_image:
                buffer = self._reordered.handle if self._is_view else 0
                self._image = _create_image(context, description, chosen, access, buffer)
                owned.callback(self._image.close)

            # NVIDIA's driver copies only the first layer between a 1D array and a buffer.
            self._detour = None
            if description.kind == Kind.IMAGE_1D_ARRAY:
                self._whole = Band(0, image_bytes)
                self._detour = owned.enter_context(closing(context.host_block(self._whole.nbytes))).address
            self._owned = owned.pop_all()
        self.memory = self._linear if original.is_image else self._image

    def load(self, queue: Queue) -> None:
        (self._to_image if self.memory.is_image else self._to_linear)(queue)

    def store(self, queue: Queue) -> None:
        (self._to_linear if self.memory.is_image else self._to_image)(queue)

    def _to_image(self, queue: Queue) -> None:
        if self._reordered is not self._linear:
            self._widen(queue, self._reordered.handle, 0, handle_of(self._linear))
        if self._detour:
            self._reordered.download(queue, self._detour, self._whole)
            self._with_host(queue, "clEnqueueWriteImage")
        elif not self._is_view:
            source, image = self._reordered.handle, self._image.handle
            queue.enqueue("clEnqueueCopyBufferToImage", source, image, 0, self._origin, self._region)

    def _to_linear(self, queue: Queue) -> None:
        if self._detour:
            self._with_host(queue, "clEnqueueReadImage")
            self._reordered.upload(queue, self._detour, self._whole)
        elif not self._is_view:
            target, image = self._reordered.handle, self._image.handle
            queue.enqueue("clEnqueueCopyImageToBuffer", image, target, self._origin, self._region, 0)
        if self._reordered is not self._linear:
            self._narrow(queue, self._reordered.handle, 0, handle_of(self._linear))

    def _with_host(self, queue: Queue, call: str) -> None:
        queue.enqueue(call, self._image.handle, False, self._origin, self._region, 0, 0, self._detour)

    def close(self) -> None:
        self._owned.close()

"""The CUDA array that stands for one image of a GL texture, which the engine shares as linear memory."""

from typing import Any

from pycuda import _driver as cuda

from gfxbridge._api.access import Writable

_KINDS = {"u": "UNSIGNED_INT", "i": "SIGNED_INT"}
_FLOATS = {2: "HALF", 4: "FLOAT"}


class _Array(cuda.Array):  # type: ignore[misc]
    def free(self) -> None:
        """A mapped array is not the program's to free, and PyCUDA ignores the attempt."""


class ImageCopy:
    """`array` starts with the image's pixels. Every `stream` is PyCUDA's, or None for the default one."""

    def __init__(self, image: Writable[Any], stream: Any) -> None:
        self._image = image
        # CUDA has no arrays of three channels, and shows an RGB texture as RGBA.
        self._channels: Any = "RGBA" if image.shape[-1] == 3 else None
        self._linear = image.read(channels=self._channels, stream=handle_of(stream))
        *depth, height, width, channels = self._linear.shape
        dtype = image.dtype

        descriptor = cuda.ArrayDescriptor3D()
        descriptor.width, descriptor.height, descriptor.depth = width, height, sum(depth)
        name = _FLOATS[dtype.itemsize] if dtype.kind == "f" else f"{_KINDS[dtype.kind]}{8 * dtype.itemsize}"
        descriptor.format, descriptor.num_channels = getattr(cuda.array_format, name), channels
        descriptor.flags = cuda.array3d_flags.SURFACE_LDST
        self.array = _Array(descriptor)

        self._fill, self._drain = cuda.Memcpy3D(), cuda.Memcpy3D()
        address = self._linear.__cuda_array_interface__["data"][0]
        self._fill.set_src_device(address)
        self._fill.set_dst_array(self.array)
        self._drain.set_src_array(self.array)
        self._drain.set_dst_device(address)
        for copy in (self._fill, self._drain):
            copy.width_in_bytes = copy.src_pitch = copy.dst_pitch = width * channels * dtype.itemsize
            copy.height = copy.src_height = copy.dst_height = height
            copy.depth = sum(depth) or 1
        _enqueue(self._fill, stream)

    def load(self, stream: Any) -> None:
        self._image.read(self._linear, channels=self._channels, stream=handle_of(stream))
        _enqueue(self._fill, stream)

    def store(self, stream: Any) -> None:
        _enqueue(self._drain, stream)
        self._image.write(self._linear, channels=self._channels, stream=handle_of(stream))


def handle_of(stream: Any) -> int:
    return 0 if stream is None else int(stream.handle)


def _enqueue(copy: Any, stream: Any) -> None:
    if stream is None:
        copy()
    else:
        copy(stream)

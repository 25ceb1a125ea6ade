"""The frames of PyAV and PyNvVideoCodec, as the arrays and options that `write` takes."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from gfxbridge._core import video
from gfxbridge._core.conversion import Options, packed
from gfxbridge._core.elements import element_of
from gfxbridge._core.errors import ArgumentError
from gfxbridge._core.video_formats import FORMATS

# FFmpeg's names. A `yuvj` format is its `yuv` twin in full range.
_VIDEO = {
    "nv12": "NV12", "nv21": "NV21", "p010le": "P010", "yuv420p": "I420", "yuv420p10le": "I010",
    "yuv422p": "I422", "yuv444p": "I444", "yuyv422": "YUYV", "uyvy422": "UYVY",
}  # fmt: skip
_COLOUR = {
    "gray": ("L", "u1"), "rgb24": ("RGB", "u1"), "bgr24": ("BGR", "u1"), "rgb48le": ("RGB", "u2"),
    "rgba64le": ("RGBA", "u2"),
    **{name: (name.upper(), "u1") for name in ("rgba", "bgra", "argb", "abgr", "rgb0", "bgr0")},
}  # fmt: skip
# By their numbers in ITU-T H.273. FFmpeg takes BT.601 where a frame names no matrix.
_MATRICES = {1: "bt709", 4: "fcc", 7: "smpte240m", 9: "bt2020", **dict.fromkeys((0, 2, 3, 5, 6), "bt601")}
_FULL_RANGE = 2
_LEGACY_STREAM = 1


class Unpacked(NamedTuple):
    array: Any  # or a tuple of planes
    options: Options
    # Its decoder reuses the memory without regard to our stream, so `write` must wait until it has been read.
    is_borrowed: bool = False


def unpack(given: Any, options: Options) -> Unpacked:
    """Anything but a decoder's frame or planes passes through."""
    is_listed = isinstance(given, video.PLANES) and len(given) > 0
    unpacker = _unpacker(given[0].__class__ if is_listed else given.__class__)
    return unpacker(given, options) if unpacker else Unpacked(given, options)


@lru_cache(64)
def _unpacker(kind: Any) -> Callable[[Any, Options], Unpacked] | None:
    if "PyNvVideoCodec" in kind.__module__:
        return _from_nvdec
    is_pyav = any(base.__module__ == "av.video.frame" and base.__name__ == "VideoFrame" for base in kind.__mro__)
    return _from_pyav if is_pyav else None


def _from_nvdec(given: Any, options: Options) -> Unpacked:
    if isinstance(given, video.PLANES):
        given = tuple(map(_with_true_interface, given))
    return Unpacked(given, options, is_borrowed=True)


def _with_true_interface(plane: Any) -> Any:
    """PyNvVideoCodec counts the strides of 16-bit planes in samples, and names stream 2 for any of the program's."""
    interface = getattr(plane, "__cuda_array_interface__", None)
    if not interface or not interface.get("strides"):
        return plane
    sample = element_of(np.dtype(interface["typestr"]))
    (tight, *within), pitch = packed(sample, tuple(interface["shape"])).strides, interface["strides"][0]
    strides = pitch * sample.size if pitch < tight else pitch, *within
    return SimpleNamespace(__cuda_array_interface__={**interface, "strides": strides, "stream": 0}, owner=plane)


def _from_pyav(frame: Any, options: Options) -> Unpacked:
    if isinstance(frame, video.PLANES):
        raise ArgumentError("A list of PyAV frames is not an array. Write each to its own image, as in shared[n].")
    if not (frame.width and frame.height):
        raise ArgumentError("This PyAV frame has no pixels. Pass one that a decoder gave.")
    stored_as = getattr(frame, "sw_format", None)  # of a frame on a device
    name = (stored_as or frame.format).name
    if stored_as and frame.format.name != "cuda":
        return _from_pyav(frame.reformat(format=name), options)
    own = _VIDEO.get(name.replace("yuvj", "yuv"))
    if not own and name not in _COLOUR:
        raise ArgumentError(
            f"This PyAV frame is {name}, which is none of {', '.join([*_VIDEO, *_COLOUR])}. "
            'Convert it first, as with frame.reformat(format="yuv420p").'
        )
    if options.channels is not None and video.is_video(options.channels) != bool(own):
        raise ArgumentError(f"channels is {options.channels!r}, but this PyAV frame is {name}. Drop channels=.")
    if not own:
        order, dtype = _COLOUR[name]
        channels = order.rstrip("0")
        shape, size = (frame.height, frame.width, len(channels)), np.dtype(dtype).itemsize
        (array,) = _planes(frame, [shape], np.dtype(dtype), [(len(order) * size, size)])
        return Unpacked(array, options._replace(channels=options.channels or channels))
    if options.matrix is None and frame.colorspace not in _MATRICES:
        raise ArgumentError(
            f"This PyAV frame has colorspace {frame.colorspace}, whose colours no matrix here gives. "
            "Convert it to RGB first, or pass matrix= if the tag is wrong."
        )
    is_full = name.startswith("yuvj") or frame.color_range == _FULL_RANGE
    options = options._replace(
        channels=options.channels or own,
        matrix=_MATRICES[frame.colorspace] if options.matrix is None else options.matrix,
        full_range=is_full if options.full_range is None else options.full_range,
    )
    shapes, sample = FORMATS[own].plane_shapes(frame.height, frame.width), FORMATS[own].sample
    steps = [(2 * sample.size, sample.size) if len(shape) == 3 else (sample.size,) for shape in shapes]
    planes = _planes(frame, shapes, sample.storage, steps)
    return Unpacked(planes if len(planes) > 1 else planes[0], options)


def _planes(
    frame: Any, shapes: Sequence[tuple[int, ...]], dtype: np.dtype[Any], steps: Sequence[tuple[int, ...]]
) -> tuple[Any, ...]:
    """`steps` are each plane's strides within a row. FFmpeg turns a picture over by a negative pitch."""
    common = {"version": 3, "typestr": dtype.str}
    interfaces = [
        {**common, "data": (plane.buffer_ptr, False), "shape": shape, "strides": (plane.line_size, *within)}
        for plane, shape, within in zip(frame.planes, shapes, steps, strict=True)
    ]
    if frame.format.name != "cuda":
        return tuple(np.asarray(SimpleNamespace(__array_interface__=each, owner=frame)) for each in interfaces)
    download = cache(lambda: _planes(frame.reformat(format=frame.sw_format.name), shapes, dtype, steps))
    return tuple(_CudaPlane(interface, number, download) for number, interface in enumerate(interfaces))


class _CudaPlane:
    """PyAV's own planes refuse a stream. FFmpeg works on the legacy one."""

    def __init__(self, interface: dict[str, Any], number: int, download: Callable[[], Sequence[Any]]) -> None:
        self.__cuda_array_interface__ = {**interface, "stream": _LEGACY_STREAM}
        self.shape, self.dtype = interface["shape"], np.dtype(interface["typestr"])
        self._number = number
        self._download = download  # It also holds the frame, whose memory FFmpeg would otherwise reuse.

    def __array__(self, dtype: object = None, copy: object = None) -> Any:
        """For a bridge whose compute side cannot reach it."""
        return self._download()[self._number]

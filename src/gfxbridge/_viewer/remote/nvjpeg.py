"""JPEG on a CUDA device, by nvJPEG. One thread makes, uses and closes an encoder."""

import ctypes
from contextlib import ExitStack
from ctypes import byref, c_size_t, c_void_p
from typing import Any

from cuda.bindings import driver as cu

from gfxbridge._api.bridge import Bridge
from gfxbridge._api.shared import Shared
from gfxbridge._core.errors import DriverError, UnavailableError

_CSS_420, _INPUT_RGBI = 2, 5
_NON_BLOCKING = 1
_TRIAL_SIDE = 16


class _Image(ctypes.Structure):
    _fields_ = (("channel", c_void_p * 4), ("pitch", c_size_t * 4))


def _load() -> ctypes.CDLL:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib("nvjpeg").abs_path)
    except (ImportError, RuntimeError, OSError) as cause:
        raise UnavailableError("nvJPEG is not installed. It comes with the gfxbridge[cuda] extra.") from cause


def _cuda(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status:
        raise DriverError(f"{function.__name__} failed with {status.name}.")
    return results[0] if results else None


class NvJpeg:
    name = "nvJPEG"

    def __init__(self, bridge: Bridge, quality: int) -> None:
        self._library = library = _load()
        self._rgb: Any = None
        self._image, self._size = _Image(), (0, 0)
        self._handle, self._state, self._settings = handle, state, settings = c_void_p(), c_void_p(), c_void_p()
        # Our allocations and waits would otherwise spoil a graph that the program's thread is capturing.
        _cuda(cu.cuThreadExchangeStreamCaptureMode, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        _cuda(cu.cuCtxSetCurrent, _cuda(cu.cuStreamGetCtx, int(bridge.stream)))
        with ExitStack() as undo:
            # The program's own streams never wait for this one.
            self._stream = int(_cuda(cu.cuStreamCreate, _NON_BLOCKING))
            undo.callback(cu.cuStreamDestroy, self._stream)
            self._call("nvjpegCreateSimple", byref(handle), streamed=False)
            undo.callback(library.nvjpegDestroy, handle)
            self._call("nvjpegEncoderStateCreate", handle, byref(state))
            undo.callback(library.nvjpegEncoderStateDestroy, state)
            self._call("nvjpegEncoderParamsCreate", handle, byref(settings))
            undo.callback(library.nvjpegEncoderParamsDestroy, settings)
            self._call("nvjpegEncoderParamsSetQuality", settings, quality)
            self._call("nvjpegEncoderParamsSetSamplingFactors", settings, _CSS_420)
            undo.callback(setattr, self, "_rgb", None)
            self._try_out()
            self.close = undo.pop_all().close

    def _try_out(self) -> None:
        """A library that is too new for the driver, or too old for the GPU, fails only when it is put to work."""
        memory = _cuda(cu.cuMemAlloc, 3 * _TRIAL_SIDE**2)
        try:
            self._image.channel[0], self._image.pitch[0], self._size = (
                int(memory),
                3 * _TRIAL_SIDE,
                (_TRIAL_SIDE, _TRIAL_SIDE),
            )
            self.encode()
        finally:
            cu.cuMemFree(memory)

    def _call(self, name: str, *arguments: Any, streamed: bool = True) -> None:
        if status := getattr(self._library, name)(*arguments, *[c_void_p(self._stream)] * streamed):
            raise DriverError(f"{name} failed with status {status}.")

    def capture(self, pixels: Shared) -> None:
        height, width, _ = pixels.shape
        if self._rgb is not None and self._rgb.shape == (height, width, 3):
            pixels.read(self._rgb, channels="RGB", stream=self._stream)
        else:
            self._rgb = pixels.read(channels="RGB", stream=self._stream)
            self._image.channel[0], self._image.pitch[0] = self._rgb.__cuda_array_interface__["data"][0], 3 * width
            self._size = width, height

    def wait(self) -> None:
        _cuda(cu.cuStreamSynchronize, self._stream)

    def encode(self) -> bytearray:
        (width, height), handle, state, length = self._size, self._handle, self._state, c_size_t()
        self._call("nvjpegEncodeImage", handle, state, self._settings, byref(self._image), _INPUT_RGBI, width, height)
        self.wait()
        self._call("nvjpegEncodeRetrieveBitstream", handle, state, None, byref(length))
        jpeg = bytearray(length.value)
        self._call(
            "nvjpegEncodeRetrieveBitstream", handle, state, byref(ctypes.c_char.from_buffer(jpeg)), byref(length)
        )
        self.wait()
        return jpeg

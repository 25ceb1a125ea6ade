"""JPEG on a CUDA device, by nvJPEG. One thread makes an encoder, encodes with it and closes it."""

import ctypes
from contextlib import ExitStack, closing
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


class _Picture:
    """Packed RGB on the device, and the stream that fills and encodes it. The program's streams never wait for that."""

    def __init__(self) -> None:
        self.stream = int(_cuda(cu.cuStreamCreate, _NON_BLOCKING))
        self.rgb: Any = None
        self.address = 0

    def wait(self) -> None:
        _cuda(cu.cuStreamSynchronize, self.stream)

    def close(self) -> None:
        cu.cuStreamDestroy(self.stream)
        self.rgb = None


class NvJpeg:
    name, is_on_device = "nvJPEG", True

    def __init__(self, bridge: Bridge, quality: int) -> None:
        self._library = library = _load()
        self._handle, self._state, self._settings = handle, state, settings = c_void_p(), c_void_p(), c_void_p()
        # Our allocations and waits would otherwise spoil a graph that the program's thread is capturing.
        _cuda(cu.cuThreadExchangeStreamCaptureMode, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        _cuda(cu.cuCtxSetCurrent, _cuda(cu.cuStreamGetCtx, int(bridge.stream)))
        with ExitStack() as undo:
            self._encoded, self._captured = (undo.enter_context(closing(_Picture())) for _ in range(2))
            self._call("nvjpegCreateSimple", byref(handle), streamed=False)
            undo.callback(library.nvjpegDestroy, handle)
            self._call("nvjpegEncoderStateCreate", handle, byref(state))
            undo.callback(library.nvjpegEncoderStateDestroy, state)
            self._call("nvjpegEncoderParamsCreate", handle, byref(settings))
            undo.callback(library.nvjpegEncoderParamsDestroy, settings)
            self._call("nvjpegEncoderParamsSetQuality", settings, quality)
            self._call("nvjpegEncoderParamsSetSamplingFactors", settings, _CSS_420)
            self._try_out()
            self.close = undo.pop_all().close

    def _try_out(self) -> None:
        """A library that is too new for the driver, or too old for the GPU, fails only when it is put to work."""
        memory = _cuda(cu.cuMemAlloc, 3 * _TRIAL_SIDE**2)
        try:
            self._encode(int(memory), _TRIAL_SIDE, _TRIAL_SIDE)
        finally:
            cu.cuMemFree(memory)

    def _call(self, name: str, *arguments: Any, streamed: bool = True) -> None:
        if status := getattr(self._library, name)(*arguments, *[c_void_p(self._encoded.stream)] * streamed):
            raise DriverError(f"{name} failed with status {status}.")

    def capture(self, pixels: Shared) -> None:
        picture = self._captured
        if picture.rgb is not None and picture.rgb.shape[:2] == pixels.shape[:2]:
            pixels.read(picture.rgb, channels="RGB", stream=picture.stream)
        else:
            rgb = pixels.read(channels="RGB", stream=picture.stream)
            picture.rgb, picture.address = rgb, rgb.__cuda_array_interface__["data"][0]

    def wait(self) -> None:
        self._encoded, self._captured = self._captured, self._encoded
        self._encoded.wait()

    def encode(self) -> bytearray:
        return self._encode(self._encoded.address, *self._encoded.rgb.shape[:2])

    def _encode(self, address: int, height: int, width: int) -> bytearray:
        handle, state, image, length = self._handle, self._state, _Image((address,), (3 * width,)), c_size_t()
        self._call("nvjpegEncodeImage", handle, state, self._settings, byref(image), _INPUT_RGBI, width, height)
        self._encoded.wait()
        self._call("nvjpegEncodeRetrieveBitstream", handle, state, None, byref(length))
        jpeg = bytearray(length.value)
        self._call(
            "nvjpegEncodeRetrieveBitstream", handle, state, byref(ctypes.c_char.from_buffer(jpeg)), byref(length)
        )
        self._encoded.wait()
        return jpeg

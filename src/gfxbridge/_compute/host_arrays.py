"""Bringing any library's array into host memory."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gfxbridge._compute import dlpack
from gfxbridge._core.conversion import Geometry
from gfxbridge._core.elements import BFLOAT16, Element, element_of, is_native
from gfxbridge._core.errors import ArgumentError, InteropError, OwnershipError

IN_A_CAPTURE = (
    "A CUDA graph is being captured, and a graph cannot hold a hand-off to or from graphics. "
    "Capture the compute work alone, and call write(), read() or acquire() around each replay."
)

# Pillow's modes whose numbers are grey, RGB or RGBA as they stand. Converting the deep ones would clip them at 255.
_PLAIN_MODES = ("L", "RGB", "RGBA", "F", "I", "I;16", "I;16B", "I;16L", "I;16N")


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` that never imports: a caller who holds such an object has imported its module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def geometry_of(array: NDArray[Any], element: Element) -> Geometry:
    return Geometry(element, array.shape, array.strides)


def plain_tensor(tensor: Any, *, writable: bool) -> Any:
    """A torch tensor whose memory holds its values: not sparse, and not lazily negated or conjugated."""
    if tensor.layout is sys.modules["torch"].strided and not (tensor.is_neg() or tensor.is_conj()):
        return tensor
    if writable:
        raise ArgumentError("out= is a sparse, lazily negated or lazily conjugated tensor. Pass a plain one.")
    return tensor.to_dense().resolve_conj().resolve_neg()


def address_of(tensor: Any) -> int:
    """Of a tensor's first element. Some kinds have a shape and a device, but keep their values elsewhere or nowhere."""
    try:
        address: int = tensor.data_ptr()
        if (address or not tensor.numel()) and not (tensor.is_nested or tensor.is_quantized):
            return address
    except RuntimeError:
        pass
    raise ArgumentError(
        f"This {type(tensor).__name__} has no plain memory of its own, as with masked, nested, distributed and "
        "quantised tensors, and those inside vmap. Pass a plain tensor."
    )


def _is_on_host(array: Any) -> bool:
    if is_instance(array, "torch", "Tensor"):
        return bool(array.is_cpu)
    try:
        return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in dlpack.HOST
    except (BufferError, ValueError):  # It is spread over several devices, or on one that DLPack does not know.
        return False


def _viewed(array: Any, *, writable: bool) -> tuple[NDArray[Any], Element | None]:
    try:
        plain = plain_tensor(array, writable=writable) if is_instance(array, "torch", "Tensor") else array
        host, element = _as_numpy(plain)
        # What is written to a copy would be lost. Older arrays cannot be told not to copy, but two copies lie apart.
        if writable and host is not plain and host.size and not np.may_share_memory(host, _as_numpy(plain)[0]):
            raise ValueError("it gives NumPy only copies of its memory")
        return host, element
    except InteropError:
        raise
    except (TypeError, ValueError, RuntimeError, BufferError) as cause:
        cure = 'pass one array, or name the format of a video frame\'s planes, as in channels="NV12".'
        why = cure if isinstance(array, list | tuple) else cause
        raise ArgumentError(f"Cannot use this {type(array).__name__} as an array: {why}") from cause


def readable(array: Any) -> tuple[NDArray[Any], Element]:
    """`array` in host memory, copied only if it lies elsewhere. bfloat16 comes as its bits."""
    host, element = _viewed(array, writable=False)
    if host.dtype.hasobject or host.dtype.kind in "US":
        raise ArgumentError(
            f"An object of type {type(array).__name__} is not an array of numbers. Pass an array or tensor."
        )
    if not is_native(host.dtype):
        # What a broadcast array repeats is swapped once.
        distinct = host[(*(slice(None if stride else 1) for stride in host.strides), ...)]
        host = np.broadcast_to(distinct.astype(host.dtype.newbyteorder("=")), host.shape)
    return host, element or element_of(host.dtype)


def writable(array: Any) -> tuple[NDArray[Any], Element]:
    """A NumPy view of the caller's own host memory."""
    if not (isinstance(array, np.ndarray) or _is_on_host(array)):
        raise ArgumentError(
            f"out= is of type {type(array).__name__}, and is neither in a buffer on the bridge's device "
            "nor in host memory. Pass one that is, or drop out=."
        )
    host, element = _viewed(array, writable=True)
    if not host.flags.writeable or not is_native(host.dtype):
        raise ArgumentError("out= is read-only or byte-swapped. Pass a plain writable array, or drop out=.")
    return host, element or element_of(host.dtype)


def reachable(out: Any) -> Any:
    """What a read fills for `out`: itself, or a stand-in that torch then copies.

    That is for a tensor on ROCm, XPU, MPS or the like, and for one whose history autograd must cut.
    """
    if not is_instance(out, "torch", "Tensor"):
        return out
    torch = sys.modules["torch"]
    is_here = (out.is_cuda and not torch.version.hip) or out.is_cpu or out.is_meta
    if is_here and not (out.requires_grad and _is_recorded(out)):
        return out
    _require_no_capture(plain_tensor(out, writable=True))
    # A broadcast tensor stays one, and is refused as any other is.
    extents = [min(extent, 1) if step == 0 else extent for extent, step in zip(out.shape, out.stride(), strict=True)]
    return torch.empty(extents, dtype=out.dtype, device=out.device if is_here else "cpu").expand(out.shape)


def _is_recorded(tensor: Any) -> bool:
    """Whether a write to it is a step of a computation. One to a parameter, or to a slice of one, is not."""
    base = tensor if tensor._base is None else tensor._base
    return base.grad_fn is not None and sys.modules["torch"].is_grad_enabled()


def delivered(filled: Any, out: Any) -> Any:
    """`out`, once a read has filled `reachable(out)`."""
    if out is not filled:
        # Only in inference mode can parameters and inference tensors both be written.
        with sys.modules["torch"].inference_mode(not _is_recorded(out)):
            out.copy_(filled)
    elif is_instance(out, "torch", "Tensor"):
        # A backward pass that saved the old values then raises, as after any other write.
        sys.modules["torch"].autograd.graph.increment_version(out)
    return out


def _require_no_capture(tensor: Any) -> None:
    """A copy between the host and the device would invalidate the capture."""
    if tensor.is_cuda and sys.modules["torch"].cuda.is_current_stream_capturing():
        raise OwnershipError(IN_A_CAPTURE)


def _as_numpy(array: Any) -> tuple[NDArray[Any], Element | None]:
    if is_instance(array, "torch", "Tensor"):
        torch = sys.modules["torch"]
        _require_no_capture(array)
        if array.is_cpu:
            address_of(array)
        if array.dtype == torch.bfloat16:
            return array.detach().cpu().view(torch.uint16).numpy(force=True), BFLOAT16
        return array.numpy(force=True), None
    if is_instance(array, "pyopencl.array", "Array"):
        return _from_opencl(array), None
    if is_instance(array, "cupy", "ndarray"):
        return array.get(), None
    if is_instance(array, "warp", "array"):
        return _from_warp(array)
    if is_instance(array, "PIL.Image", "Image") and array.mode not in _PLAIN_MODES:
        array = _plain_picture(array)
    if hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
        return dlpack.to_numpy(array, is_on_host=_is_on_host(array))
    return np.asarray(array), None


def _plain_picture(picture: Any) -> Any:
    """A palette's indices or CMYK would otherwise pass for grey or RGBA."""
    if picture.mode == "La":  # Pillow converts premultiplied grey to nothing else.
        picture = picture.convert("LA")
    return picture.convert("RGBA" if picture.has_transparency_data else "L" if picture.mode == "1" else "RGB")


def _from_warp(array: Any) -> tuple[NDArray[Any], Element | None]:
    """Warp's DLPack is too old to say that memory is writable, and NumPy is given bfloat16 as integers."""
    host = array.numpy()
    scalar = getattr(array.dtype, "_wp_scalar_type_", array.dtype)  # of a vector or a matrix
    return (host.view(np.uint16), BFLOAT16) if getattr(scalar, "__name__", "") == BFLOAT16.name else (host, None)


def _from_opencl(array: Any) -> NDArray[Any]:
    if array.flags.forc:
        return np.asarray(array.get())
    # PyOpenCL downloads contiguous arrays only.
    block = np.empty(array.base_data.size, np.uint8)
    sys.modules["pyopencl"].enqueue_copy(array.queue, block, array.base_data, wait_for=array.events)
    return np.ndarray(array.shape, array.dtype, block, array.offset, array.strides)

"""A compute API on one route, with one way to reach its arrays whatever their kind."""

import re
from contextlib import nullcontext

import numpy as np

import gfxbridge as gb

ON_MESA = ("opencl-mapped", "opencl-staged", "cpu-mapped", "cpu-staged")
ON_GPU = ("opencl-external", "opencl-staged", "cuda-native", "cuda-external", "cuda-staged", "cpu-mapped", "cpu-staged")
ONLY_ON_GPU = ("opencl-external", "cuda-native", "cuda-external", "cuda-staged")
WITH_WGPU = ("cuda-external", "opencl-external", "cuda-staged", "opencl-staged", "cpu-mapped")
# No CPU driver has these routes, so without a GPU they run on `support.standins`.
STOOD_IN = ("opencl-native", "opencl-external")
# Without a GPU these run on `support.cuda_standin`, and only when `--sides` names them.
ON_CUDA = ("cuda-native", "cuda-external", "cuda-staged")

_MESA_DEPTH = re.compile("cannot move DEPTH(_COMPONENT)?(16|24)")


def copy_image(queue, image, array, *, inward):
    """Between a whole OpenCL image and an array with a channel axis. `enqueue_copy` refuses 1D images."""
    from pyopencl import _cl

    copy = _cl._enqueue_write_image if inward else _cl._enqueue_read_image
    copy(queue, image, (0, 0, 0), (*array.shape[-2::-1], 1, 1)[:3], array)


class Side:
    def __init__(self, bridge, route):
        self.bridge, self.route = bridge, route
        self.name = f"{bridge.compute}-{route}"
        self._shared = []

    def share(self, resource, *, may_decline=False, **options):
        """Share by this side's route. `resource` is one of the oracle's objects, a handle or a list.

        Where the route `may_decline`, it must say why and leave another route to serve.
        """
        handles = [r.handle for r in resource] if isinstance(resource, list) else getattr(resource, "handle", resource)
        try:
            return self._keep(self.bridge.share(handles, route=self.route, **options))
        except gb.RouteError as refusal:
            if not (may_decline or _MESA_DEPTH.search(str(refusal))):
                raise
            assert f"Not {self.route}: " in str(refusal)
        self._shared.append(self.bridge.share(handles, **options))
        return self._shared[-1]

    def buffer(self, shape, dtype):
        return self._keep(self.bridge.buffer(shape, dtype, route=self.route))

    def _keep(self, shared):
        self._shared.append(shared)
        assert self.route in (None, shared.route.name)
        return shared

    def close_shared(self):
        while self._shared:
            self._shared.pop().close()

    @staticmethod
    def get(array):
        """A view's or a result's contents, as a new NumPy array."""
        return np.array(array)

    def put(self, view, data):
        """Overwrite the first `len(data)` rows of a view."""
        view[: len(data)] = data

    def device_array(self, data):
        return data.copy()


class OpenCLSide(Side):
    @staticmethod
    def get(array):
        return array.get()

    def put(self, view, data):
        view[: len(data)].set(data)

    def device_array(self, data):
        from pyopencl.array import to_device

        return to_device(self.bridge.queue, data)

    def apart(self):
        """A block whose work on another bridge is not ordered with this one's."""
        return nullcontext()

    def watch(self):
        """A function that tells whether the work enqueued so far is done."""
        from pyopencl import enqueue_marker

        event = enqueue_marker(self.bridge.queue)
        return lambda: event.command_execution_status == 0


class CUDASide(Side):
    @staticmethod
    def get(array):
        import cupy

        return cupy.from_dlpack(array).get()

    def put(self, view, data):
        import cupy

        cupy.from_dlpack(view)[: len(data)].set(data)

    def device_array(self, data):
        import cupy

        return cupy.asarray(data)

    def watch(self):
        import cupy

        event = cupy.cuda.get_current_stream().record()
        return lambda: event.done

    def apart(self):
        import cupy

        self._stream = cupy.cuda.Stream(non_blocking=True)
        return self._stream


class RawCUDASide(Side):
    """CUDA with no CuPy, as on the stand-in."""

    @staticmethod
    def get(array):
        from support import raw_cuda

        return raw_cuda.get(array)

    def put(self, view, data):
        from support import raw_cuda

        raw_cuda.put(view, data)

    def device_array(self, data):
        from support import raw_cuda

        return raw_cuda.Array(data)


SIDES = {"cpu": Side, "opencl": OpenCLSide, "cuda": CUDASide}

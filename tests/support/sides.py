"""A compute API on one route, with one way to reach its arrays whatever their kind."""

import numpy as np
import pytest

import gfxbridge as gb

ON_MESA = ("opencl-mapped", "opencl-staged", "cpu-mapped", "cpu-staged")
ON_GPU = ("opencl-external", "opencl-staged", "cuda-native", "cuda-external", "cuda-staged", "cpu-mapped", "cpu-staged")


class Side:
    def __init__(self, bridge, route):
        self.bridge, self.route = bridge, route
        self.name = f"{bridge.compute}-{route}"
        self._shared = []

    def share(self, resource, **options):
        """Share by this side's route. `resource` is one of the oracle's objects, a handle or a list."""
        handles = [r.handle for r in resource] if isinstance(resource, list) else getattr(resource, "handle", resource)
        return self._keep(self.bridge.share(handles, route=self.route, **options))

    def share_or_decline(self, resource, *, may_decline, **options):
        """As `share`. Where the native route may decline, it must say so and leave another route to serve."""
        if not (may_decline and self.route == "native"):
            return self.share(resource, **options)
        try:
            return self.share(resource, **options)
        except gb.RouteError as refusal:
            assert "Not native: " in str(refusal)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(self, "route", None)
            return self.share(resource, **options)

    def buffer(self, shape, dtype):
        return self._keep(self.bridge.buffer(shape, dtype, route=self.route))

    def _keep(self, shared):
        self._shared.append(shared)
        assert self.route in (None, shared.route.name)
        return shared

    def close_shared(self):
        while self._shared:
            self._shared.pop().close()

    def get(self, array):
        """A view's or a result's contents, as a new NumPy array."""
        return np.array(array)

    def put(self, view, data):
        """Overwrite the first `len(data)` rows of a view."""
        view[: len(data)] = data

    def device_array(self, data):
        return data.copy()


class OpenCLSide(Side):
    def get(self, array):
        return array.get()

    def put(self, view, data):
        view[: len(data)].set(data)

    def device_array(self, data):
        from pyopencl.array import to_device

        return to_device(self.bridge.queue, data)


class CUDASide(Side):
    def get(self, array):
        import cupy

        return cupy.from_dlpack(array).get()

    def put(self, view, data):
        import cupy

        cupy.from_dlpack(view)[: len(data)].set(data)

    def device_array(self, data):
        import cupy

        return cupy.asarray(data)


SIDES = {"cpu": Side, "opencl": OpenCLSide, "cuda": CUDASide}

"""OpenCL beside a graphics API for which it has no sharing extension."""

from contextlib import closing

import pytest

from gfxbridge import RouteError
from gfxbridge._compute.opencl.api import loader
from gfxbridge._compute.opencl.context import Context
from gfxbridge._compute.opencl.devices import list_devices
from gfxbridge._compute.opencl.native import can_share
from gfxbridge._core.records import NativeContext


def test_an_unknown_graphics_api_gets_a_plain_context_and_a_true_reason():
    device, graphics = list_devices(loader())[0], NativeContext("metal")
    assert not can_share(device, graphics)
    with closing(Context.create(device, graphics, 10)) as context:
        with closing(context.allocate(64)) as memory:
            assert memory.handle
        with pytest.raises(RouteError, match=r"^OpenCL has no extension for sharing with metal"):
            context.native_sharing(graphics)

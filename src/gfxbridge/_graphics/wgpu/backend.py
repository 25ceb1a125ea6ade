"""wgpu's row in the table of back ends."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import Any

from numpy.typing import NDArray

from gfxbridge._core.backend import Found, Listing, Progress, Unavailable
from gfxbridge._core.errors import InteropError, UnavailableError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._graphics.backend import GraphicsBackend
from gfxbridge._graphics.trial_resources import COLOURS, FLOATS, HEIGHT, WIDTH, Made, TrialResource
from gfxbridge._graphics.wgpu.handles import is_wgpu

_COPIED = "COPY_SRC|COPY_DST"


class WgpuBackend(GraphicsBackend):
    name = title = "wgpu"
    takes = ("a wgpu.GPUDevice",)
    is_portable = True

    def recognise(self, given: object) -> bool:
        return is_wgpu(given, "GPUDevice")

    def open(self, given: Any, timeout: float) -> Graphics:
        from gfxbridge._graphics.wgpu.device import WgpuDevice

        return WgpuDevice(given, timeout)

    def hint(self) -> str | None:
        if "wgpu" not in sys.modules:
            return None
        return "For wgpu, pass the device: gb.connect(device). With pygfx or fastplotlib, that is renderer.device."

    def is_installed(self) -> bool:
        found = find_spec("wgpu")
        return bool(found and found.origin)  # A mere folder of that name has none.

    def devices(self) -> Listing:
        yield Progress("listing wgpu's adapters")
        for index, adapter in enumerate(_adapters()):
            name, info = f"wgpu adapter {index}", adapter.info
            yield Progress(f"making a wgpu device on {adapter.summary}")
            try:
                with closing(self.open(_device_on(adapter), DEFAULT_TIMEOUT)) as graphics:
                    yield Found(name, index, graphics.adapter, f"wgpu on {info['backend_type']}", info["description"])
            except InteropError as failure:
                yield Unavailable(name, str(failure))

    @contextmanager
    def select(self, key: int) -> Iterator[Any]:
        yield _device_on(_adapters()[key])

    def trial_resources(self, bridge: Any, selected: Any) -> list[TrialResource]:
        def deliver(address: int, data: memoryview) -> None:
            ctypes.memmove(address, data.tobytes(), data.nbytes)

        def buffer() -> Made:
            made = selected.create_buffer_with_data(data=FLOATS, usage=f"{_COPIED}|VERTEX")
            shared = bridge.share(made, dtype=FLOATS.dtype, shape=FLOATS.shape)
            return shared, lambda address: deliver(address, selected.queue.read_buffer(made))

        def texture(data: NDArray[Any], name: str) -> Made:
            size, layout = (WIDTH, HEIGHT, 1), {"bytes_per_row": data[0].nbytes}
            made = selected.create_texture(size=size, format=name, usage=f"{_COPIED}|TEXTURE_BINDING")
            selected.queue.write_texture({"texture": made}, data, layout, size)
            return bridge.share(made), lambda at: deliver(
                at, selected.queue.read_texture({"texture": made}, layout, size)
            )

        return [
            TrialResource("buffer", FLOATS, buffer),
            TrialResource("RGBA8 texture", COLOURS, lambda: texture(COLOURS, "rgba8unorm")),
            TrialResource("RGBA32F texture", FLOATS, lambda: texture(FLOATS, "rgba32float")),
        ]


def _adapters() -> list[Any]:
    from gfxbridge._graphics.wgpu import layer

    layer.enable({})
    return list(sys.modules["wgpu"].gpu.enumerate_adapters_sync())


def _device_on(adapter: Any) -> Any:
    try:
        return adapter.request_device_sync()
    except RuntimeError as cause:
        raise UnavailableError(f"wgpu makes no device on {adapter.summary}: {cause}") from cause


BACKEND = WgpuBackend()

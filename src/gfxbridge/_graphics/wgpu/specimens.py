"""One wgpu resource of each kind, for doctor's round trips."""

import ctypes
from typing import Any

from numpy.typing import NDArray

from gfxbridge._graphics.backend import Made, Specimen
from gfxbridge._graphics.patterns import COLOURS, FLOATS, HEIGHT, WIDTH

_COPIED = "COPY_SRC|COPY_DST"


def specimens(bridge: Any, device: Any) -> list[Specimen]:
    def deliver(address: int, data: memoryview) -> None:
        ctypes.memmove(address, data.tobytes(), data.nbytes)

    def buffer() -> Made:
        made = device.create_buffer_with_data(data=FLOATS, usage=f"{_COPIED}|VERTEX")
        shared = bridge.share(made, dtype=FLOATS.dtype, shape=FLOATS.shape)
        return shared, lambda address: deliver(address, device.queue.read_buffer(made))

    def texture(data: NDArray[Any], name: str) -> Made:
        size, layout = (WIDTH, HEIGHT, 1), {"bytes_per_row": data[0].nbytes}
        made = device.create_texture(size=size, format=name, usage=f"{_COPIED}|TEXTURE_BINDING")
        device.queue.write_texture({"texture": made}, data, layout, size)
        return bridge.share(made), lambda at: deliver(at, device.queue.read_texture({"texture": made}, layout, size))

    return [
        Specimen("buffer", FLOATS, buffer),
        Specimen("RGBA8 texture", COLOURS, lambda: texture(COLOURS, "rgba8unorm")),
        Specimen("RGBA32F texture", FLOATS, lambda: texture(FLOATS, "rgba32float")),
    ]

"""DXGI adapters, and the compute devices that match each."""

import sys
from collections.abc import Mapping
from typing import TypedDict

from gfxbridge._core.identity import Adapter, same_device
from gfxbridge._graphics.d3d import dxgi


class Row(TypedDict):
    index: int
    name: str
    gpu: bool
    luid: str
    compute: list[str]


def adapter_rows(compute: Mapping[str, Adapter]) -> list[Row]:
    """One JSON-able row for each adapter, naming the keys of `compute` that are on it. Empty off Windows."""
    return [
        Row(
            index=index,
            name=adapter.name,
            gpu=adapter.is_gpu,
            luid=f"{int.from_bytes(adapter.luid or b'', 'little'):016x}",
            compute=[name for name, device in compute.items() if same_device(adapter, device)],
        )
        for index, adapter in enumerate(dxgi.list_adapters() if sys.platform == "win32" else ())
    ]

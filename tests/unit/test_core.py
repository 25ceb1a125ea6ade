"""The parts that call no driver."""

import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.formats import FORMATS

from gfxbridge._core import formats
from gfxbridge._core.errors import DriverError
from gfxbridge._core.identity import Adapter, same_device
from gfxbridge._core.records import Description, Exported, Kind


@pytest.mark.parametrize(
    "expected", [f for f in FORMATS.values() if f.kind not in ("unsized", "legacy")], ids=lambda f: f.name
)
def test_the_format_table_agrees_with_gl(expected):
    row = formats.BY_GL[expected.internal]
    assert (row.dtype, row.channels, row.depth_bits) == (expected.dtype, expected.channels, expected.depth_bits)


@settings(derandomize=True, database=None, deadline=None)
@given(st.tuples(*[st.integers(1, 9)] * 3), st.integers(1, 2000))
def test_bands_tile_an_image_in_order(extents, limit):
    image = Description("", Kind.IMAGE_3D, *extents, formats.BY_NAME["RGB8"])
    row, end = 3 * image.width, 0
    for band in image.bands(limit):
        assert band.offset == end == (band.z * image.height + band.y) * row
        assert band.nbytes == band.depth * band.height * row <= max(limit, row)
        end += band.nbytes
    assert end == row * image.height * image.depth


@pytest.mark.parametrize(
    ("graphics", "compute", "same"),
    [
        ({"uuid": b"a"}, {"uuid": b"a"}, True),
        ({"uuid": b"a"}, {"uuid": b"b"}, False),
        ({"uuid": b"a", "pci": "0000:01:00.0"}, {"uuid": b"b", "pci": "0000:01:00.0"}, True),
        ({"pci": "0000:01:00.0"}, {"pci": "0000:02:00.0"}, False),
        ({"luid": b"a", "node_mask": 1}, {"luid": b"a", "node_mask": 2}, False),
        ({}, {}, False),
    ],
)
def test_devices_match_by_identity_and_never_by_name(graphics, compute, same):
    assert same_device(Adapter("GPU", **graphics), Adapter("GPU", **compute)) == same


@pytest.mark.parametrize(("failure", "is_closed"), [(DriverError("refused"), True), (KeyboardInterrupt(), False)])
def test_a_descriptor_is_closed_only_if_its_import_failed(failure, is_closed):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with pytest.raises(type(failure)), Exported(writer).importing():
        raise failure
    if not is_closed:
        os.close(writer)
    assert os.read(reader, 1) == b""
    os.close(reader)


def test_importing_loads_no_driver():
    script = "import gfxbridge; print(open('/proc/self/maps').read())"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not [name for name in ("libGL", "libEGL", "libOpenCL", "libvulkan", "libcuda", "torch") if name in loaded]

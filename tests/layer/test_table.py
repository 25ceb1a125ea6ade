"""The layer as a loader sees it."""

import ctypes
import re
import shutil
from pathlib import Path

import pytest

from gfxbridge._layer import environment
from gfxbridge._layer.slots import SLOTS
from layer.conftest import compile_c


@pytest.fixture
def library(tmp_path):
    """A copy that no loader has initialised."""
    return ctypes.CDLL(shutil.copy(environment.LIBRARY, tmp_path / "layer.so"))


def initialise(function, length, *more):
    filler = ctypes.cast(ctypes.CDLL(None).abort, ctypes.c_void_p).value
    count, table = ctypes.c_uint32(), ctypes.POINTER(ctypes.c_size_t)()
    assert not function(
        length, (ctypes.c_size_t * length)(*[filler] * length), ctypes.byref(count), ctypes.byref(table), *more
    )
    return table[: count.value]


def test_it_exports_what_old_and_new_loaders_look_for(library):
    version, size = ctypes.c_uint32(), ctypes.c_size_t()
    assert not library.clGetLayerInfo(0x4240, ctypes.c_size_t(4), ctypes.byref(version), ctypes.byref(size))
    assert (version.value, size.value) == (100, 4)
    assert library.clGetLayerInfo(0x4240, ctypes.c_size_t(2), ctypes.byref(version), None) == -30
    assert initialise(library.clInitLayerWithProperties, 149, None) == initialise(library.clInitLayer, 149)
    assert library.clDeinitLayer() == 0


@pytest.mark.parametrize("length", [123, 149, 150, 200])
def test_it_takes_a_table_of_any_length(library, length):
    assert len(initialise(library.clInitLayer, length)) == min(length, 149)


def test_every_call_with_a_wait_list_is_caught_but_no_wait(library):
    table = initialise(library.clInitLayer, 149)
    caught = {name for name, slot in SLOTS.items() if table[slot]}
    core = {name for name in SLOTS if name.startswith("clEnqueue") and not name.endswith("KHR")}
    assert core - caught == {"clEnqueueMarker", "clEnqueueBarrier"}
    assert caught.isdisjoint({"clSetKernelArg", "clFlush", "clFinish", "clWaitForEvents"})


def test_the_slots_are_those_of_khronos_header(tmp_path):
    entries = re.findall(r"X\((\d+), (cl\w+),", Path(environment.LIBRARY).with_name("layer.c").read_text())
    assert len(entries) > 20 and all(SLOTS[name] == int(slot) for slot, name in entries)
    checks = (f'_Static_assert(offsetof(cl_icd_dispatch, {name}) == {slot} * 8, "");' for name, slot in SLOTS.items())
    source = tmp_path / "slots.c"
    source.write_text("\n".join(["#include <stddef.h>", "#include <CL/cl_icd.h>", *checks]))
    compile_c(source, tmp_path / "slots.o", "-c", "-DCL_TARGET_OPENCL_VERSION=300")

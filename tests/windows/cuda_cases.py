"""CUDA with Direct3D 11, through NVIDIA's real bindings and a stand-in driver.

A process has one nvcuda.dll for life, so test_cuda.py runs these in a process of their own.
"""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_int, c_size_t, c_uint, c_void_p

import numpy as np
import pytest
from support.sides import Side

import gfxbridge as gb
from windows import direct3d as d3d
from windows.cases import assert_parts_and_frames_follow_the_whole, assert_round_trip, on
from windows.standins.build import built

pytestmark = on("d3d11")


class _ArrayDescriptor(ctypes.Structure):
    _fields_ = (("extents", c_size_t * 3), ("format", c_uint), ("channels", c_uint), ("flags", c_uint))


_DESCRIBE = CFUNCTYPE(c_size_t, c_void_p, POINTER(_ArrayDescriptor))
_COPY = CFUNCTYPE(None, c_void_p, c_void_p, c_int)
_ARRAY_FORMATS = {"uint8": 0x01, "float16": 0x10, "float32": 0x20}


class _State(ctypes.Structure):
    _fields_ = (
        *[("describe", _DESCRIBE), ("copy", _COPY), ("luid", ctypes.c_ubyte * 8 * 2), ("node_mask", c_uint * 2)],
        *[(name, c_int) for name in ("live", "mapped", "surfaces")],
    )


def at(address, shape, dtype):
    nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_ubyte * nbytes).from_address(address), dtype).reshape(shape)


class StandInSide(Side):
    @staticmethod
    def _host(view):
        interface = view.__cuda_array_interface__
        return at(interface["data"][0], interface["shape"], interface["typestr"])

    def get(self, array):
        return self._host(array).copy()

    def put(self, view, data):
        self._host(view)[...] = data


def copying_launcher(device, plan, surface):
    """Stands for the kernel that moves texels between a surface and packed bytes, unchanged."""

    def launch(stream, array, surface):
        ctypes.memmove(*((surface.handle, array) if plan.recipe.writes else (array, surface.handle)), plan.stored_bytes)

    return launch


@pytest.fixture
def driver(device, monkeypatch):
    """Two devices, of which the second is the Direct3D adapter."""

    def describe(pointer, out):
        data = device.found(pointer).data
        if data.ndim > 1:
            out[0] = _ArrayDescriptor(data.shape[-2::-1], _ARRAY_FORMATS[data.dtype.name], data.shape[-1])
        return data.nbytes

    def copy(pointer, address, inward):
        resource = device.found(pointer)
        memory = at(address, resource.data.shape, resource.data.dtype)
        if inward:
            memory[...] = resource.read()
        else:
            resource.fill(memory)

    state = _State.in_dll(ctypes.CDLL(str(built("nvcuda"))), "driver")
    state.describe, state.copy = _DESCRIBE(describe), _COPY(copy)
    state.luid[0][:], state.luid[1][:], state.node_mask[:] = bytes(8), device.luid(), (0, 1)
    monkeypatch.setattr("gfxbridge._compute.cuda.kernels.launcher", copying_launcher)
    yield state
    assert (state.live, state.mapped, state.surfaces) == (0, 0, 0)


def test_the_device_is_found_by_luid(device, driver):
    for compute in None, "cuda":
        with gb.connect(device.handle, compute) as bridge:
            assert "cuda on Second stand-in" in repr(bridge)


def test_registered_resources(device, driver):
    with gb.connect(device.handle, "cuda") as bridge:
        side = StandInSide(bridge, "native")
        assert assert_round_trip(side, device.buffer()).route.copies == "none"
        for size, number in ((9, 33), d3d.BGRA8), ((5, 7), 10), ((3, 5, 7), 41):
            assert assert_round_trip(side, device.texture(size, d3d.TEXELS[number])).route.copies == "device"


def test_parts_and_frames_of_a_registered_texture_go_through_the_host(device, driver):
    with gb.connect(device.handle, "cuda") as bridge:
        assert_parts_and_frames_follow_the_whole(StandInSide(bridge, "native"), device.texture())


def test_what_cuda_cannot_register_is_staged(device, driver):
    with gb.connect(device.handle, "cuda") as bridge:
        side, registered = StandInSide(bridge, None), device.texture()
        side.share(registered)
        for texture, index, why in (
            (device.texture(mips=2), 0, "only whole"),
            (device.texture(slices=2), 1, "only whole"),
            (registered, 0, "each resource only once"),
        ):
            route = assert_round_trip(side, texture, index).route
            assert route.name == "staged"
            assert why in route.reason


@pytest.mark.parametrize(("compute", "chain_bit"), [("cuda:0", 1), ("cuda:1", 2)])
def test_another_gpu_is_staged(device, driver, compute, chain_bit):
    driver.node_mask[1] = chain_bit
    with gb.connect(device.handle, compute) as bridge:
        route = assert_round_trip(StandInSide(bridge, None), device.texture()).route
        assert route.name == "staged"
        assert "put both on one GPU" in route.reason


def test_a_driver_that_fails_the_trial(device, driver):
    driver.copy = _COPY(lambda pointer, address, inward: None)
    with gb.connect(device.handle, "cuda") as bridge:
        for resource in device.buffer(), device.texture():
            assert "trial round trip" in assert_round_trip(StandInSide(bridge, None), resource).route.reason


def test_older_versions_are_staged(device, driver):
    older = d3d.Direct3D10()
    with gb.connect(older.handle, "cuda") as bridge:
        assert "not offered for d3d10" in assert_round_trip(StandInSide(bridge, None), older.texture()).route.reason
    older.close()

"""Matching needs several GPUs, so a stand-in plays libEGL and CUDA's device list."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_void_p
from types import SimpleNamespace

import pyopencl as cl
import pytest
import torch

import gfxbridge as gb
from gfxbridge._compute.cuda import devices as cuda_devices
from gfxbridge._core.identity import Adapter
from gfxbridge._graphics.gl.window_system import egl
from gfxbridge._graphics.gl.window_system.egl import EGL

A, B, C = (bytes([n]) * 16 for n in (1, 2, 3))
CLIENT = ctypes.create_string_buffer(b"EGL_EXT_device_enumeration EGL_EXT_device_query")
WITH_UUID, WITHOUT = map(ctypes.create_string_buffer, (b"EGL_EXT_device_persistent_id", b""))


@pytest.fixture
def machine(monkeypatch):
    """Takes (UUID, PCI address) for each EGL device, and for each CUDA device."""

    def install(graphics, compute):
        @CFUNCTYPE(c_int, c_int, POINTER(c_void_p), POINTER(c_int))
        def query_devices(capacity, handles, count):
            count[0] = len(graphics)
            for index in range(capacity):
                handles[index] = index + 1
            return 1

        @CFUNCTYPE(c_int, c_void_p, c_int, c_int, c_void_p, POINTER(c_int))
        def query_binary(device, name, capacity, value, size):
            size[0] = 16
            ctypes.memmove(value, graphics[device - 1][0], 16)
            return name == 0x335C and capacity == 16

        library = SimpleNamespace(
            eglQueryDevicesEXT=query_devices,
            eglQueryDeviceBinaryEXT=query_binary,
            eglQueryString=CFUNCTYPE(c_void_p, c_void_p, c_int)(lambda *_: ctypes.addressof(CLIENT)),
            eglQueryDeviceStringEXT=CFUNCTYPE(c_void_p, c_void_p, c_int)(
                lambda device, _: ctypes.addressof(WITH_UUID if graphics[device - 1][0] else WITHOUT)
            ),
            eglGetCurrentContext=CFUNCTYPE(c_void_p)(lambda: None),
            eglGetCurrentDisplay=CFUNCTYPE(c_void_p)(lambda: None),
            eglGetProcAddress=CFUNCTYPE(c_void_p, c_char_p)(lambda _: None),
        )
        gpus = [cuda_devices.Device(n, Adapter(f"GPU {n}", True, *ids)) for n, ids in enumerate(compute)]
        monkeypatch.setattr(egl, "load_egl", lambda: EGL(library))
        monkeypatch.setattr(EGL, "device_pci_address", lambda _, device: graphics[device - 1][1])
        monkeypatch.setattr(cuda_devices, "list_devices", lambda: gpus)

    return install


def test_uuids_decide(machine):
    machine([(C, None), (B, None), (A, None)], [(A, None), (B, None)])
    assert [gb.egl_device_index(each) for each in ("cuda", "cuda:0", "cuda:1", torch.device("cuda", 1))] == [2, 2, 1, 1]


def test_pci_addresses_serve_where_uuids_are_missing(machine):
    machine([(None, "0000:02:00.0"), (None, "0000:01:00.0")], [(A, "0000:01:00.0")])
    assert gb.egl_device_index("cuda") == 1


def test_the_vendor_s_driver_wins_over_another_on_the_same_card(machine):
    machine([(None, "0000:01:00.0"), (A, "0000:01:00.0")], [(A, "0000:01:00.0")])
    assert gb.egl_device_index("cuda") == 1


@pytest.mark.parametrize(("compute", "first"), [("cuda:1", 1), (torch.device("cuda", 1), 1), (None, 3), ("cpu", 0)])
def test_a_context_tries_the_compute_device_s_gpu_first(machine, monkeypatch, compute, first):
    machine([(C, None), (B, None), (None, "0000:01:00.0"), (A, "0000:01:00.0")], [(A, "0000:01:00.0"), (B, None)])

    def refuse(device):
        raise gb.UnavailableError("refused")

    monkeypatch.setattr(egl, "create_headless", refuse)
    for name in "DISPLAY", "CUDA_VISIBLE_DEVICES":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    with pytest.raises(gb.UnavailableError, match=rf"can be made\. EGL device {first}: refused"):
        gb.gl.Context(compute)


def test_a_gpu_that_egl_lacks(machine):
    machine([(None, None)], [(A, "0000:01:00.0")])
    with pytest.raises(gb.UnavailableError, match=r"No EGL device is GPU 0.*NVIDIA_DRIVER_CAPABILITIES"):
        gb.egl_device_index("cuda")
    with pytest.raises(gb.UnavailableError, match="cuda:3"):
        gb.egl_device_index("cuda:3")


def test_a_real_cpu_device_is_no_egl_device():
    device = next(each for p in cl.get_platforms() for each in p.get_devices() if each.type & cl.device_type.CPU)
    with pytest.raises(gb.UnavailableError, match="not a GPU"):
        gb.egl_device_index(device)


@pytest.mark.parametrize("compute", ["cpu", "opencl", 0, None, torch.device("cpu")])
def test_what_names_no_gpu(compute):
    with pytest.raises(gb.ArgumentError, match="cuda:1"):
        gb.egl_device_index(compute)


@pytest.mark.gpu
def test_a_context_on_that_device_is_on_that_gpu():
    with gb.gl.Context("cuda:0"), gb.connect(compute="cuda:0") as bridge:
        assert bridge.buffer(4, "u1").route.copies != "host"

"""A BGRA Direct3D 11 frame of odd width becomes the RGB, CHW, float array that a model takes. Needs Windows."""

import ctypes
from ctypes import byref, c_uint, c_void_p

import numpy as np

import gfxbridge as gb

WIDTH, HEIGHT = 641, 360


def captured_frame():
    """A device and an orange ID3D11Texture2D, as a capture library or a renderer would hand them over."""
    device, texture = c_void_p(), c_void_p()
    hardware, sdk_version, b8g8r8a8_unorm, shader_resource = 1, 7, 87, 8
    ctypes.oledll.d3d11.D3D11CreateDevice(None, hardware, None, 0, None, 0, sdk_version, byref(device), None, None)

    pixels = np.full((HEIGHT, WIDTH, 4), (51, 102, 255, 255), np.uint8)
    description = (c_uint * 11)(WIDTH, HEIGHT, 1, 1, b8g8r8a8_unorm, 1, 0, 0, shader_resource, 0, 0)
    contents = (ctypes.c_uint64 * 2)(pixels.ctypes.data, pixels.strides[0])
    create_texture = ctypes.WINFUNCTYPE(ctypes.HRESULT, c_void_p, c_void_p, c_void_p)(5, "CreateTexture2D")
    create_texture(device, description, contents, byref(texture))
    return device, texture


device, texture = captured_frame()

with gb.connect(gb.d3d11.Device(device), compute="cpu") as bridge:  # or "opencl", or "cuda"
    frame = bridge.share(gb.d3d11.Texture2D(texture), access="r")
    rgb = frame.read(layout="CHW", channels="RGB", dtype="f4")  # pass out=rgb for the next frames

    print(frame.route)
    print(rgb.shape, rgb.dtype)
    print("last pixel:", [round(float(value), 3) for value in rgb[:, -1, -1]])

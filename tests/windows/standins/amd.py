"""The test's half of amd_standin.c."""

import ctypes
from ctypes import c_char, c_int, c_uint, c_void_p


class _State(ctypes.Structure):
    _fields_ = (
        *[("log", c_char * 1024), ("failing", c_char * 32), ("luid", ctypes.c_ubyte * 8)],
        *[("mask", c_uint), ("major_version", c_uint), ("subject", c_void_p)],
        *[("attached_type", c_uint), ("attached_name", c_uint), ("references", c_int)],
    )

    def calls(self):
        return self.log.decode().split()


def state_of(library):
    return _State.in_dll(library, "driver")


def install_direct3d_driver(library, device, monkeypatch, mask):
    """Make `library` the loaded atidxx64.dll, and the driver of the oracle's `device`."""
    monkeypatch.setattr("gfxbridge._graphics.d3d.amd.already_loaded", {"atidxx64.dll": library}.__getitem__)
    driver = state_of(library)
    driver.subject, driver.mask, driver.major_version = device.pointer, mask, 1
    return driver

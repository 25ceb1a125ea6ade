"""gfxbridge's COM declarations against the system headers. Wine would forgive many a wrong one; Windows may not."""

import ctypes
import re
import uuid
from functools import cache

import pytest

import gfxbridge as gb
from gfxbridge._graphics import com
from gfxbridge._graphics.d3d import dxgi, interfaces, interfaces9
from gfxbridge._graphics.d3d.texels import format_names
from windows.standins.build import system_headers

INTERFACES = {
    each.name: each
    for each in [
        *(value for module in (com, dxgi, interfaces, interfaces9) for value in vars(module).values()),
        *(each for v in (interfaces.D3D10, interfaces.D3D11) for each in (v.device, v.query, *v.resources.values())),
    ]
    if isinstance(each, com.Interface)
}
headers = cache(system_headers)


def after(marker, end):
    start = headers().index(marker) + len(marker)
    return headers()[start : headers().index(end, start)]


def width(declaration):
    """In bytes. Every other type in these methods is an enumeration or a 32-bit number."""
    if re.search(r"\bUINT8\b", declaration):
        return 1
    return 8 if re.search(r"\*|\bH(WND|ANDLE)\b", declaration) else 0 if declaration.strip() == "void" else 4


def vtable(name):
    """Each method's name, then the widths of its result and of its arguments after `this`."""
    [body] = re.findall(r"^\s*\{(.*)", after(f"struct {name}Vtbl" + ("\n" if "Direct3D" in name else " "), "}"), re.S)
    return [
        (method, width(result), *map(width, arguments.split(",")[1:]))
        for result, method, arguments in re.findall(r"([\w\s*]+?)\(\s*\*(\w+)\)\s*\((.*?)\)\s*;", body, re.S)
    ]


@pytest.mark.parametrize("name", INTERFACES)
def test_slots_and_signatures(name):
    declared = vtable(name)
    for method, (slot, *types) in INTERFACES[name].methods.items():
        assert declared[slot] == (method, *(ctypes.sizeof(each) if each else 0 for each in types))


@pytest.mark.parametrize("name", INTERFACES)
def test_identifiers(name):
    first, second, third, *rest = (int(number, 16) for number in re.findall(r"0x\w+", after(f" IID_{name} = ", ";")))
    assert INTERFACES[name].iid == uuid.UUID(f"{first:08x}{second:04x}{third:04x}{bytes(rest).hex()}").bytes_le


def test_the_names_of_formats():
    for name, number in re.findall(r"\b(DXGI_FORMAT_\w+) = (0x\w{1,2})\b", after("enum DXGI_FORMAT ", "}")):
        assert format_names.of_dxgi(int(number, 16)) == name
    for name, number in re.findall(r"\b(D3DFMT_\w+) = (\d+),", after("enum _D3DFORMAT ", "}")):
        assert format_names.of_d3d9(int(number)) == name
    assert (format_names.of_dxgi(999), format_names.of_d3d9(999)) == ("DXGI format 999", "D3DFORMAT 999")


def code(name):
    definition = after(f"#define {name} ", "\n")
    number = int(re.search(r"\((\w+)\)$", definition)[1].rstrip("L"), 0)
    return 0x88760000 + number if "D3DHRESULT" in definition else number


def test_the_results_that_only_real_hardware_gives():
    dxgi_losses = "DEVICE_REMOVED DEVICE_HUNG DEVICE_RESET DRIVER_INTERNAL_ERROR"
    d3d9_losses = "DRIVERINTERNALERROR DEVICELOST DEVICENOTRESET DEVICEREMOVED DEVICEHUNG"
    assert set(com.DEVICE_LOST) == {
        *(code(f"DXGI_ERROR_{name}") for name in dxgi_losses.split()),
        *(code(f"D3DERR_{name}") for name in d3d9_losses.split()),
    }
    assert code("DXGI_ERROR_WAS_STILL_DRAWING") == interfaces.WAS_STILL_DRAWING
    assert code("D3DERR_WASSTILLDRAWING") == interfaces9.WAS_STILL_DRAWING
    for name in "E_OUTOFMEMORY", "D3DERR_OUTOFVIDEOMEMORY":
        with pytest.raises(gb.OutOfMemoryError):
            com.check("A call", ctypes.c_int32(code(name)).value)

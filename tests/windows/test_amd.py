"""AMD's private interfaces, against a stand-in."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_void_p

import pytest
from support.wgl import hidden_dc

import gfxbridge as gb
from gfxbridge._core.identity import Adapter
from gfxbridge._ffi import exports
from gfxbridge._graphics.d3d.amd import direct3d_gpu_mask
from gfxbridge._graphics.gl import amd
from gfxbridge._graphics.gl.context import GLContext
from gfxbridge._graphics.gl.window_system import wgl
from gfxbridge._graphics.gl.window_system.wgl import WGL
from gfxbridge._graphics.libraries import already_loaded
from windows.cases import on, on_dxgi
from windows.standins.amd import install_direct3d_driver, state_of

LUID = bytes(range(1, 9))


@pytest.fixture
def library(standin):
    return standin("amd_standin")


def test_a_driver_is_never_loaded_for_the_query(standin):
    with pytest.raises(OSError, match="is not loaded"):
        already_loaded("amd_standin.dll")
    loaded = standin("amd_standin")
    assert already_loaded("amd_standin.dll")._handle == loaded._handle


@on_dxgi
def test_the_direct3d_mask(device, library, monkeypatch):
    driver, api = install_direct3d_driver(library, device, monkeypatch, mask=6), device.handle.api
    assert direct3d_gpu_mask(api, device.pointer) == 6
    creator = "AmdDxExtCreate11" if api == "d3d11" else "AmdDxExtCreate"
    assert driver.calls() == [creator, "GetVersion", "GetExtInterface", "QueryInteropGpuMask"]
    assert driver.references == 0


@on("d3d11")
@pytest.mark.parametrize("failing", ["AmdDxExtCreate11", "GetVersion", "GetExtInterface", "QueryInteropGpuMask", ""])
def test_a_failed_mask_query_stops_there_and_gives_no_mask(device, library, monkeypatch, failing):
    driver = install_direct3d_driver(library, device, monkeypatch, mask=6)
    driver.failing, driver.major_version = failing.encode(), bool(failing)
    assert direct3d_gpu_mask("d3d11", device.pointer) is None
    assert (driver.calls()[-1], driver.references) == (failing or "GetVersion", 0)


class Lookups:
    """Stands for wglGetProcAddress on AMD's driver, and notes the context in which each name was asked for."""

    def __init__(self, library):
        self._own, self._real = exports(library), wgl.extension_address
        self.contexts, self.hidden = [], None

    def __call__(self, system, name):
        if not name.endswith("AMD"):
            return self._real(system, name)
        self.contexts.append(system.wglGetCurrentContext())
        return self._own(name) if self.contexts[-1] and name != self.hidden else None


@pytest.fixture
def lookups(library, monkeypatch):
    monkeypatch.setattr(amd, "_functions", None)
    monkeypatch.setattr(wgl, "extension_address", Lookups(library))
    return wgl.extension_address


@pytest.fixture
def driver(library, lookups, context):
    driver = state_of(library)
    driver.subject, driver.luid[:], driver.mask = context.handle.value, LUID, 2
    return driver


@pytest.fixture
def interop(driver, context):
    return gb.amd.WGLInterop(context.dc, context.handle)


def current():
    return wgl.functions().wglGetCurrentContext()


def test_loading_uses_the_callers_context_and_leaves_it_current(interop, lookups, context):
    assert lookups.contexts == [context.handle.value] * 7
    assert current() == context.handle.value


def test_threads_with_no_context_load_once_through_a_temporary_one(driver, lookups, context):
    dc = hidden_dc()

    def load(_):
        return amd.WGLInterop(dc.value, context.handle.value), current()

    with ThreadPoolExecutor(4) as pool:
        interops, currents = zip(*pool.map(load, range(4)), strict=True)
    assert (len(lookups.contexts), set(currents)) == (7, {None})
    [temporary] = set(lookups.contexts)
    assert temporary not in (None, context.handle.value)
    assert not wgl.functions().wglDeleteContext(temporary)
    assert interops[0].gpu() == (LUID, 2)


def test_a_failed_load_is_not_remembered(driver, lookups, context):
    context.release()
    no_pixel_format = ctypes.WINFUNCTYPE(c_void_p, c_void_p)(("CreateCompatibleDC", ctypes.windll.gdi32))(None)
    lookups.hidden = "wglResourceAcquireAMD"
    for dc, why in (0, "need a device context"), (no_pixel_format, "pixel format"), (context.dc.value, lookups.hidden):
        with pytest.raises(gb.InteropError, match=why) as caught:
            amd.WGLInterop(dc, context.handle.value)
        assert (caught.value.code, current()) == (-1000, None)
    lookups.hidden = None
    assert amd.WGLInterop(context.dc.value, context.handle.value).gpu() == (LUID, 2)


@pytest.mark.parametrize(("failing", "expected"), [(b"", (LUID, 2)), (b"GPUInfo", (None, None))])
def test_connecting_asks_for_the_gpu_and_begins_nothing(driver, failing, expected):
    driver.failing = failing
    graphics = GLContext(1)
    graphics.close()
    if "GL_EXT_memory_object_win32" in graphics.features.extensions:
        assert driver.calls() == []
    else:
        assert (graphics.adapter.luid, graphics.adapter.node_mask) == expected
        assert driver.calls() == ["GPUInfo"]


def test_the_portable_query_comes_first(driver):
    known = Adapter("GL", luid=bytes(8), node_mask=1)
    assert (amd.with_luid(known, WGL()), driver.calls()) == (known, [])


@pytest.mark.parametrize(("kind", "number"), [("texture", 0x12A000), ("renderbuffer", 0x12A002), ("buffer", 0x12A003)])
def test_an_export_keeps_every_bit_and_is_detached(driver, interop, kind, number):
    with interop.begun(), interop.exported(kind, 77) as export, interop.acquired(export):
        assert (export.handle, export.offset) == (0x4000000002, 0x180000010)
    assert (driver.attached_type, driver.attached_name) == (number, 77)
    assert driver.calls() == ["Begin", "Attach", "Acquire", "Release", "Detach", "End"]


@pytest.mark.parametrize(
    "calls",
    ["Begin", "Begin Attach* End", "Begin Attach Acquire* Detach End", "Begin Attach Acquire Release* Detach End"],
)
def test_a_failure_undoes_exactly_what_succeeded(driver, interop, calls):
    driver.failing = calls.partition("*")[0].split()[-1].encode()
    with (
        pytest.raises(gb.DriverError, match=driver.failing.decode()),
        interop.begun(),
        interop.exported("buffer", 1) as export,
        interop.acquired(export),
    ):
        pass
    assert driver.calls() == calls.replace("*", "").split()


@pytest.mark.parametrize(("kind", "part"), [("framebuffer", {}), ("texture", {"level": 1}), ("texture", {"layer": 2})])
def test_what_cannot_be_exported(driver, interop, kind, part):
    with pytest.raises(gb.ArgumentError), interop.exported(kind, 1, **part):
        pass
    assert driver.calls() == []


@pytest.mark.parametrize("name", [0, -1, 1 << 32, "1"])
def test_a_name_that_gl_cannot_have_never_reaches_the_driver(driver, interop, name):
    with pytest.raises(gb.ArgumentError, match="name is"), interop.exported("buffer", name):
        pass
    assert driver.calls() == []


def test_an_export_cannot_be_acquired_after_its_block(driver, interop):
    with interop.exported("buffer", 1) as export:
        assert isinstance(export, gb.amd.Export)
    with pytest.raises(gb.ArgumentError, match="not attached"), interop.acquired(export):
        pass
    assert driver.calls() == ["Attach", "Detach"]

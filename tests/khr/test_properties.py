"""Property lists: each key, each rule on combining them, and the code for breaking it."""

import ctypes

import pyopencl as cl
import pytest

from gfxbridge import khr
from gfxbridge._graphics.gl.window_system import egl, glx
from gfxbridge._graphics.libraries import already_loaded
from khr.helpers import ON_CPU, elsewhere, fails, pretend

PLATFORM, USER_SYNC, GL_CONTEXT, EGL, GLX, WGL, CGL = 0x1084, 0x1085, *range(0x2008, 0x200D)
D3D9, D3D9EX, DXVA, D3D10, D3D11 = 0x2025, 0x2026, 0x2027, 0x4014, 0x401D
INITIALIZE, TERMINATE, OFFLINE, APPLE = 0x2030, 0x2032, 0x403F, 0x10000000
HANDLE = 0x1000


@pytest.mark.parametrize(
    ("pairs", "code"),
    [
        ([(0x7777, 1)], -64),
        ([(0, 0)], -64),
        ([(PLATFORM, HANDLE)], -32),
        ([(PLATFORM, None)], -32),
        ([(USER_SYNC, 2)], -64),
        ([(USER_SYNC, 0), (USER_SYNC, 0)], -64),
        ([(D3D11, 0), (D3D11, 0)], -64),
        ([(INITIALIZE, 4)], -64),
        ([(TERMINATE, 2)], -64),
        ([(TERMINATE, 1)], -64),
        ([(OFFLINE, 0)], -30),
        ([(OFFLINE, 2)], -30),
        ([(OFFLINE, 1)], -64),
        ([(D3D10, HANDLE), (D3D11, HANDLE)], -59),
        ([(D3D11, HANDLE), (D3D9, HANDLE)], -59),
        ([(GL_CONTEXT, HANDLE), (EGL, HANDLE), (GLX, HANDLE)], -59),
        ([(GL_CONTEXT, HANDLE), (CGL, HANDLE)], -59),
        ([(GL_CONTEXT, HANDLE), (WGL, HANDLE)], -59),
        ([(CGL, HANDLE)], -59),
        ([(APPLE, HANDLE)], -59),
        ([(D3D10, HANDLE)], -1002),
        ([(D3D11, HANDLE)], -1006),
        *(([(key, HANDLE)], -1010) for key in (D3D9, D3D9EX, DXVA)),
        ([(USER_SYNC, "yes")], -64),
        ([(USER_SYNC, 1 << 64)], -64),
        ([PLATFORM, 0], -64),
        ([(USER_SYNC, 1, 0)], -64),
    ],
    ids=str,
)
def test_a_bad_list_gives_its_code(device, pairs, code):
    with fails(code):
        khr.create_context(pairs, [device])


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ((USER_SYNC, 2), -64),
        ((D3D10, HANDLE), -59),
        ((D3D11, HANDLE), -59),
        ((WGL, HANDLE), -59),
    ],
)
def test_gl_does_not_mix_with(properties, device, more, code):
    with fails(code):
        khr.create_context([*properties, more], [device])


@pytest.mark.parametrize("position", range(3))
def test_a_repeated_key_does_not_overwrite(properties, device, position):
    with fails(-64, "twice"):
        khr.create_context([*properties, properties[position]], [device])


@pytest.mark.parametrize("kept", [1, 2], ids=["context", "display"])
def test_a_gl_context_and_its_display_come_together(properties, device, kept):
    with fails(-1000, "both"):
        khr.create_context([properties[kept]], [device])


@pytest.mark.parametrize("spoiled", [1, 2], ids=["context", "display"])
def test_a_handle_that_names_nothing_is_refused(properties, device, spoiled):
    properties[spoiled] = properties[spoiled][0], HANDLE
    with fails(-1000):
        khr.create_context(properties, [device])


def test_a_destroyed_gl_context_is_refused(context, device):
    with context.another():
        stale = khr.get_gl_sharing_context_properties()
    with fails(-1000, "not a live"):
        khr.create_context(stale, [device])


def test_a_display_under_the_other_bindings_key_is_refused(properties, device):
    key, display = properties.pop()
    with fails(-1000):
        khr.create_context([*properties, (GLX if key == EGL else EGL, display)], [device])


@ON_CPU
def test_a_missing_gl_library_is_an_error(properties, device, monkeypatch):
    for binding in (egl, glx):
        monkeypatch.setattr(binding, "already_loaded", lambda *names: already_loaded("libabsent.so"))
    with fails(-1000):
        khr.create_context(properties, [device])


@pytest.mark.parametrize("key", [GL_CONTEXT, EGL, GLX, WGL, CGL, D3D9, D3D9EX, DXVA, D3D10, D3D11])
@ON_CPU
def test_a_null_handle_requests_nothing(device, key):
    context = khr.create_context([(key, None)], [device])
    assert khr.get_context_info(context, cl.context_info.PROPERTIES) == [(key, 0)]
    with fails(-34):
        khr.create_from_gl_buffer(context, 1, 1)


@pytest.mark.parametrize("pairs", [None, [], [(USER_SYNC, True)], {INITIALIZE: 0, TERMINATE: False}], ids=str)
@ON_CPU
def test_defaults_need_nothing_of_the_driver(device, pairs):
    context = khr.create_context(pairs, [device])
    assert context.devices == [device]
    assert khr.get_context_info(context, cl.context_info.PROPERTIES) == list(dict(pairs or ()).items())


def test_the_list_comes_back_as_given_however_its_handles_were_spelled(properties, device):
    platform, (_, handle), (key, display) = properties
    spelled = [
        (key, ctypes.cast(display, ctypes.POINTER(ctypes.c_int))),
        platform,
        (GL_CONTEXT, ctypes.c_void_p(handle)),
    ]
    context = khr.create_context(iter(spelled), [device])
    assert khr.get_context_info(context, cl.context_info.PROPERTIES) == [(key, display), platform, (GL_CONTEXT, handle)]


@pytest.mark.parametrize(
    ("key", "value", "extension"),
    [
        (OFFLINE, 1, "cl_amd_offline_devices"),
        (INITIALIZE, 3, "cl_khr_initialize_memory"),
        (TERMINATE, 1, "cl_khr_terminate_context"),
    ],
)
@ON_CPU
def test_an_option_reaches_a_driver_that_knows_it(properties, device, api, monkeypatch, key, value, extension):
    seen, create = [], api.clCreateContext
    answers = {cl.device_info.EXTENSIONS: extension, cl.device_info.AVAILABLE: int(key != OFFLINE)}
    monkeypatch.setattr(api, "info", pretend(api.info, {device.int_ptr: answers}))
    monkeypatch.setattr(api, "clCreateContext", lambda listed, *rest: seen.append(listed[:]) or create(None, *rest))
    khr.create_context([*properties, (key, value)], [device])
    assert seen == [[PLATFORM, device.platform.int_ptr, key, value, 0]]


def test_gl_devices_are_listed_whether_or_not_the_context_is_current(properties, platform):
    def ask():
        return [khr.get_gl_context_info(properties, parameter) for parameter in (0x2007, 0x2006)]

    assert ask() == elsewhere(ask) == [platform.get_devices(), platform.get_devices()[0]]


def test_having_no_gl_device_is_not_an_error(properties, platform, api, monkeypatch):
    offline = {each.int_ptr: {cl.device_info.AVAILABLE: 0} for each in platform.get_devices()}
    monkeypatch.setattr(api, "info", pretend(api.info, offline))
    assert khr.get_gl_context_info(properties, khr.DEVICES_FOR_GL_CONTEXT) == []
    assert khr.get_gl_context_info(properties, khr.CURRENT_DEVICE_FOR_GL_CONTEXT) is None


def test_the_gl_context_query_has_codes_of_its_own(properties):
    for pairs, parameter, code in (
        (properties, 0x2008, -30),
        ([*properties, (0x7777, 1)], 0x2007, -30),
        (properties[:1], 0x2007, -1000),
        (properties[:2], 0x2006, -1000),
        ([*properties, (WGL, HANDLE)], 0x2007, -59),
        ([*properties, (D3D11, HANDLE)], 0x2007, -59),
    ):
        with fails(code):
            khr.get_gl_context_info(pairs, parameter)

import importlib.util
import os
from unittest import mock

import pytest
from support.desktop import the_desktop

import gfxbridge as gb
from gfxbridge._graphics.gl.window_system import context_set_aside
from gfxbridge._integrations.moderngl_context import attach_moderngl

_NOT_FOR_A_GPU = (
    "test_pyglet.py",
    "test_viewer.py",
    "test_viewer_lifetime.py",
    "test_vispy.py",
    "test_warp.py",
    "test_wgpu_examples.py",
)
_CODECS = {"test_viewer_recording.py": ["av"], "test_viewer_server.py": ["simplejpeg", "websockets"]}


def pytest_ignore_collect(collection_path, config):
    """A GPU machine has no display, and need not have the windowing libraries or the codecs."""
    name = collection_path.name
    is_left_out = name in _NOT_FOR_A_GPU or not all(map(importlib.util.find_spec, _CODECS.get(name, ())))
    return (config.option.gpu and is_left_out) or None


@pytest.fixture
def desktop(monkeypatch):
    """An X server for this process's windows. Whatever context a test leaves current is released."""
    monkeypatch.setenv("DISPLAY", the_desktop().display)
    for name in ("WAYLAND_DISPLAY", "XDG_SESSION_TYPE"):
        monkeypatch.delenv(name, raising=False)
    with context_set_aside():
        yield the_desktop()


@pytest.fixture
def host():
    """moderngl, unless a library's tests define their own."""
    with gb.gl.Context():
        gl = attach_moderngl()
        yield gl
        gl.release()


@pytest.fixture(params=["cpu", "opencl"])
def bridge(request, host):
    """A bridge to the context of `host`."""
    with gb.connect(compute=request.param) as made:
        yield made


@pytest.fixture(scope="session")
def mujoco(pytestconfig):
    """On EGL, whatever imported it first. That sets PYOPENGL_PLATFORM, which other tests' programs must not inherit."""
    with mock.patch.dict(os.environ, MUJOCO_GL="egl"):
        mujoco = (pytest.importorskip if pytestconfig.option.gpu else importlib.import_module)("mujoco")
        on_egl = importlib.import_module("mujoco.egl").GLContext
    mujoco.GLContext = importlib.import_module(mujoco.Renderer.__module__).gl_context.GLContext = on_egl
    return mujoco

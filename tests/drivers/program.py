"""A user's program, which prints as JSON what it got: program.py LIBRARY connect|khr|layer

It imports nothing that would load GL in another way than LIBRARY does.
"""

import ctypes
import faulthandler
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pyopencl as cl

import gfxbridge as gb
from gfxbridge import khr

_TEXTURE_2D, _RGBA8, _DYNAMIC_DRAW = 0x0DE1, 0x8058, 0x88E8


def with_moderngl(**options):
    import moderngl

    return moderngl.create_context(standalone=True, **options)


def with_glfw(*, egl):
    import glfw

    assert glfw.init()
    glfw.window_hint(glfw.CONTEXT_CREATION_API, glfw.EGL_CONTEXT_API if egl else glfw.NATIVE_CONTEXT_API)
    glfw.make_context_current(glfw.create_window(64, 64, "", None, None))


def with_pyglet(*, egl):
    import pyglet

    pyglet.options["headless"] = egl
    return pyglet.window.Window(64, 64, visible=False)


LIBRARIES = {
    "moderngl-egl": lambda: with_moderngl(backend="egl"),
    "moderngl-glx": with_moderngl,
    "glfw-egl": lambda: with_glfw(egl=True),
    "glfw-glx": lambda: with_glfw(egl=False),
    "pyglet-egl": lambda: with_pyglet(egl=True),
    "pyglet-glx": lambda: with_pyglet(egl=False),
}


class GL:
    """Calls with no result. Loading a library privately leaves the global symbols as they are."""

    def __init__(self, *, egl):
        self._find = (
            ctypes.CDLL("libEGL.so.1").eglGetProcAddress if egl else ctypes.CDLL("libGLX.so.0").glXGetProcAddress
        )
        self._find.restype = ctypes.c_void_p

    def __getattr__(self, name):
        return ctypes.CFUNCTYPE(None)(self._find(f"gl{name}".encode()))

    def new_texture(self):
        name = ctypes.c_uint()
        self.CreateTextures(_TEXTURE_2D, 1, ctypes.byref(name))
        self.TextureStorage2D(name, 1, _RGBA8, 8, 8)
        return gb.gl.Texture(name.value)

    def new_buffer(self):
        name = ctypes.c_uint()
        self.CreateBuffers(1, ctypes.byref(name))
        return gb.gl.Buffer(name.value)


def routes(bridge, texture):
    found = {}
    for kind, shared in ("buffer", bridge.buffer(64, "u1")), ("texture", bridge.share(texture)):
        with shared.acquire():
            found[kind] = vars(shared.route)
        shared.close()
    return found


def conversions(bridge, texture):
    """Each builds a kernel."""
    shared, built = bridge.share(texture), []
    for dtype in "f2", "f4":
        shared.write(shared.read(dtype=dtype))
        built.append(shared.read(dtype=dtype).get().dtype.name)
    shared.close()
    return built


def share_close_share(bridge, gl, *, keep):
    """The route of each life of one GL name. The program keeps each view, or each view's own `cl_mem`."""
    buffer, names, kept = gl.new_buffer(), [], []
    for nbytes in 64, 4096:
        gl.NamedBufferData(buffer.name, ctypes.c_size_t(nbytes), None, _DYNAMIC_DRAW)
        with bridge.share(buffer) as shared, shared.acquire() as view:
            kept.append(view if keep == "view" else cl.Buffer.from_int_ptr(view.base_data.int_ptr))
            names.append(shared.route.name)
    return names


def khronos():
    properties = [(khr.CONTEXT_PLATFORM, cl.get_platforms()[0]), *khr.get_gl_sharing_context_properties()]

    def devices():
        return [device.name for device in khr.get_gl_context_info(properties, khr.DEVICES_FOR_GL_CONTEXT)]

    with ThreadPoolExecutor() as pool:
        elsewhere = pool.submit(devices).result()
    context = khr.create_context_from_type(properties)
    return {"here": devices(), "elsewhere": elsewhere, "context": [device.name for device in context.devices]}


def through_the_layer():
    """What a C program does, on the system's loader."""
    opencl, word = ctypes.CDLL("libOpenCL.so.1"), ctypes.c_size_t
    platform, device, error = word(), word(), ctypes.c_int(1)
    assert not opencl.clGetPlatformIDs(1, ctypes.byref(platform), None)
    pairs = [(khr.CONTEXT_PLATFORM, platform.value), *khr.get_gl_sharing_context_properties()]
    properties = (word * 7)(*sum(pairs, ()))
    which = khr.CURRENT_DEVICE_FOR_GL_CONTEXT
    asked = opencl.clGetGLContextInfoKHR(properties, which, word(8), ctypes.byref(device), None)
    opencl.clCreateContext(properties, 1, ctypes.byref(device), None, None, ctypes.byref(error))
    return {"errors": [asked, error.value]}


def main(library, first):
    _kept = LIBRARIES[library]()
    gl = GL(egl=library.endswith("egl"))
    texture = gl.new_texture()
    found = {"was_global": hasattr(ctypes.CDLL(None), "glGetString")}
    if first == "khr":
        return found | khronos()
    if first == "layer":
        return found | through_the_layer()
    with gb.connect() as bridge:
        found |= {"device": bridge.queue.device.name, "tried": routes(bridge, texture)}
    # A simulated GPU moves no data, so it cannot pass the trial.
    with mock.patch("gfxbridge._routes.native.round_trip"), gb.connect() as bridge:
        found["trusted"] = routes(bridge, texture)
        found["conversions"] = conversions(bridge, texture)
        found["lives"] = {keep: share_close_share(bridge, gl, keep=keep) for keep in ("view", "memory")}
    return found


if __name__ == "__main__":
    faulthandler.enable()
    print(json.dumps(main(*sys.argv[1:])))

"""`gb.gl.Context` and `gb.Shader` through WGL."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import gfxbridge as gb


def current():
    return ctypes.CFUNCTYPE(ctypes.c_void_p)(("wglGetCurrentContext", ctypes.CDLL("opengl32")))()


def on_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result(60)


def test_a_context_outlives_the_thread_that_made_it(context):
    theirs, own = current(), on_a_thread(gb.gl.Context)

    def store():
        with own:
            return own.moderngl.buffer(b"kept")

    buffer = on_a_thread(store)
    with own:
        assert current() not in (None, theirs) and buffer.read() == b"kept"
        assert own.moderngl.info["GL_CONTEXT_PROFILE_MASK"] == 2
    own.close()
    assert current() == theirs


def test_a_shader(context):
    theirs, images = current(), np.arange(72, dtype="u1").reshape(2, 3, 4, 3)
    with gb.Shader("void mainImage(out vec4 c, vec2 at) { c = texture(iChannel0, at / iResolution.xy).bgra; }") as swap:
        assert (on_a_thread(lambda: swap(images)) == images[..., ::-1]).all()
    assert current() == theirs

"""One GL resource of each kind, for doctor's round trips."""

import ctypes
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from gfxbridge._ffi import U32, Functions
from gfxbridge._graphics.gl import handles
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.functions import SIGNATURES
from gfxbridge._graphics.gl.window_system import current_binding
from gfxbridge._graphics.trial_resources import COLOURS, FLOATS, HEIGHT, WIDTH, Made, TrialResource

_RGBA8, _RGBA32F, _DEPTH32F = 0x8058, 0x8814, 0x8CAC


def trial_resources(bridge: Any) -> list[TrialResource]:
    gl = Functions(SIGNATURES, current_binding().resolve)
    depths = FLOATS[..., :1].copy()

    def generate(call: Callable[..., None]) -> int:
        name = U32()
        call(1, ctypes.byref(name))
        return name.value

    def read_buffer(address: int) -> None:
        gl.glGetBufferSubData(GL.COPY_WRITE_BUFFER, 0, FLOATS.nbytes, address)

    def buffer() -> Made:
        name = generate(gl.glGenBuffers)
        gl.glBindBuffer(GL.COPY_WRITE_BUFFER, name)
        gl.glBufferData(GL.COPY_WRITE_BUFFER, FLOATS.nbytes, FLOATS.ctypes.data, GL.DYNAMIC_DRAW)
        return bridge.share(handles.Buffer(name), dtype=FLOATS.dtype, shape=FLOATS.shape), read_buffer

    def own_buffer() -> Made:
        source, shared = buffer()[0], bridge.buffer(FLOATS.shape, FLOATS.dtype)
        gl.glBindBuffer(GL.COPY_READ_BUFFER, source.name)
        gl.glBindBuffer(GL.COPY_WRITE_BUFFER, shared.name)
        gl.glCopyBufferSubData(GL.COPY_READ_BUFFER, GL.COPY_WRITE_BUFFER, 0, 0, FLOATS.nbytes)
        return shared, read_buffer

    def texture(data: NDArray[Any], internal: int, *pixels: int) -> Made:
        name = generate(gl.glGenTextures)
        gl.glBindTexture(GL.TEXTURE_2D, name)
        gl.glTexParameteri(GL.TEXTURE_2D, GL.TEXTURE_MIN_FILTER, GL.NEAREST)
        gl.glTexImage2D(GL.TEXTURE_2D, 0, internal, WIDTH, HEIGHT, 0, *pixels, data.ctypes.data)
        return bridge.share(handles.Texture(name)), lambda address: gl.glGetTexImage(GL.TEXTURE_2D, 0, *pixels, address)

    def renderbuffer() -> Made:
        source = texture(COLOURS, _RGBA8, GL.RGBA, GL.UNSIGNED_BYTE)[0]
        name = generate(extra.glGenRenderbuffers)
        gl.glBindRenderbuffer(GL.RENDERBUFFER, name)
        extra.glRenderbufferStorage(GL.RENDERBUFFER, _RGBA8, WIDTH, HEIGHT)
        gl.glBindFramebuffer(GL.READ_FRAMEBUFFER, generate(gl.glGenFramebuffers))
        gl.glFramebufferTexture2D(GL.READ_FRAMEBUFFER, GL.COLOR_ATTACHMENT0, GL.TEXTURE_2D, source.name, 0)
        gl.glBindFramebuffer(GL.DRAW_FRAMEBUFFER, target := generate(gl.glGenFramebuffers))
        gl.glFramebufferRenderbuffer(GL.DRAW_FRAMEBUFFER, GL.COLOR_ATTACHMENT0, GL.RENDERBUFFER, name)
        whole = (0, 0, WIDTH, HEIGHT)
        gl.glBlitFramebuffer(*whole, *whole, GL.COLOR_BUFFER_BIT, GL.NEAREST)
        gl.glBindFramebuffer(GL.READ_FRAMEBUFFER, target)
        shared = bridge.share(handles.Renderbuffer(name))
        return shared, lambda address: gl.glReadPixels(*whole, GL.RGBA, GL.UNSIGNED_BYTE, address)

    extra = Functions(
        {"glGenRenderbuffers": SIGNATURES["glGenBuffers"], "glRenderbufferStorage": (None, U32, U32, U32, U32)},
        gl.resolve,
    )
    return [
        TrialResource("bridge.buffer", FLOATS, own_buffer),
        TrialResource("buffer", FLOATS, buffer),
        TrialResource("RGBA8 texture", COLOURS, lambda: texture(COLOURS, _RGBA8, GL.RGBA, GL.UNSIGNED_BYTE)),
        TrialResource("RGBA32F texture", FLOATS, lambda: texture(FLOATS, _RGBA32F, GL.RGBA, GL.FLOAT)),
        TrialResource("depth texture", depths, lambda: texture(depths, _DEPTH32F, GL.DEPTH_COMPONENT, GL.FLOAT)),
        TrialResource("renderbuffer", COLOURS, renderbuffer),
    ]

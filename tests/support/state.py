"""Everything in a context that moving pixels could disturb, or be disturbed by."""

from contextlib import ExitStack, contextmanager
from ctypes import c_float, c_int32, c_int64

import numpy as np

from support import enums as GL
from support.formats import random_array

_STORE = {
    GL.PACK_ALIGNMENT: 8,
    GL.PACK_ROW_LENGTH: 99,
    GL.PACK_SKIP_ROWS: 2,
    GL.PACK_SKIP_PIXELS: 3,
    GL.UNPACK_ALIGNMENT: 8,
    GL.UNPACK_ROW_LENGTH: 77,
    GL.UNPACK_SKIP_ROWS: 1,
    GL.UNPACK_SKIP_PIXELS: 5,
    GL.UNPACK_IMAGE_HEIGHT: 31,
    GL.UNPACK_SKIP_IMAGES: 1,
}
_DESKTOP_STORE = {GL.PACK_IMAGE_HEIGHT: 33, GL.PACK_SKIP_IMAGES: 1, GL.PACK_SWAP_BYTES: 1, GL.UNPACK_SWAP_BYTES: 1}
_TRANSFER = {GL.RED_SCALE: 0.5, GL.GREEN_BIAS: 0.25, GL.ALPHA_SCALE: 0.0, GL.DEPTH_SCALE: 0.5, GL.MAP_COLOR: 1.0}
_TRANSFER |= {GL.INDEX_SHIFT: 1.0, GL.INDEX_OFFSET: 3.0, GL.MAP_STENCIL: 1.0}
_SWITCHES = (GL.SCISSOR_TEST, GL.RASTERIZER_DISCARD, GL.FRAMEBUFFER_SRGB, GL.BLEND, GL.DEPTH_TEST, GL.STENCIL_TEST)
_BUFFERS = (GL.COPY_READ_BUFFER, GL.COPY_WRITE_BUFFER, GL.PIXEL_PACK_BUFFER, GL.PIXEL_UNPACK_BUFFER)
_GLOBAL = (
    *_STORE,
    *_DESKTOP_STORE,
    *_TRANSFER,
    *_SWITCHES,
    GL.ACTIVE_TEXTURE,
    GL.ARRAY_BUFFER_BINDING,
    GL.CLAMP_READ_COLOR,
    GL.COLOR_WRITEMASK,
    GL.COPY_READ_BUFFER,
    GL.COPY_WRITE_BUFFER,
    GL.CURRENT_PROGRAM,
    GL.DEPTH_WRITEMASK,
    GL.DRAW_BUFFER0,
    GL.DRAW_FRAMEBUFFER_BINDING,
    GL.LINE_WIDTH,
    GL.PIXEL_PACK_BUFFER_BINDING,
    GL.PIXEL_UNPACK_BUFFER_BINDING,
    GL.READ_BUFFER,
    GL.READ_FRAMEBUFFER_BINDING,
    GL.RENDERBUFFER_BINDING,
    GL.SCISSOR_BOX,
    GL.SHADER_STORAGE_BUFFER_BINDING,
    GL.TEXTURE_BUFFER,
    GL.UNIFORM_BUFFER_BINDING,
    GL.VERTEX_ARRAY_BINDING,
    GL.VIEWPORT,
)
_PER_UNIT = (
    GL.SAMPLER_BINDING,
    GL.TEXTURE_BINDING_1D,
    GL.TEXTURE_BINDING_1D_ARRAY,
    GL.TEXTURE_BINDING_2D,
    GL.TEXTURE_BINDING_2D_ARRAY,
    GL.TEXTURE_BINDING_2D_MULTISAMPLE,
    GL.TEXTURE_BINDING_3D,
    GL.TEXTURE_BINDING_BUFFER,
    GL.TEXTURE_BINDING_CUBE_MAP,
    GL.TEXTURE_BINDING_RECTANGLE,
)
_INDEXED = (
    GL.IMAGE_BINDING_ACCESS,
    GL.IMAGE_BINDING_FORMAT,
    GL.IMAGE_BINDING_LAYER,
    GL.IMAGE_BINDING_LAYERED,
    GL.IMAGE_BINDING_LEVEL,
    GL.IMAGE_BINDING_NAME,
    GL.SHADER_STORAGE_BUFFER_BINDING,
    GL.SHADER_STORAGE_BUFFER_SIZE,
    GL.SHADER_STORAGE_BUFFER_START,
)


def transfer_settings(objects):
    """Each setting that bears on pixel transfers, as (function, name, a harmful value, the present value)."""
    gl, context = objects.gl, objects.context
    for name, value in (_STORE if context.es else _STORE | _DESKTOP_STORE).items():
        yield gl.PixelStorei, name, value, gl.ask("GetIntegerv", name)
    for name, value in _TRANSFER.items() if context.profile == "compat" else ():
        yield gl.PixelTransferf, name, value, gl.ask("GetFloatv", name, dtype="f4")
    if not context.es:
        yield gl.ClampColor, GL.CLAMP_READ_COLOR, 1, GL.FIXED_ONLY


def snapshot(gl):
    """Fails if an error is pending. What the context lacks reads as zeros."""
    assert not gl.unchecked.GetError()

    def ask(function, *arguments, kind):
        answer = (kind * 16)()
        getattr(gl.unchecked, function)(*arguments, answer)
        return answer[:4]

    state = {hex(name): ask("GetFloatv", name, kind=c_float) for name in _GLOBAL}
    active = gl.unchecked.ask("GetIntegerv", GL.ACTIVE_TEXTURE)
    for index in range(32):
        gl.unchecked.ActiveTexture(GL.TEXTURE0 + index)
        state |= {(hex(name), index): ask("GetIntegerv", name, kind=c_int32) for name in _PER_UNIT}
    for index in range(8):
        state |= {(hex(name), index): ask("GetInteger64i_v", name, index, kind=c_int64) for name in _INDEXED}
    for _ in range(3):  # A driver may keep a flag for each kind of error.
        gl.unchecked.GetError()
    gl.ActiveTexture(active)
    return state


@contextmanager
def hostile(objects):
    """A host program that has bound something everywhere and changed every setting."""
    gl, context = objects.gl, objects.context
    bystander = objects.buffer(random_array(4096))
    contents = bystander.read()
    texture, renderbuffer = objects.image(immutable=True), objects.image(target="renderbuffer")
    volume = objects.image(target="3d")
    framebuffer = objects.framebuffer(renderbuffer)
    program = objects.program(vertex="void main() { gl_Position = vec4(0); }", fragment="void main() {}")
    with ExitStack() as undo:

        def change(function, *arguments, default=0):
            function(*arguments)
            undo.callback(function, *arguments[:-1], default)

        for function, name, value, default in transfer_settings(objects):
            change(function, name, value, default=default)
        for target in _BUFFERS:
            change(gl.BindBuffer, target, bystander.name)
        for switch in _SWITCHES:
            gl.Enable(switch)
            undo.callback(gl.Disable, switch)
        gl.Scissor(1, 1, 1, 1)
        gl.ColorMask(0, 0, 0, 0)
        undo.callback(gl.ColorMask, 1, 1, 1, 1)
        change(gl.DepthMask, 0, default=1)
        if context.profile != "gl33":
            for unit in (0, 3, 7):
                gl.BindImageTexture(unit, texture.name, 0, 0, 0, GL.READ_ONLY, GL.R32F)
                # NVIDIA's driver may crash on reading back a texture that is on a unit that a dispatch once used.
                undo.callback(gl.BindImageTexture, unit, 0, 0, 0, 0, GL.READ_ONLY, GL.R32F)
            gl.BindBufferRange(GL.SHADER_STORAGE_BUFFER, 0, bystander.name, 256, 512)
            gl.BindBuffer(GL.SHADER_STORAGE_BUFFER, 0)
        change(gl.BindFramebuffer, GL.FRAMEBUFFER, framebuffer)
        change(gl.BindSampler, 0, objects.new("Samplers"))
        change(gl.UseProgram, program)
        for unit, (target, name) in {2: (GL.TEXTURE_3D, volume.name), 31: (GL.TEXTURE_2D, texture.name)}.items():
            gl.ActiveTexture(GL.TEXTURE0 + unit)
            gl.BindTexture(target, name)
            change(gl.BindSampler, unit, objects.new("Samplers"))
        gl.ActiveTexture(GL.TEXTURE0)
        gl.BindTexture(GL.TEXTURE_2D, texture.name)
        change(gl.ActiveTexture, GL.TEXTURE0 + 3, default=GL.TEXTURE0)
        yield
    np.testing.assert_array_equal(bystander.read(), contents)
    texture.assert_holds(texture.data)
    renderbuffer.assert_holds(renderbuffer.data)

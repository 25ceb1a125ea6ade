"""GL objects that are made, filled and read back without gfxbridge. They expect GL's default state."""

import ctypes

import numpy as np

import gfxbridge as gb
from support import enums as GL
from support.formats import FORMATS

# name: the target, and odd extents in NumPy's order
TARGETS = {
    "1d": (GL.TEXTURE_1D, (13,)),
    "1d-array": (GL.TEXTURE_1D_ARRAY, (3, 13)),
    "2d": (GL.TEXTURE_2D, (7, 13)),
    "rectangle": (GL.TEXTURE_RECTANGLE, (7, 13)),
    "cube-face": (GL.TEXTURE_CUBE_MAP_POSITIVE_X + 3, (7, 7)),
    "2d-array": (GL.TEXTURE_2D_ARRAY, (3, 7, 13)),
    "3d": (GL.TEXTURE_3D, (3, 7, 13)),
    "buffer-texture": (GL.TEXTURE_BUFFER, (13,)),
    "renderbuffer": (GL.RENDERBUFFER, (7, 13)),
}
CUBE_FACES = range(GL.TEXTURE_CUBE_MAP_POSITIVE_X, GL.TEXTURE_CUBE_MAP_POSITIVE_X + 6)


def exists(profile, target, pixels):
    """Whether every driver of `profile` can make this."""
    if profile == "es" and (target in ("1d", "1d-array", "rectangle") or pixels.name in ("RED", "RG")):
        return False
    if pixels.kind == "legacy":
        return profile == "compat" and target not in ("buffer-texture", "renderbuffer")
    if target == "buffer-texture":
        return pixels.kind in ("unorm", "integer", "float") and (pixels.channels != 3 or pixels.dtype[1] == "4")
    if target == "renderbuffer":
        optional = pixels.kind == "snorm" or (pixels.channels == 3 and pixels.name not in ("RGB8", "RGB"))
        return not optional and not (profile == "es" and pixels.kind == "unsized")
    return not (target == "3d" and pixels.depth_bits)


def attachment_point(pixels, index=0):
    if pixels.depth_bits:
        return GL.DEPTH_STENCIL_ATTACHMENT if pixels.stencil else GL.DEPTH_ATTACHMENT
    return GL.COLOR_ATTACHMENT0 + index


class Buffer:
    """With `flags`, an immutable one."""

    def __init__(self, objects, data, flags=None):
        self.gl = gl = objects.gl
        self._context = objects.context
        self.name = objects.new("Buffers")
        self.handle = gb.gl.Buffer(self.name)
        self.shape, self.dtype, self.nbytes = data.shape, data.dtype, data.nbytes
        gl.BindBuffer(GL.ARRAY_BUFFER, self.name)
        if flags is None:
            gl.BufferData(GL.ARRAY_BUFFER, data.nbytes, data, GL.DYNAMIC_DRAW)
        else:
            (gl.BufferStorageEXT if objects.context.es else gl.BufferStorage)(GL.ARRAY_BUFFER, data.nbytes, data, flags)

    def fill(self, data):
        self.gl.BindBuffer(GL.ARRAY_BUFFER, self.name)
        self.gl.BufferSubData(GL.ARRAY_BUFFER, 0, data.nbytes, data)

    def read(self):
        return read_buffer(self._context, self.name, self.shape, self.dtype)

    def map(self, flags):
        self.gl.BindBuffer(GL.ARRAY_BUFFER, self.name)
        address = self.gl.MapBufferRange(GL.ARRAY_BUFFER, 0, self.nbytes, flags)
        return np.frombuffer((ctypes.c_char * self.nbytes).from_address(address), self.dtype).reshape(self.shape)

    def delete(self):
        self.gl.delete("Buffers", self.name)


def read_buffer(context, name, shape, dtype):
    data = np.empty(shape, dtype)
    with context.desktop() as gl:
        gl.BindBuffer(GL.ARRAY_BUFFER, name)
        gl.GetBufferSubData(GL.ARRAY_BUFFER, 0, data.nbytes, data)
    return data


class _Image:
    def __init__(self, objects, pixels, extents):
        self.objects, self.gl, self.format, self.extents = objects, objects.gl, pixels, tuple(extents)
        self.shape, self.dtype = (*extents, pixels.channels), np.dtype(pixels.dtype)

    def random(self, seed):
        return self.format.random(self.extents, seed)

    def read(self):
        return self.format.decode(self.read_stored())

    def assert_holds(self, expected):
        self.format.assert_same(self.read(), expected)

    def _blank(self):
        return self.format.encode(np.zeros(self.shape, self.dtype))


class Texture(_Image):
    """`extents` are those of `level`. Every level down to it, and every face, is defined."""

    def __init__(self, objects, pixels, target, extents, level=0, immutable=False):
        super().__init__(objects, pixels, extents)
        self.target, self.level = target, level
        self.bind_target = GL.TEXTURE_CUBE_MAP if target in CUBE_FACES else target
        self.name = objects.new("Textures")
        self.handle = gb.gl.Texture(self.name, target, level)
        self.set(GL.TEXTURE_MIN_FILTER, GL.NEAREST)
        self.set(GL.TEXTURE_MAG_FILTER, GL.NEAREST)
        if level:
            self.set(GL.TEXTURE_MAX_LEVEL, level)
        if immutable:
            store = getattr(self.gl, f"TexStorage{len(extents)}D")
            store(self.bind_target, level + 1, pixels.internal, *self._extents_at(0)[::-1])
        else:
            for each in range(level + 1):
                self.define(self._extents_at(each), each)

    def _extents_at(self, level):
        layered = self.target in (GL.TEXTURE_1D_ARRAY, GL.TEXTURE_2D_ARRAY)
        return (*self.extents[:layered], *(extent << self.level - level for extent in self.extents[layered:]))

    def define(self, extents, level=0, pixels=None):
        pixels = pixels or self.format
        zeros = pixels.encode(np.zeros((*extents, pixels.channels)))
        self.gl.BindTexture(self.bind_target, self.name)
        for face in CUBE_FACES if self.target in CUBE_FACES else [self.target]:
            define = getattr(self.gl, f"TexImage{len(extents)}D")
            define(face, level, pixels.internal, *extents[::-1], 0, pixels.layout, pixels.type, zeros)

    def set(self, parameter, value):
        self.gl.BindTexture(self.bind_target, self.name)
        self.gl.TexParameteri(self.bind_target, parameter, value)

    def fill(self, data, stencil=0):
        pixels, rank = self.format, len(self.extents)
        self.gl.BindTexture(self.bind_target, self.name)
        region = (*[0] * rank, *self.extents[::-1])
        put = getattr(self.gl, f"TexSubImage{rank}D")
        put(self.target, self.level, *region, pixels.layout, pixels.type, pixels.encode(data, stencil))

    def read_stored(self, face=None, level=None):
        level = self.level if level is None else level
        stored = self.format.encode(np.zeros((*self._extents_at(level), self.format.channels)))
        with self.objects.context.desktop() as gl:
            gl.PixelStorei(GL.PACK_ALIGNMENT, 1)
            gl.BindTexture(self.bind_target, self.name)
            gl.GetTexImage(face or self.target, level, self.format.layout, self.format.type, stored)
            gl.BindTexture(self.bind_target, 0)
        return stored

    def attach(self, gl, point, layer=None):
        if layer is None:
            gl.FramebufferTexture2D(GL.FRAMEBUFFER, point, self.target, self.name, self.level)
        else:
            gl.FramebufferTextureLayer(GL.FRAMEBUFFER, point, self.name, self.level, layer)

    def delete(self):
        self.gl.delete("Textures", self.name)


class MultisampledTexture(_Image):
    target, level, attach = GL.TEXTURE_2D_MULTISAMPLE, 0, Texture.attach

    def __init__(self, objects, pixels, extents):
        super().__init__(objects, pixels, extents)
        self.name = objects.new("Textures")
        self.handle = gb.gl.Texture(self.name, self.target)
        self.gl.BindTexture(self.target, self.name)
        self.gl.TexStorage2DMultisample(self.target, 4, pixels.internal, *extents[::-1], 1)


class BufferTexture(_Image):
    def __init__(self, objects, pixels, extents):
        super().__init__(objects, pixels, extents)
        self.buffer = Buffer(objects, self._blank())
        self.fill, self.read_stored = self.buffer.fill, self.buffer.read
        self.name = objects.new("Textures")
        self.handle = gb.gl.Texture(self.name, GL.TEXTURE_BUFFER)
        self.gl.BindTexture(GL.TEXTURE_BUFFER, self.name)
        self.gl.TexBuffer(GL.TEXTURE_BUFFER, pixels.internal, self.buffer.name)

    def delete(self):
        self.gl.delete("Textures", self.name)


class Renderbuffer(_Image):
    def __init__(self, objects, pixels, extents, samples=0):
        super().__init__(objects, pixels, extents)
        self.name, self.samples = objects.new("Renderbuffers"), samples
        self.handle = gb.gl.Renderbuffer(self.name)
        self.define(extents)

    def define(self, extents):
        self.gl.BindRenderbuffer(GL.RENDERBUFFER, self.name)
        self.gl.RenderbufferStorageMultisample(GL.RENDERBUFFER, self.samples, self.format.internal, *extents[::-1])

    def attach(self, gl, point, layer=None):
        gl.FramebufferRenderbuffer(GL.FRAMEBUFFER, point, GL.RENDERBUFFER, self.name)

    def fill(self, data, stencil=0):
        gl, pixels = self.gl, self.format
        source = Texture(self.objects, pixels, GL.TEXTURE_2D, self.extents)
        source.fill(data, stencil)
        ends = self.objects.framebuffer(source), self.objects.framebuffer(self)
        gl.BindFramebuffer(GL.READ_FRAMEBUFFER, ends[0])
        gl.BindFramebuffer(GL.DRAW_FRAMEBUFFER, ends[1])
        planes = GL.DEPTH_BUFFER_BIT | GL.STENCIL_BUFFER_BIT if pixels.depth_bits else GL.COLOR_BUFFER_BIT
        gl.BlitFramebuffer(*(0, 0, *self.extents[::-1]) * 2, planes, GL.NEAREST)
        gl.BindFramebuffer(GL.FRAMEBUFFER, 0)

    def read_stored(self):
        stored, pixels = self._blank(), self.format
        with self.objects.context.desktop() as gl:
            framebuffer = gl.new("Framebuffers")
            gl.BindFramebuffer(GL.FRAMEBUFFER, framebuffer)
            self.attach(gl, attachment_point(pixels))
            gl.PixelStorei(GL.PACK_ALIGNMENT, 1)
            gl.ReadPixels(0, 0, *self.extents[::-1], pixels.layout, pixels.type, stored)
            gl.delete("Framebuffers", framebuffer)
        return stored

    def delete(self):
        self.gl.delete("Renderbuffers", self.name)


class Objects:
    """Makes objects in the current `context`, and deletes them all on `close`."""

    def __init__(self, context):
        self.context, self.gl = context, context.gl
        self._made = []
        self.gl.PixelStorei(GL.UNPACK_ALIGNMENT, 1)

    def new(self, kind):
        self._made.append((kind, self.gl.new(kind)))
        return self._made[-1][1]

    def buffer(self, data, flags=None):
        return Buffer(self, data, flags)

    def image(self, format="RGBA8", target="2d", extents=None, *, seed=0, **options):
        """A texture or renderbuffer, whose random contents are in `data`."""
        pixels, (enum, odd) = FORMATS[format], TARGETS[target]
        if target == "renderbuffer":
            image = Renderbuffer(self, pixels, extents or odd, **options)
        elif target == "buffer-texture":
            image = BufferTexture(self, pixels, extents or odd)
        else:
            image = Texture(self, pixels, enum, extents or odd, **options)
        if not options.get("samples"):
            image.data = image.random(seed)
            image.fill(image.data)
        return image

    def framebuffer(self, *images, layer=None):
        """The name of a complete framebuffer, left bound. Colour images are attached in order."""
        gl, name = self.gl, self.new("Framebuffers")
        gl.BindFramebuffer(GL.FRAMEBUFFER, name)
        for index, image in enumerate(images):
            image.attach(gl, attachment_point(image.format, index), layer)
        assert gl.CheckFramebufferStatus(GL.FRAMEBUFFER) == GL.FRAMEBUFFER_COMPLETE
        return name

    def program(self, **sources):
        """Link shaders given as `vertex=` and `fragment=`, or `compute=`, without their version lines."""
        gl = self.gl
        header = "#version 300 es\nprecision highp float; precision highp int;" if self.context.es else "#version 330"
        header = "#version 430" if "compute" in sources else header
        program = gl.CreateProgram()
        self._made.append(("Program", program))
        for stage, source in sources.items():
            shader = gl.CreateShader(getattr(GL, f"{stage.upper()}_SHADER"))
            gl.ShaderSource(shader, 1, (ctypes.c_char_p * 1)(f"{header}\n{source}".encode()), None)
            gl.CompileShader(shader)
            gl.AttachShader(program, shader)
            gl.DeleteShader(shader)
        gl.LinkProgram(program)
        assert gl.ask("GetProgramiv", program, GL.LINK_STATUS)
        return program

    def close(self):
        self.gl.UseProgram(0)
        while self._made:
            kind, name = self._made.pop()
            if kind != "Program":
                self.gl.delete(kind, name)
            elif self.gl.IsProgram(name):
                self.gl.DeleteProgram(name)

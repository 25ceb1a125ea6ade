"""A context's compute programs. On GPUs they far outrun pixel transfers."""

import ctypes
from functools import cached_property

from gfxbridge._core.errors import DriverError
from gfxbridge._ffi import TEXT
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.errors import delete, generate
from gfxbridge._graphics.gl.calls.features import COMPUTE_EXTENSIONS, get_integer
from gfxbridge._graphics.gl.state.driver import Driver


class Shaders:
    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._programs: dict[str, int] = {}

    @cached_property
    def largest_buffer(self) -> int:
        return min(get_integer(self.driver.gl, GL.MAX_SHADER_STORAGE_BLOCK_SIZE), (1 << 32) - (1 << 26))

    @cached_property
    def texture_units(self) -> int:
        """How many textures of a list one dispatch samples."""
        if not self.driver.features.unit_arrays:
            return 1
        return min(get_integer(self.driver.gl, GL.MAX_COMPUTE_TEXTURE_IMAGE_UNITS), 32)

    @cached_property
    def sampler(self) -> int:
        gl = self.driver.gl
        name = generate(gl.glGenSamplers)
        gl.glSamplerParameteri(name, GL.TEXTURE_MIN_FILTER, GL.NEAREST)
        gl.glSamplerParameteri(name, GL.TEXTURE_MAG_FILTER, GL.NEAREST)
        # A sampler that repeats makes a rectangle texture incomplete.
        for axis in (GL.TEXTURE_WRAP_S, GL.TEXTURE_WRAP_T):
            gl.glSamplerParameteri(name, axis, GL.CLAMP_TO_EDGE)
        if self.driver.features.undecoded_sampling:
            gl.glSamplerParameteri(name, GL.TEXTURE_SRGB_DECODE_EXT, GL.SKIP_DECODE_EXT)
        return name

    def program(self, text: str) -> int:
        if text not in self._programs:
            self._programs[text] = self._link(self._version() + text)
        return self._programs[text]

    def _version(self) -> str:
        features = self.driver.features
        if features.compute_by_extensions:
            names = [*COMPUTE_EXTENSIONS, *["GL_ARB_gpu_shader5"] * features.unit_arrays]
            return "#version 330" + "".join(f"\n#extension {name} : require" for name in names)
        return "#version 310 es\nprecision highp float;\nprecision highp int;" if features.es else "#version 430"

    def _link(self, source: str) -> int:
        gl = self.driver.gl
        shader, program = gl.glCreateShader(GL.COMPUTE_SHADER), gl.glCreateProgram()
        gl.glShaderSource(shader, 1, (TEXT * 1)(source.encode()), None)
        gl.glCompileShader(shader)
        gl.glAttachShader(program, shader)
        gl.glLinkProgram(program)
        linked, log = ctypes.c_int32(), ctypes.create_string_buffer(2048)
        gl.glGetProgramiv(program, GL.LINK_STATUS, ctypes.byref(linked))
        gl.glGetShaderInfoLog(shader, len(log), None, log)
        gl.glDeleteShader(shader)
        if not linked.value:
            gl.glDeleteProgram(program)
            raise DriverError(f"The GL driver refused a compute shader: {log.value.decode(errors='replace')}")
        return int(program)

    def delete(self) -> None:
        gl = self.driver.gl
        while self._programs:
            gl.glDeleteProgram(self._programs.popitem()[1])
        if "sampler" in vars(self):
            delete(gl.glDeleteSamplers, vars(self).pop("sampler"))

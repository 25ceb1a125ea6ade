"""The GL functions and constants that shaders need."""

import ctypes
from collections.abc import Callable
from typing import Any

from gfxbridge._ffi import BYTE, I32, PTR, TEXT, U32, Signatures

TRIANGLES, COLOR_BUFFER_BIT, ALL_BARRIER_BITS, WRITE_ONLY = 4, 0x4000, 0xFFFFFFFF, 0x88B9
VERTEX_SHADER, FRAGMENT_SHADER, COMPUTE_SHADER = 0x8B31, 0x8B30, 0x91B9
COMPILE_STATUS, LINK_STATUS, ACTIVE_UNIFORMS = 0x8B81, 0x8B82, 0x8B86
FRAMEBUFFER, COLOR_ATTACHMENT0 = 0x8D40, 0x8CE0
TEXTURE0, TEXTURE_2D, TEXTURE_2D_ARRAY = 0x84C0, 0x0DE1, 0x8C1A
TEXTURE_MAG_FILTER, TEXTURE_MIN_FILTER, LINEAR = 0x2800, 0x2801, 0x2601
TEXTURE_WRAP_S, TEXTURE_WRAP_T = 0x2802, 0x2803
CLAMP_TO_EDGE, REPEAT, MIRRORED_REPEAT = 0x812F, 0x2901, 0x8370
TEXTURE_SWIZZLE_G, TEXTURE_SWIZZLE_B, RED = 0x8E43, 0x8E44, 0x1903
R8, RG8, RGBA8, R32F, RG32F, RGBA32F = 0x8229, 0x822B, 0x8058, 0x822E, 0x8230, 0x8814
MAX_TEXTURE_SIZE, MAX_ARRAY_TEXTURE_LAYERS, NUM_EXTENSIONS, EXTENSIONS = 0x0D33, 0x88FF, 0x821D, 0x1F03

MATRIX_SHAPES = ("2", "3", "4", "2x3", "2x4", "3x2", "3x4", "4x2", "4x3")

SIGNATURES: Signatures = {
    **{f"glGen{kind}": (None, I32, PTR) for kind in ("Textures", "Framebuffers", "VertexArrays")},
    **{f"glGet{kind}iv": (None, U32, U32, PTR) for kind in ("Shader", "Program")},
    **{f"glGet{kind}InfoLog": (None, U32, I32, PTR, PTR) for kind in ("Shader", "Program")},
    **{f"glUniform{count}{kind}v": (None, I32, I32, PTR) for count in range(1, 5) for kind in ("f", "i", "ui")},
    **{f"glUniformMatrix{shape}fv": (None, I32, I32, BYTE, PTR) for shape in MATRIX_SHAPES},
    "glGetError": (U32,),
    "glGetIntegerv": (None, U32, PTR),
    "glGetStringi": (TEXT, U32, U32),
    "glCreateShader": (U32, U32),
    "glShaderSource": (None, U32, I32, PTR, PTR),
    "glCompileShader": (None, U32),
    "glCreateProgram": (U32,),
    "glAttachShader": (None, U32, U32),
    "glLinkProgram": (None, U32),
    "glUseProgram": (None, U32),
    "glGetActiveUniform": (None, U32, U32, I32, PTR, PTR, PTR, PTR),
    "glGetUniformLocation": (I32, U32, TEXT),
    "glUniform1i": (None, I32, I32),
    "glDeleteTextures": (None, I32, PTR),
    "glActiveTexture": (None, U32),
    "glBindTexture": (None, U32, U32),
    "glTexParameteri": (None, U32, U32, I32),
    "glTexStorage2D": (None, U32, I32, U32, I32, I32),
    "glTexStorage3D": (None, U32, I32, U32, I32, I32, I32),
    "glTextureView": (None, *[U32] * 8),
    "glBindImageTexture": (None, U32, U32, I32, BYTE, I32, U32, U32),
    "glDispatchCompute": (None, U32, U32, U32),
    "glMemoryBarrier": (None, U32),
    "glBindVertexArray": (None, U32),
    "glBindFramebuffer": (None, U32, U32),
    "glFramebufferTexture2D": (None, U32, U32, U32, U32, I32),
    "glViewport": (None, I32, I32, I32, I32),
    "glClear": (None, U32),
    "glDrawArrays": (None, U32, I32, I32),
}


def answer(function: Callable[..., None], *arguments: Any) -> int:
    """The one integer that `function` writes to its last argument."""
    value = I32()
    function(*arguments, ctypes.byref(value))
    return value.value

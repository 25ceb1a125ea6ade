"""What a GL context can do, and which device it runs on."""

import ctypes
import re

from gfxbridge._core.errors import ContextError
from gfxbridge._core.identity import Adapter
from gfxbridge._ffi import Functions
from gfxbridge._graphics.gl.calls import enums as GL

_SOFTWARE = re.compile("llvmpipe|softpipe|swrast|swiftshader|basic render|gdi generic", re.IGNORECASE)
_ZINK = b"zink"
# What our compute shaders need beyond GLSL 3.30.
COMPUTE_EXTENSIONS = (
    "GL_ARB_compute_shader",
    "GL_ARB_explicit_uniform_location",
    "GL_ARB_shader_image_load_store",
    "GL_ARB_shader_storage_buffer_object",
    "GL_ARB_shading_language_420pack",
    "GL_ARB_shading_language_packing",
)


def get_integer(gl: Functions, parameter: int) -> int:
    value = ctypes.c_int64()
    gl.glGetInteger64v(parameter, ctypes.byref(value))
    return value.value


class Features:
    def __init__(self, gl: Functions) -> None:
        self.version_text = (gl.glGetString(GL.VERSION) or b"").decode(errors="replace")
        self.es = self.version_text.startswith("OpenGL ES")
        self.is_mesa = "Mesa" in self.version_text
        renderer = gl.glGetString(GL.RENDERER) or b""
        self.is_llvmpipe = renderer.startswith(b"llvmpipe")
        self.is_zink = renderer.startswith(_ZINK)
        numbers = re.search(r"(\d+)\.(\d+)", self.version_text)
        self.version = (int(numbers[1]), int(numbers[2])) if numbers else (0, 0)
        if not self._since((3, 3), (3, 0)):
            raise ContextError(
                f'The current context is OpenGL "{self.version_text}". Ask for OpenGL 3.3 or ES 3.0, or later.'
            )
        count = get_integer(gl, GL.NUM_EXTENSIONS)
        self.extensions = frozenset((gl.glGetStringi(GL.EXTENSIONS, i) or b"").decode() for i in range(count))
        has = self.extensions.__contains__

        profile = 0 if self.es else get_integer(gl, GL.CONTEXT_PROFILE_MASK)
        # Some drivers name no profile for a context that was made without asking for a version.
        self.compatibility = bool(
            profile & GL.CONTEXT_COMPATIBILITY_PROFILE_BIT if profile else has("GL_ARB_compatibility")
        )
        flags = get_integer(gl, GL.CONTEXT_FLAGS) if self._since((3, 0), (3, 2)) else 0
        self.reports_errors = not flags & GL.CONTEXT_FLAG_NO_ERROR_BIT
        self.direct_state_access = self._since((4, 5)) or has("GL_ARB_direct_state_access")
        self.sub_image_reads = self._since((4, 5)) or has("GL_ARB_get_texture_sub_image")
        # NVIDIA gives a program that asks for 3.3, as moderngl does, just that version, and the rest as extensions.
        self.compute_by_extensions = not self._since((4, 3), (3, 0)) and all(
            map(has, (*COMPUTE_EXTENSIONS, "GL_ARB_transform_feedback2"))
        )
        in_core = self._since((4, 3), (3, 1)) and (self.es or has("GL_ARB_compute_shader"))
        self.compute_shaders = in_core or self.compute_by_extensions
        # Whether a shader can choose among many units, which one call can bind.
        self.unit_arrays = self._since((4, 4)) or (has("GL_ARB_multi_bind") and has("GL_ARB_gpu_shader5"))
        self.undecoded_sampling = has("GL_EXT_texture_sRGB_decode")
        self.memory_barriers = self._since((4, 2), (3, 1)) or has("GL_ARB_shader_image_load_store")
        self.image_copies = self._since((4, 3), (3, 2)) or has("GL_ARB_copy_image")
        # GL promises image copies between multisampled images. We rely on them only where we have seen them work.
        is_seen = "NVIDIA" in self.version_text or self.is_llvmpipe
        self.sample_copies = self.image_copies and is_seen and not self.es
        self.buffer_textures = self._since((3, 1), (3, 2))
        self.buffer_texture_ranges = self._since((4, 3), (3, 2)) or any(
            map(has, ("GL_ARB_texture_buffer_range", "GL_EXT_texture_buffer", "GL_OES_texture_buffer"))
        )
        self.buffer_storage = self._since((4, 4)) or has("GL_ARB_buffer_storage") or has("GL_EXT_buffer_storage")
        self.texture_storage = self._since((4, 2), (3, 0)) or has("GL_ARB_texture_storage")
        self.texture_views = self._since((4, 3)) or has("GL_ARB_texture_view")
        self.depth_reads = not self.es or (has("GL_NV_read_depth") and has("GL_NV_read_depth_stencil"))
        self.level_queries = self._since((3, 3), (3, 1))
        self.layered_attachments = (
            self._since((3, 2), (3, 2)) or has("GL_EXT_geometry_shader") or has("GL_OES_geometry_shader")
        )
        self.stencil_texturing = self._since((4, 3), (3, 1)) or has("GL_ARB_stencil_texturing")
        self.stencil_textures = self._since((4, 4), (3, 2)) or any(
            map(has, ("GL_ARB_texture_stencil8", "GL_OES_texture_stencil8"))
        )
        self.stencil_reads = not self.es or has("GL_NV_read_stencil")
        self.float_filtering = not self.es or has("GL_OES_texture_float_linear")
        self.sixteen_bit_colour = not self.es or has("GL_EXT_texture_norm16")
        # Otherwise a framebuffer is incomplete if its read or draw buffer is missing, however it is bound.
        self.optional_colour_buffers = self._since((4, 1), (3, 0)) or has("GL_ARB_ES2_compatibility")
        self.debug_output = self._since((4, 3), (3, 2)) or has("GL_KHR_debug")
        es_arrays = self._since((99, 0), (3, 2)) and (has("GL_OES_viewport_array") or has("GL_NV_viewport_array"))
        self.viewport_arrays = self._since((4, 1)) or has("GL_ARB_viewport_array") or es_arrays
        self.srgb_switch = not self.es or has("GL_EXT_sRGB_write_control")
        self.imaging = self.compatibility and has("GL_ARB_imaging")
        self.pipeline_statistics = self._since((4, 6)) or has("GL_ARB_pipeline_statistics_query")
        self.program_pipelines = self._since((4, 1), (3, 1)) or has("GL_ARB_separate_shader_objects")
        # The suffix of its functions, or None.
        self.conditional_rendering = "" if not self.es else "NV" if has("GL_NV_conditional_render") else None
        self.subroutine_stages: list[int] = []
        if self._since((4, 0)) or has("GL_ARB_shader_subroutine"):
            self.subroutine_stages += GL.VERTEX_SHADER, GL.GEOMETRY_SHADER, GL.FRAGMENT_SHADER, GL.COMPUTE_SHADER
            if self._since((4, 0)) or has("GL_ARB_tessellation_shader"):
                self.subroutine_stages += GL.TESS_CONTROL_SHADER, GL.TESS_EVALUATION_SHADER

    def has_texture_target(self, target: int) -> bool:
        if not self.es:
            return True
        return {
            GL.TEXTURE_1D: False,
            GL.TEXTURE_1D_ARRAY: False,
            GL.TEXTURE_RECTANGLE: False,
            GL.TEXTURE_BUFFER: self.buffer_texture_ranges,
            GL.TEXTURE_2D_MULTISAMPLE: self.version >= (3, 1),
            GL.TEXTURE_2D_MULTISAMPLE_ARRAY: self.version >= (3, 2)
            or "GL_OES_texture_storage_multisample_2d_array" in self.extensions,
        }.get(target, True)

    def _since(self, desktop: tuple[int, int], es: tuple[int, int] = (99, 0)) -> bool:
        return self.version >= (es if self.es else desktop)


def uuids(gl: Functions, features: Features) -> tuple[bytes, bytes] | None:
    """The device's and the driver's UUID."""
    if not features.extensions & {"GL_EXT_memory_object", "GL_EXT_semaphore"}:
        return None
    if features.is_mesa and features.es and features.version < (3, 2):
        return None  # It lists the extensions there, but refuses their calls.
    device, driver = ctypes.create_string_buffer(16), ctypes.create_string_buffer(16)
    gl.glGetUnsignedBytei_vEXT(GL.DEVICE_UUID_EXT, 0, device)
    gl.glGetUnsignedBytevEXT(GL.DRIVER_UUID_EXT, driver)
    return device.raw, driver.raw


def identify(gl: Functions, features: Features, pci: str | None) -> Adapter:
    name = (gl.glGetString(GL.RENDERER) or b"").decode(errors="replace")
    identifiers = uuids(gl, features)
    luid = node_mask = None
    if identifiers and features.extensions & {"GL_EXT_memory_object_win32", "GL_EXT_semaphore_win32"}:
        value = ctypes.create_string_buffer(8)
        gl.glGetUnsignedBytevEXT(GL.DEVICE_LUID_EXT, value)
        luid, node_mask = value.raw, get_integer(gl, GL.DEVICE_NODE_MASK_EXT)
    uuid = identifiers[0] if identifiers else None
    return Adapter(name, not _SOFTWARE.search(name), uuid, pci, luid, node_mask)

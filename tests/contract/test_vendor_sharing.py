"""The habits of Intel's, AMD's and Mesa's cl_khr_gl_sharing, as their sources show them. Stand-ins play them."""

from contextlib import closing
from unittest import mock

import pyopencl as cl
import pytest
from support import enums as GL
from support.desktop import ROOT, python
from support.formats import assert_same_bits, random_array
from support.standins import SharesWithGL
from support.trips import where_it_exists

from gfxbridge._compute.opencl.api import OpenCL
from gfxbridge._compute.opencl.devices import list_devices
from gfxbridge._compute.opencl.native import is_graphics_device
from gfxbridge._graphics.gl.context import GLContext

pytestmark = pytest.mark.only(lambda case: not case.gpu and not case.sides)
on_egl = pytest.mark.only(lambda case: case.binding == "egl")

_REFERENCE_COUNT, _INVALID_CONTEXT, _INVALID_SHARE_GROUP = 0x1105, -34, -1000
_ARRAY_BUFFER, _ARRAY_BUFFER_BINDING, _TEXTURE_BINDING_2D, _RENDERBUFFER_BINDING = 0x8892, 0x8894, 0x8069, 0x8CA7


class Intel(SharesWithGL):
    """Gives a GL name the `cl_mem` that it last had, for as long as anyone holds that."""

    vendor = "Intel(R) Corporation"
    extensions = "cl_khr_gl_sharing cl_khr_gl_event"

    def __init__(self, gl):
        super().__init__(gl)
        self.by_name = {}

    def clCreateFromGLBuffer(self, context, flags, name, error):
        if name in self.by_name:
            self.real.clRetainMemObject(self.by_name[name])
        else:
            self.by_name[name] = super().clCreateFromGLBuffer(context, flags, name, error)
        return self.by_name[name]

    def clReleaseMemObject(self, handle):
        if self.real.number("clGetMemObjectInfo", handle, _REFERENCE_COUNT) > 1:
            return self.real.clReleaseMemObject(handle)
        self.by_name = {name: each for name, each in self.by_name.items() if each != handle}
        return super().clReleaseMemObject(handle)


class AMD(SharesWithGL):
    """Leaves bound whatever it has inspected."""

    vendor = "Advanced Micro Devices, Inc."

    def clCreateFromGLBuffer(self, context, flags, name, error):
        self._gl.BindBuffer(_ARRAY_BUFFER, name)
        return super().clCreateFromGLBuffer(context, flags, name, error)

    def clCreateFromGLTexture(self, context, flags, target, level, name, error):
        self._gl.BindTexture(target, name)
        return super().clCreateFromGLTexture(context, flags, target, level, name, error)

    def clCreateFromGLRenderbuffer(self, context, flags, name, error):
        self._gl.BindRenderbuffer(GL.RENDERBUFFER, name)
        return super().clCreateFromGLRenderbuffer(context, flags, name, error)

    def _keeping_the_texture(self, hand_off, arguments):
        """The oracle binds a texture to copy it, which is no habit of the driver's."""
        bound = self._gl.ask("GetIntegerv", _TEXTURE_BINDING_2D)
        code = hand_off(*arguments)
        self._gl.BindTexture(GL.TEXTURE_2D, bound)
        return code

    def clEnqueueAcquireGLObjects(self, *arguments):
        return self._keeping_the_texture(super().clEnqueueAcquireGLObjects, arguments)

    def clEnqueueReleaseGLObjects(self, *arguments):
        return self._keeping_the_texture(super().clEnqueueReleaseGLObjects, arguments)


class Rusticl(SharesWithGL):
    vendor = "Mesa/X.org"


_IN_A_NEW_PROCESS = """
import ctypes, sys
import moderngl
from gfxbridge._compute.opencl import gl_symbols
from gfxbridge._compute.opencl.api import OpenCL
from gfxbridge._compute.opencl.devices import list_devices
from gfxbridge._compute.opencl.native import can_share
from gfxbridge._graphics.gl.context import GLContext
from support.calls import Calls
from support.standins import SharesWithGL

class LooksGLUp(SharesWithGL):
    is_rocm = "ROCm" in sys.argv
    vendor = "Advanced Micro Devices, Inc." if is_rocm else "Intel(R) Corporation"

    def clGetGLContextInfoKHR(self, *arguments):
        process = ctypes.CDLL(None)
        found = [hasattr(process, name) for name in ("glGetString", "eglGetProcAddress", "__egl_Main")]
        # Only Mesa's own library has the last.
        if found != [True, True, self.is_rocm] or not process.glGetString(0x1F00):
            process.abort()
        return super().clGetGLContextInfoKHR(*arguments)

context = moderngl.create_context(standalone=True, backend="egl")
graphics = GLContext(1)
driver = LooksGLUp(Calls(graphics.binding.resolve))
if "no library" in sys.argv:
    gl_symbols._WINDOW_SYSTEMS = ()
if "no context" in sys.argv:
    ctypes.CDLL("libEGL.so.1").eglReleaseThread()
    print(can_share(list_devices(OpenCL(driver._resolve))[0], graphics.native))
else:
    with driver.connect() as bridge:
        print(bridge.share(context.buffer(reserve=16)).route)
"""


@on_egl
@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("Intel", "native (copies: none)"),
        ("ROCm", "native (copies: none)"),
        ("no library", "looks for eglGetProcAddress"),
        ("no context", "False"),
    ],
)
def test_a_driver_that_looks_gl_up_in_the_global_symbols(case, expected):
    result = python("-c", _IN_A_NEW_PROCESS, case, cwd=ROOT / "tests")
    assert result.returncode == 0, result.stderr
    assert expected in result.stdout


@pytest.mark.parametrize("code", [_INVALID_CONTEXT, _INVALID_SHARE_GROUP])
def test_another_maker_s_gl_is_named_as_the_cause(objects, code):
    class Refuses(SharesWithGL):
        def clGetGLContextInfoKHR(self, *_):
            return code

    with Refuses(objects.gl).connect() as bridge:
        assert "put both on one GPU" in bridge.share(objects.buffer(random_array(8)).handle).route.reason


def test_a_function_of_the_dispatch_table_is_not_asked_of_the_loader(objects):
    """Inside a layer, the loader's answer is the top of the chain, so the layer would call itself for ever."""
    asked = []

    class Loader(SharesWithGL):
        def clGetExtensionFunctionAddressForPlatform(self, platform, name):
            asked.append(name)
            return super().clGetExtensionFunctionAddressForPlatform(platform, name)

    with Loader(objects.gl).connect() as bridge:
        assert bridge.share(objects.buffer(random_array(8)).handle).route.name == "native"
    assert b"clGetGLContextInfoKHR" not in asked


def give_new_storage(gl, buffer, data):
    gl.BindBuffer(GL.COPY_WRITE_BUFFER, buffer.handle.name)
    gl.BufferData(GL.COPY_WRITE_BUFFER, data.nbytes, data, GL.DYNAMIC_DRAW)
    gl.BindBuffer(GL.COPY_WRITE_BUFFER, 0)


def contents(shared):
    with shared.acquire() as view:
        return view.get()


def test_close_lets_go_of_the_driver_s_memory_although_a_view_is_kept(objects):
    buffer, later, driver = objects.buffer(random_array(16, "u1")), random_array(48, "u1"), Intel(objects.gl)
    with driver.connect() as bridge:
        first = bridge.share(buffer.handle, route="native")
        with first.acquire() as kept:
            assert_same_bits(kept.get(), random_array(16, "u1"))
        first.close()
        give_new_storage(objects.gl, buffer, later)
        assert_same_bits(contents(bridge.share(buffer.handle, route="native")), later)
    assert not driver.by_name


@pytest.mark.parametrize("closed", [False, True])
def test_a_name_whose_old_memory_is_still_held_takes_another_route(objects, closed):
    buffer, later, driver = objects.buffer(random_array(16, "u1")), random_array(48, "u1"), Intel(objects.gl)
    with driver.connect() as bridge:
        first = bridge.share(buffer.handle, route="native")
        with first.acquire() as view:
            own = cl.Buffer.from_int_ptr(view.base_data.int_ptr)
        if closed:
            first.close()
        give_new_storage(objects.gl, buffer, later)
        second = bridge.share(buffer.handle)
        assert "an earlier share of GL buffer" in second.route.reason
        assert_same_bits(contents(second), later)
        for each in first, second:
            each.close()
        own.release()
        assert_same_bits(contents(bridge.share(buffer.handle, route="native")), later)


@pytest.mark.parametrize(("vendor", "waits"), [(Intel.vendor, 1), (AMD.vendor, 0)])
def test_intel_s_gl_event_is_not_trusted_to_wait_for_gl(objects, vendor, waits):
    driver = Intel(objects.gl)
    driver.vendor = vendor
    with driver.connect() as bridge:
        shared = bridge.share(objects.buffer(random_array(8)).handle, route="native")
        with mock.patch.object(GLContext, "finish", autospec=True) as finish, shared.acquire():
            assert finish.call_count == waits


@on_egl
@pytest.mark.parametrize(("target", "image"), [("2d", False), ("2d", True), ("renderbuffer", True)])
def test_the_program_s_bindings_survive_amd_s_driver(objects, target, image):
    gl, shown = objects.gl, objects.image(target=target)
    own = objects.buffer(random_array(8)), objects.image(), objects.image(target="renderbuffer")
    names = [each.handle.name for each in own]
    with AMD(gl, shown).connect() as bridge:
        gl.BindBuffer(_ARRAY_BUFFER, names[0])
        gl.BindTexture(GL.TEXTURE_2D, names[1])
        gl.BindRenderbuffer(GL.RENDERBUFFER, names[2])
        bridge.share(shown.handle, image=image, route="native")
        queries = _ARRAY_BUFFER_BINDING, _TEXTURE_BINDING_2D, _RENDERBUFFER_BINDING
        assert [gl.ask("GetIntegerv", query) for query in queries] == names


@pytest.mark.parametrize(
    ("kind", "agrees", "matches"), [(AMD, True, True), (AMD, False, False), (Rusticl, True, False)]
)
def test_amd_s_own_answer_matches_its_device(objects, kind, agrees, matches):
    class Driver(kind):
        def clGetGLContextInfoKHR(self, *arguments):
            return super().clGetGLContextInfoKHR(*arguments) if agrees else _INVALID_SHARE_GROUP

    driver = Driver(objects.gl)
    with closing(GLContext(1)) as graphics:
        device = list_devices(OpenCL(driver._resolve))[0]
        assert is_graphics_device(device, graphics.adapter, graphics.native) == matches


@where_it_exists
@pytest.mark.parametrize("format", ["RGBA8"])
@pytest.mark.parametrize("target", ["2d", "cube-face"])
def test_rusticl_copies_a_cube_s_face(objects, target, format):
    image = objects.image(format, target)
    with Rusticl(objects.gl, image).connect() as bridge:
        shared = bridge.share(image.handle, image=True, route="native")
        assert shared.route.copies == ("device" if target == "cube-face" else "none")
        image.format.assert_same(shared.read().get(), image.data)

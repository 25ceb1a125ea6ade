"""PyOpenCL's GL names, used as programs written for a GL build of it use them."""

import ctypes
import sys

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools
import pytest
from support import enums as GL
from support.desktop import python, the_desktop

from gfxbridge import compat
from gfxbridge.compat._pyopencl import patching
from gfxbridge.khr import _edge

WORDS = np.arange(16, dtype="u4")


@pytest.fixture(scope="module", autouse=True)
def installed():
    """Installs, and afterwards puts PyOpenCL back as it was for the other suites."""
    owners = cl, cl.tools, cl.Context, cl.Device, cl.Platform, cl.Event
    before = {each: dict(vars(each)) for each in (*owners, cl.context_properties, cl.gl_context_info, cl.status_code)}
    assert not cl.have_gl(), "These tests are about the stock wheel."
    compat.install()
    compat.install()
    yield
    for owner, names in before.items():
        for name, value in list(vars(owner).items()):
            if name not in names and not isinstance(value, type(sys)):
                delattr(owner, name)
            elif name in names and value is not names[name]:
                setattr(owner, name, names[name])
    patching.patch.cache_clear()


@pytest.fixture
def properties(context):
    return [(cl.context_properties.PLATFORM, cl.get_platforms()[0]), *cl.tools.get_gl_sharing_context_properties()]


@pytest.fixture
def queue(objects, properties):
    return cl.CommandQueue(cl.Context(properties=properties))


def test_the_names_and_numbers_are_pyopencls():
    assert cl.have_gl()
    keys = ["GL_CONTEXT", "EGL_DISPLAY", "GLX_DISPLAY", "WGL_HDC", "CGL_SHAREGROUP"]
    assert [getattr(cl.context_properties, f"{key}_KHR") for key in keys] == list(range(0x2008, 0x200D))
    kinds = ["BUFFER", "TEXTURE2D", "TEXTURE3D", "RENDERBUFFER"]
    assert [cl.gl_object_type.to_string(value) for value in range(0x2000, 0x2004)] == kinds
    assert (cl.gl_texture_info.TEXTURE_TARGET, cl.gl_texture_info.MIPMAP_LEVEL) == (0x2004, 0x2005)


def test_devices_and_platforms_list_the_extension_once():
    platform = cl.get_platforms()[0]
    device = platform.get_devices()[0]
    for listed in (platform.extensions, device.extensions, device.get_info(cl.device_info.EXTENSIONS)):
        assert listed.split().count("cl_khr_gl_sharing") == 1
    for owner in (platform, device):
        versions = [each.version for each in owner.extensions_with_version if each.name == "cl_khr_gl_sharing"]
        assert versions == [0x400000]


def test_contexts_are_still_pyopencls_own(properties):
    devices, (_, handle) = cl.get_platforms()[0].get_devices()[:1], properties[1]
    spelled = [properties[0], (properties[1][0], ctypes.cast(handle, ctypes.POINTER(ctypes.c_int))), properties[2]]
    shared, plain = cl.Context(devices, spelled), cl.Context(devices)
    assert shared.properties == properties and cl.CommandQueue(shared).context.properties == properties
    assert type(shared) is type(plain) is type(cl.Context.from_int_ptr(plain.int_ptr))
    assert isinstance(cl.create_some_context(interactive=False), cl.Context) and not isinstance(devices[0], cl.Context)

    class Derived(cl.Context):
        answer = 42

    assert issubclass(Derived, cl.Context) and (Derived(devices).answer, Derived(devices).devices) == (42, devices)


def test_the_devices_of_a_gl_context_are_found(properties):
    platform, info = properties[0][1], cl.gl_context_info
    assert cl.get_gl_context_info_khr(properties, info.DEVICES_FOR_GL_CONTEXT_KHR) == platform.get_devices()
    current = cl.get_gl_context_info_khr(properties[1:], info.CURRENT_DEVICE_FOR_GL_CONTEXT_KHR, platform)
    assert current == platform.get_devices()[0]


def test_a_buffer_backs_an_array(queue, objects):
    source = objects.buffer(WORDS)
    buffer = cl.GLBuffer(queue.context, cl.mem_flags.READ_WRITE, np.uint32(source.name))
    acquired = cl.enqueue_acquire_gl_objects(queue, [buffer])
    cl.array.Array(queue, WORDS.shape, WORDS.dtype, data=buffer).fill(7)
    released = cl.enqueue_release_gl_objects(queue, mem_objects=[buffer], wait_for=[acquired])
    assert (source.read() == 7).all()
    assert (acquired.command_type, released.get_info(cl.event_info.COMMAND_TYPE)) == (0x11FF, 0x1200)
    assert cl.enqueue_marker(queue).command_type == cl.command_type.MARKER
    assert isinstance(buffer, cl.GLBuffer) and isinstance(buffer, cl.MemoryObject)
    assert (buffer.get_gl_object_info(), buffer.gl_object) == ((cl.gl_object_type.BUFFER, source.name), source.name)
    assert (buffer.flags, buffer.size, buffer.reference_count) == (cl.mem_flags.READ_WRITE, WORDS.nbytes, 1)


@pytest.mark.parametrize(("target", "dims"), [("2d", 2), ("3d", 3), ("2d", None), ("renderbuffer", None)])
def test_images_go_both_ways(queue, objects, target, dims):
    source = objects.image(target=target)
    if target == "renderbuffer":
        image = cl.GLRenderBuffer(queue.context, cl.mem_flags.READ_WRITE, bufobj=source.name)
    else:
        image = cl.GLTexture(queue.context, cl.mem_flags.READ_WRITE, source.target, 0, source.name, dims)
        assert image.get_gl_texture_info(cl.gl_texture_info.TEXTURE_TARGET) == source.target
    assert (image.shape, image.gl_object) == (source.extents[::-1], source.name)
    seen, whole = np.empty_like(source.data), {"origin": (0,) * len(image.shape), "region": image.shape}
    cl.enqueue_acquire_gl_objects(queue, [image])
    cl.enqueue_copy(queue, seen, image, **whole)
    cl.enqueue_copy(queue, image, ~seen, **whole)
    cl.enqueue_release_gl_objects(queue, [image])
    source.assert_holds(~source.data)


def labelled(base):
    """A subclass of a GL class, with arguments and attributes of its own."""

    class Labelled(base):
        def __init__(self, label, context, *arguments):
            self.label = label
            super().__init__(context, cl.mem_flags.READ_WRITE, *arguments)

    return Labelled


def test_a_subclass_of_glbuffer_chooses_its_own_arguments(queue, objects):
    source = objects.buffer(WORDS)
    buffer = labelled(cl.GLBuffer)("mine", queue.context, source.name)
    assert (buffer.label, buffer.size, buffer.gl_object) == ("mine", WORDS.nbytes, source.name)
    cl.enqueue_acquire_gl_objects(queue, [buffer])
    cl.array.Array(queue, WORDS.shape, WORDS.dtype, data=buffer).fill(7).finish()
    cl.enqueue_release_gl_objects(queue, [buffer])
    assert (source.read() == 7).all()
    handle = buffer.int_ptr
    buffer.release()
    assert handle not in _edge.registry().records


@pytest.mark.parametrize("target", ["3d", "renderbuffer"])
def test_a_subclass_of_an_image_class_does_too(queue, objects, target):
    source = objects.image(target=target)
    base, where = (cl.GLTexture, (source.target, 0)) if target == "3d" else (cl.GLRenderBuffer, ())
    image = labelled(base)("mine", queue.context, *where, source.name)
    cl.enqueue_acquire_gl_objects(queue, [image])
    cl.enqueue_copy(queue, image, ~source.data, origin=(0,) * len(image.shape), region=image.shape)
    cl.enqueue_release_gl_objects(queue, [image])
    source.assert_holds(~source.data)


def test_a_subclass_may_choose_them_in_new_or_not_at_all(queue, objects):
    class Early(cl.GLBuffer):
        def __new__(cls, name):
            return super().__new__(cls, queue.context, cl.mem_flags.READ_ONLY, name)

    class Plain(cl.GLBuffer):
        pass

    early, plain = Early(objects.buffer(WORDS).name), Plain(queue.context, 1, bufobj=objects.buffer(WORDS[:2]).name)
    assert (type(early), early.flags, early.size) == (Early, cl.mem_flags.READ_ONLY, WORDS.nbytes)
    assert (type(plain), plain.size) == (Plain, 8)


def test_a_user_event_holds_a_release_up_until_it_is_set(queue, objects):
    source, gate = objects.buffer(WORDS), cl.UserEvent(queue.context)
    buffer = cl.GLBuffer(queue.context, cl.mem_flags.READ_WRITE, source.name)
    cl.enqueue_acquire_gl_objects(queue, [buffer])
    cl.enqueue_fill_buffer(queue, buffer, np.uint32(3), 0, WORDS.nbytes)
    assert cl.enqueue_release_gl_objects(queue, [buffer], [gate]).command_execution_status > 0
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert (source.read() == 3).all()


def test_failures_are_pyopencls_exceptions(queue, properties):
    for call, routine, code in (
        (lambda: cl.GLBuffer(queue.context, 1, 987654), "clCreateFromGLBuffer", -60),
        (lambda: cl.GLTexture(queue.context, 1, GL.TEXTURE_3D, 0, 1, 2), "clCreateFromGLTexture2D", -30),
        (lambda: cl.GLTexture(queue.context, 1, GL.TEXTURE_2D, 0, 1, 4), "GLTexture", -30),
        (lambda: cl.Context(properties=properties[:2]), "Context", -1000),
        (lambda: cl.Context(queue.context.devices, properties, cl.device_type.ALL), "Context", -30),
        (lambda: cl.enqueue_acquire_gl_objects(queue, [queue]), "clEnqueueAcquireGLObjects", -38),
    ):
        with pytest.raises(cl.LogicError) as caught:
            call()
        assert (caught.value.routine, caught.value.code) == (routine, code)
        assert cl.status_code.to_string(code) in str(caught.value)


_SCRIPT = """
import sys
import glfw, numpy as np
from OpenGL import GL, GLX
from pyopencl import GLBuffer
import pyopencl as cl
import neighbour

glfw.init()
glfw.make_context_current(glfw.create_window(32, 32, "", None, None))
keys = cl.context_properties
context = cl.Context(properties=[
    (keys.GL_CONTEXT_KHR, GLX.glXGetCurrentContext()), (keys.GLX_DISPLAY_KHR, GLX.glXGetCurrentDisplay())])
name, queue = GL.glGenBuffers(1), cl.CommandQueue(context)
GL.glBindBuffer(GL.GL_ARRAY_BUFFER, name)
GL.glBufferData(GL.GL_ARRAY_BUFFER, 3, None, GL.GL_STATIC_DRAW)
buffer = GLBuffer(context, cl.mem_flags.WRITE_ONLY, name)
cl.enqueue_acquire_gl_objects(queue, [buffer])
cl.enqueue_copy(queue, buffer, b"abc")
cl.enqueue_release_gl_objects(queue, [buffer])
print(__name__, sys.argv[1:], bytes(GL.glGetBufferSubData(GL.GL_ARRAY_BUFFER, 0, 3)))
glfw.terminate()
sys.exit(5)
"""


def test_run_gives_an_unchanged_glx_script_the_names(tmp_path):
    (tmp_path / "script.py").write_text(_SCRIPT)
    (tmp_path / "neighbour.py").touch()
    result = python("-m", "gfxbridge", "run", tmp_path / "script.py", "--env", "a b", display=the_desktop().display)
    assert (result.returncode, result.stdout, result.stderr) == (5, "__main__ ['--env', 'a b'] b'abc'\n", "")


def test_a_scripts_own_failure_is_shown_as_python_would(tmp_path):
    (tmp_path / "script.py").write_text("1 / 0")
    result = python("-m", "gfxbridge", "run", "script.py", cwd=tmp_path)
    assert result.returncode == 1 and result.stderr.endswith("ZeroDivisionError: division by zero\n")
    assert result.stderr.count('File "') == 1

"""Workers forked from a process that used OpenCL without us."""

import pytest
from support.desktop import python

from khr.helpers import ON_CPU

_PROGRAM = """
import ctypes, hashlib, os, threading
import numpy as np, pyopencl as cl

def start(turns=1):
    global context  # Intel's queues do not keep theirs alive.
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    source = "kernel void spin(volatile global int *word, int turns) {{ while (turns--) *word; }}"
    spin = cl.Program(queue.context, source).build().spin
    spin(queue, (256,), (1,), cl.Buffer(queue.context, 1, 4), np.int32(turns))
    queue.flush()
    return queue

def keep_a_lock():
    # PoCL calls a context's destructor under the lock that guards all contexts.
    global destructor
    api, inside, doomed = ctypes.CDLL("libOpenCL.so.1"), threading.Event(), cl.Context(context.devices)
    handle = ctypes.c_void_p(doomed.int_ptr)
    destructor = ctypes.CFUNCTYPE(None)(lambda: (inside.set(), threading.Event().wait()))
    assert api.clRetainContext(handle) == api.clSetContextDestructorCallback(handle, destructor, None) == 0
    del doomed
    threading.Thread(target=api.clReleaseContext, args=[handle]).start()
    inside.wait()

def with_a_bridge(compute="opencl"):
    with gb.connect(compute=compute, timeout=20) as bridge:
        shared = bridge.buffer(1, "u1")
        with shared.acquire() as view:
            view.fill(7)
        return shared.read().get()[0]

def with_khr(by_type=False):
    properties, devices = khr.get_gl_sharing_context_properties(), cl.get_platforms()[0].get_devices()[:1]
    context = khr.create_context_from_type(properties) if by_type else khr.create_context(properties, devices)
    queue, buffer = cl.CommandQueue(context), gl.buffer(bytes(1))
    memory = khr.create_from_gl_buffer(context, 1, buffer.glo)
    khr.enqueue_acquire_gl_objects(queue, [memory])
    cl.enqueue_fill_buffer(queue, memory, np.uint8(7), 0, 1)
    khr.enqueue_release_gl_objects(queue, [memory])
    return buffer.read()[0]

{parent}
if not os.fork():
    import moderngl, gfxbridge as gb
    from gfxbridge import khr
    from gfxbridge._core import forks
    forks._QUIET_SECONDS = 0.1
    gl = moderngl.create_context(standalone=True, backend="egl", libgl="libGL.so.1", libegl="libEGL.so.1")
    for work in {works!r}:
        try:
            print(eval(work), flush=True)
        except gb.InteropError as error:
            print(type(error).__name__ + ":spawn" * ('"spawn"' in str(error)), flush=True)
    os._exit(0)
os._exit(os.wait()[1] != 0)
"""


def answers(parent, *works, **environment):
    result = python("-c", _PROGRAM.format(parent=parent, works=works), **environment)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@ON_CPU
@pytest.mark.parametrize("last_step", ["pass", pytest.param("keep_a_lock()", marks=pytest.mark.needs("pocl"))])
def test_a_worker_forked_after_its_parent_ran_a_kernel_is_told_to_spawn(last_step):
    works = [f"with_a_bridge({given})" for given in ("", "queue", "context", "queue.device")]
    works += "with_khr()", "with_khr(by_type=True)"
    assert answers(f"queue = start(); queue.finish(); {last_step}", *works) == ["ContextError:spawn"] * 6


@pytest.mark.needs("pocl")
def test_a_worker_that_is_never_quiet_hears_of_spawn_at_the_deadline():
    spin = "threading.Thread(target=hashlib.pbkdf2_hmac, args=('sha1', b'', b'', 10**9)).start()"
    connect = "gb.connect(compute='opencl', timeout=0.2)"
    assert answers("cl.get_platforms()[0].get_devices()", spin, connect) == ["None", "DeadlineError:spawn"]


@ON_CPU
def test_a_worker_that_starts_the_driver_itself_works_though_its_kernel_keeps_the_driver_busy():
    works = "with_a_bridge(start(10**7).device)", "with_khr()", "with_khr(by_type=True)"
    assert answers("cl.get_platforms()", *works) == ["7"] * 3


@pytest.mark.needs("pocl")
def test_a_driver_with_no_threads_to_lose_works_after_a_fork():
    assert answers("start().finish()", "with_a_bridge()", POCL_DEVICES="basic") == ["7"]

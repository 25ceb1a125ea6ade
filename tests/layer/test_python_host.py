"""The layer inside a program that is itself Python, whose interpreter it joins."""

import sys
import textwrap

from support.desktop import ROOT

from layer.conftest import compile_c, layered

_SHARING = f"""
import ctypes, sys
sys.path.insert(0, {str(ROOT / "tests")!r})
import numpy as np
from support.contexts import EGLContext
from support.objects import Objects

def call(name, *arguments):
    function = getattr(opencl, name)
    function.restype = ctypes.c_size_t if "Create" in name else ctypes.c_int32
    return function(*(ctypes.c_size_t(each) if isinstance(each, int) else each for each in arguments))

gl = EGLContext()
gl.make_current()
source = Objects(gl).buffer(np.arange(4, dtype="u4"))
opencl, platform, device = ctypes.CDLL("libOpenCL.so.1"), ctypes.c_size_t(), ctypes.c_size_t()
call("clGetPlatformIDs", 1, ctypes.byref(platform), 0)
call("clGetDeviceIDs", platform, 0xFFFFFFFF, 1, ctypes.byref(device), 0)
properties = (ctypes.c_size_t * 5)(0x2008, gl.handle.value, 0x2009, gl.display().value, 0)
context = call("clCreateContext", properties, 1, ctypes.byref(device), 0, 0, 0)
queue = call("clCreateCommandQueue", context, device, 0, 0)
memory = ctypes.c_size_t(call("clCreateFromGLBuffer", context, 1, source.name, 0))
assert memory.value
"""


def host(*parts):
    return layered(sys.executable, "-c", "\n".join(map(textwrap.dedent, parts)))


def test_a_python_exception_becomes_an_error_and_a_log_line():
    result = host(
        _SHARING,
        """
        from gfxbridge._khronos import handoffs
        real, acquire = handoffs.enqueue, ("clEnqueueAcquireGLObjects", queue, 1, ctypes.byref(memory), 0, 0, 0)
        for fault in (ZeroDivisionError, MemoryError, KeyboardInterrupt, SystemExit):
            def enqueue(*arguments):
                raise fault
            handoffs.enqueue = enqueue
            print(call(*acquire))
        handoffs.enqueue = real
        print(call(*acquire))
        """,
    )
    assert (result.returncode, result.stdout.split()) == (0, ["-5", "-6", "-5", "-5", "0"]), result.stderr
    assert result.stderr.count("after an internal error") == 4 and "ZeroDivisionError" in result.stderr


def test_a_c_exit_handler_that_runs_after_python_has_ended_gets_errors_not_a_crash(tmp_path):
    (tmp_path / "late.c").write_text(
        """
        #include <stdio.h>
        #include <stdlib.h>
        int clEnqueueAcquireGLObjects(), clReleaseMemObject();
        static void *queue, *memory;
        static void late(void) {
            printf("%d ", clEnqueueAcquireGLObjects(queue, 1, &memory, 0, NULL, NULL));
            printf("%d", clReleaseMemObject(memory));
        }
        void arrange(void *a_queue, void *a_memory) { queue = a_queue, memory = a_memory, atexit(late); }
        """
    )
    late = compile_c(tmp_path / "late.c", tmp_path / "late.so", "-std=gnu11", "-shared", "-fPIC", "-l:libOpenCL.so.1")
    result = host(_SHARING, f"ctypes.CDLL({str(late)!r}).arrange(ctypes.c_size_t(queue), memory); sys.exit(7)")
    assert (result.returncode, result.stdout) == (7, "-59 0"), result.stderr


def test_one_thread_may_start_the_loader_while_another_calls_it_with_the_gil_held():
    result = host(
        """
        import ctypes, threading
        start = threading.Barrier(4)

        def ask(opencl):
            platform, text = ctypes.c_void_p(), ctypes.create_string_buffer(9999)
            start.wait()
            opencl.clGetPlatformIDs(1, ctypes.byref(platform), None)
            opencl.clGetPlatformInfo(platform, 0x0904, ctypes.c_size_t(9999), text, None)
            answers.append(b"cl_khr_gl_sharing" in text.value)

        kinds, answers = (ctypes.CDLL, ctypes.PyDLL) * 2, []
        threads = [threading.Thread(target=ask, args=[kind("libOpenCL.so.1")]) for kind in kinds]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(answers)
        """
    )
    assert result.stdout == f"{[True] * 4}\n", result.stderr


def test_the_python_api_and_a_second_loader_work_on_top_of_it():
    result = host(
        _SHARING,
        """
        import gfxbridge as gb
        shared = gb.connect(compute="opencl").share(source.handle, dtype="u4")
        with shared.acquire() as array:
            array += 1
        print(shared.route.name, source.read().tolist())
        """,
    )
    assert (result.returncode, result.stdout) == (0, "native [1, 2, 3, 4]\n"), result.stderr


def test_the_layer_does_not_import_pyopencl():
    assert host(_SHARING, "print('pyopencl' in sys.modules)").stdout == "False\n"

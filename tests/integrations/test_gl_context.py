"""`gb.gl.Context`. The oracle for what is current is the window system, asked through the tests' own binding."""

import ctypes
import gc
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import pytest
from support import interrupts
from support.desktop import python, the_desktop

import gfxbridge as gb
from gfxbridge._graphics.gl.window_system import context_set_aside, headless

PIXELS = np.arange(24, dtype="u1").reshape(2, 3, 4)


def current():
    for library, name in ("libEGL.so.1", "eglGetCurrentContext"), ("libGL.so.1", "glXGetCurrentContext"):
        if handle := ctypes.CFUNCTYPE(ctypes.c_void_p)((name, ctypes.CDLL(library)))():
            return handle
    return None


def on_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result(20)


def handle_of(context):
    with context:
        return current()


def run(program, **variables):
    result = python("-c", "import gfxbridge as gb\n" + program, **variables)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.fixture
def own():
    with closing(gb.gl.Context()) as made:
        yield made


def test_it_is_current_only_inside_and_nests(context, own):
    theirs, other = current(), gb.gl.Context()
    assert current() == theirs
    with own as entered:
        ours = current()
        assert entered is own and ours not in (None, theirs)
        with other:
            assert current() not in (None, ours, theirs)
            assert handle_of(own) == ours != current()
        with own, context_set_aside():
            assert current() is None
        assert current() == ours
    assert current() == theirs


def test_an_exception_leaves_it(context, own):
    theirs = current()
    with pytest.raises(ZeroDivisionError), ExitStack() as stack:
        stack.enter_context(own)
        assert current() != theirs
        raise ZeroDivisionError
    assert current() == theirs


def test_generators_may_end_their_blocks_in_any_order(context, own):
    def inside(which):
        with which:
            yield current()

    theirs, first, second = current(), inside(own), inside(gb.gl.Context())
    _, inner = next(first), next(second)
    first.close()
    assert current() == inner and on_a_thread(lambda: handle_of(own))
    second.close()
    assert current() == theirs


def test_a_collected_generator_ends_only_its_own_block(own):
    def inside():
        with own:
            yield

    with own:
        ours, circle = current(), [inside()]
        circle.append(circle)
        next(circle[0])
        del circle
        gc.collect()
        assert current() == ours
    assert on_a_thread(lambda: handle_of(own)) == ours


def test_moderngl_has_the_compatibility_profile_and_is_not_the_default(own):
    import moderngl

    default = moderngl._store.default_context
    assert own.moderngl is own.moderngl and moderngl._store.default_context is default
    with own:
        assert own.moderngl.info["GL_CONTEXT_PROFILE_MASK"] == 2
        assert own.moderngl.version_code >= 450 and own.moderngl.error == "GL_NO_ERROR"


def test_threads_take_turns():
    own = on_a_thread(gb.gl.Context)
    with own:
        texture = own.moderngl.texture((3, 2), 4, bytes(24))
        shared = gb.connect(compute="cpu").share(texture)

    def count(_):
        with own:
            shared.write(shared.read() + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(100)))
    with own:
        assert texture.read() == bytes([100] * 24)


def test_a_thread_that_never_gets_its_turn_is_told(own, monkeypatch):
    monkeypatch.setattr(headless, "DEFAULT_TIMEOUT", 0.05)
    with own, pytest.raises(gb.ContextError, match="Threads take turns"):
        on_a_thread(lambda: handle_of(own))
    assert on_a_thread(lambda: handle_of(own))


@pytest.mark.parametrize("end", ["close", "collect", "thread"])
def test_its_end_closes_what_it_owns_inside_it(context, end):
    theirs, own, seen = current(), gb.gl.Context(), []
    with own:
        ours, bridge = current(), gb.connect(compute="cpu")
    own._owned.callback(lambda: seen.append(current()))
    if end == "collect":
        del own
    else:
        on_a_thread(own.close) if end == "thread" else own.close()
        own.close()
        with pytest.raises(gb.OwnershipError, match="closed"):
            handle_of(own)
    assert seen == [ours] and current() == theirs
    with pytest.raises(gb.OwnershipError, match="closed"):
        bridge.buffer(1, "u1")


def test_its_end_finishes_off_a_bridge_that_was_closed_outside(own):
    with own:
        bridge = gb.connect(compute="cpu")
        bridge.texture((2, 2, 4), "u1")
    graphics = weakref.ref(bridge._engine.graphics)
    bridge.close()
    del bridge
    own.close()
    gc.collect()
    assert graphics() is None


@pytest.mark.parametrize("call", [lambda close: close(), on_a_thread])
def test_closing_waits_for_the_block_s_end(own, monkeypatch, call):
    monkeypatch.setattr(headless, "_CLOSING_SECONDS", 0.01)
    freed = threading.Event()
    own._owned.callback(freed.set)
    with own:
        call(own.close)
        assert own.moderngl.texture((3, 2), 4, PIXELS).read() == PIXELS.tobytes() and not freed.is_set()
    assert freed.is_set()


@pytest.mark.parametrize("how", [interrupts.everywhere, lambda work: interrupts.at_random(work, 1500)])
def test_ctrl_c_anywhere(context, own, how):
    theirs, other = current(), gb.gl.Context()

    def work():
        with own, other, own, context_set_aside():
            pass

    with ThreadPoolExecutor(1) as pool:
        for _ in how(work):
            assert current() == theirs
            assert pool.submit(lambda: handle_of(own) and handle_of(other)).result(20)


def test_ctrl_c_while_it_is_made_or_closed(context):
    theirs, made = current(), []
    for _ in interrupts.everywhere(lambda: made.append(gb.gl.Context()) or made[-1].close(), most=60):
        assert current() == theirs
        while made:
            on_a_thread(made.pop().close)
    gc.collect()
    assert current() == theirs and handle_of(gb.gl.Context())


def test_after_egl_terminate_it_never_enters_the_heir_to_its_handle():
    program = """
import ctypes
egl = ctypes.CDLL("libEGL.so.1")
egl.eglGetCurrentDisplay.restype = ctypes.c_void_p
old = [gb.gl.Context() for _ in range(4)]
with old[0]:
    display = ctypes.c_void_p(egl.eglGetCurrentDisplay())
def refusals():
    for each in old:
        try:
            with each:
                print("entered")
        except gb.ContextError as error:
            print("eglTerminate" in str(error))
egl.eglTerminate(display)
refusals()
new = [gb.gl.Context() for _ in range(4)]
refusals()
del old
for each in new:
    with each:
        print(each.moderngl.buffer(b"kept").read() == b"kept")
"""
    assert run(program).split() == ["True"] * 12


@pytest.mark.parametrize("variables", [{}, {"__EGL_VENDOR_LIBRARY_FILENAMES": "/dev/null"}], ids=["egl", "glx"])
def test_beside_a_window_and_after_glfw_has_ended(pytestconfig, variables):
    if pytestconfig.option.gpu:
        pytest.skip("A GPU machine has no display.")
    program = """
import glfw, moderngl
glfw.init()
glfw.make_context_current(glfw.create_window(8, 8, "", None, None))
theirs = moderngl.create_context().buffer(b"window")
own = gb.gl.Context()
with own:
    ours = own.moderngl.buffer(b"hidden")
print(theirs.read().decode())
glfw.terminate()
with own:
    print(ours.read().decode())
"""
    assert run(program, display=the_desktop().display, **variables).split() == ["window", "hidden"]


def test_with_no_driver_it_names_what_to_install():
    result = python("-c", "import gfxbridge as gb; gb.gl.Context()", __EGL_VENDOR_LIBRARY_FILENAMES="/dev/null")
    assert all(each in result.stderr for each in ("UnavailableError", "libegl1", "NVIDIA_DRIVER_CAPABILITIES"))


def test_exit_frees_it_and_keeps_the_status():
    program = """
import gfxbridge as gb
own = gb.gl.Context()
own._owned.callback(print, "freed")
with own:
    buffer = gb.connect(compute="cpu").buffer(4, "u1")
    raise SystemExit(3)
"""
    result = python("-c", program)
    assert (result.returncode, result.stdout, result.stderr) == (3, "freed\n", "")


def test_a_compute_side_that_is_none_of_connect_s():
    with pytest.raises(gb.ArgumentError, match="compute is 'metal'"):
        gb.gl.Context("metal")


_FORKED = """
import os, sys
def draw(gl):
    target = gl.simple_framebuffer((4, 4))
    target.clear(1.0)
    return target.read()[0]
def with_moderngl():
    import moderngl
    return moderngl.create_context(standalone=True, backend="egl", libgl="libGL.so.1", libegl="libEGL.so.1")
def in_a_context():
    import gfxbridge as gb
    with gb.gl.Context("cpu") as own:
        return draw(own.moderngl)
def in_another_library_s():
    import gfxbridge as gb
    gl = with_moderngl()
    gb.connect(compute="cpu")
    return draw(gl)
{parent}
for work in in_a_context, in_another_library_s:
    if not os.fork():
        for _ in range(2):
            try:
                print(work(), flush=True)
            except Exception as error:
                print(type(error).__name__ + ":spawn" * ('"spawn"' in str(error)), flush=True)
        sys.exit()
    assert os.wait()[1] == 0
"""


@pytest.mark.parametrize(
    ("parent", "threads", "answer"),
    [
        ("gl = with_moderngl(); draw(gl); gl.release()", 2, "ContextError:spawn"),
        ("import gfxbridge as gb; gb.gl.Context('cpu').close()", 0, "ContextError:spawn"),
        ("import moderngl, ctypes; ctypes.CDLL('libEGL.so.1')", 2, "255"),
        ("gl = with_moderngl(); draw(gl); gl.release()", 0, "255"),
    ],
    ids=["another library drew", "we made a context", "only imports", "the driver has no threads to lose"],
)
def test_a_forked_worker_draws_or_is_told_to_spawn(pytestconfig, parent, threads, answer):
    if pytestconfig.option.gpu:
        pytest.skip("These are llvmpipe's answers.")
    result = python("-c", _FORKED.format(parent=parent), LP_NUM_THREADS=threads, MESA_SHADER_CACHE_DISABLE="true")
    assert (result.stdout.split(), result.returncode) == ([answer] * 4, 0), result.stderr


_STILL_DRAWING = """
import ctypes, threading, time
def keep_drawing():
    gl, api = with_moderngl(), ctypes.CDLL("libGL.so.1")
    gl.simple_framebuffer((4096, 4096)).use()
    while True:
        api.glClear(0x4000)
        api.glFinish()
        has_drawn.set()
has_drawn = threading.Event()
threading.Thread(target=keep_drawing, daemon=True).start()
has_drawn.wait()
time.sleep(0.1)
"""


def test_a_worker_forked_while_a_thread_draws_does_not_hang_on_its_lock(pytestconfig):
    """With no threads of its own, llvmpipe draws under a lock. A worker that is forked between two draws can draw."""
    if pytestconfig.option.gpu:
        pytest.skip("These are llvmpipe's answers.")
    program = _FORKED.format(parent=_STILL_DRAWING).replace(", in_another_library_s:", ",:") + "os._exit(0)"
    result = python("-c", program, LP_NUM_THREADS=0, MESA_SHADER_CACHE_DISABLE="true")
    assert result.stdout.split() in (["ContextError:spawn"] * 2, ["255"] * 2), result.stderr
    assert result.returncode == 0, result.stderr


_SHARING = """
import os, sys
import gfxbridge as gb
from gfxbridge._graphics.gl.window_system import egl, forks
forks._DEVICES = (sys.argv[1],)
egl.create_headless(egl.list_egl_devices(egl.load_egl())[-1].handle)
reader, writer = os.pipe()
device = open(sys.argv[1]) if sys.argv[2] == "before" else None
child = os.fork()
device = device or open(sys.argv[1])
if child:
    os.write(writer, b"!")
    os.wait()
else:
    os.read(reader, 1)
    print(gb.gl.Context("cpu") and "made")
"""


@pytest.mark.parametrize(("opened", "answer"), [("before", '"spawn"'), ("after", "made")])
def test_a_device_is_the_parent_s_only_if_it_was_opened_before_the_fork(pytestconfig, tmp_path, opened, answer):
    """A file stands in for the GPU."""
    if pytestconfig.option.gpu:
        pytest.skip("The next test has a real one.")
    (device := tmp_path / "card0").touch()
    result = python("-c", _SHARING, device, opened, LP_NUM_THREADS=0, MESA_SHADER_CACHE_DISABLE="true")
    assert answer in result.stdout + result.stderr


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("parent", "answer"), [("gl = with_moderngl()", "ContextError:spawn"), ("import moderngl; gl = None", "255")]
)
def test_a_forked_worker_keeps_off_its_parent_s_gpu(parent, answer):
    program = (
        _FORKED.format(parent=parent).replace(", in_another_library_s:", ",:").replace("sys.exit()", "os._exit(0)")
    )
    result = python("-c", program + "print(draw(gl or with_moderngl()))")
    assert result.stdout.split() == [answer, answer, "255"], result.stderr


def test_a_context_in_the_wrong_place_names_the_cure():
    with closing(gb.gl.Context()) as context:
        with pytest.raises(gb.ArgumentError, match=r"call connect\(\) inside `with context:`"):
            gb.connect(context)
        with pytest.raises(gb.ArgumentError, match=r"cannot be pickled or copied\. Make a gb.gl.Context in the other"):
            pickle.dumps(context)

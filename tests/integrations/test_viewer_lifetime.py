"""A viewer among other libraries, finalizers and interrupts."""

import gc
import io
import os
import threading

import av
import numpy as np
import pytest
from PIL import Image
from support import interrupts
from support.desktop import eventually, python
from websockets.sync.client import connect

import gfxbridge as gb

from .arrays import contents, noise

RGB = noise(6, 8, 3)
TITLE = "Viewer with a hard life"
INTERRUPTS = int(os.environ.get("GFXBRIDGE_INTERRUPTS", 100))


def assert_shows(desktop, expected):
    window = desktop.find(TITLE)
    eventually(lambda: np.array_equal(desktop.screenshot(window), expected), seconds=10)


def is_on_screen(desktop):
    return bool(desktop.xdotool("search", "--name", TITLE))


@pytest.mark.parametrize("cache", ["cache", "/dev/null"], ids=["with a cache folder", "with none"])
def test_it_outlives_another_library_s_glfw(desktop, tmp_path, cache):
    program = f"""if True:
        import glfw, numpy as np, gfxbridge as gb
        from PIL import ImageGrab
        glfw.terminate()
        with gb.Viewer({TITLE!r}, (8, 6)) as viewer:
            for grey in (10, 20, 30):
                assert glfw.init()
                glfw.window_hint(glfw.VISIBLE, False)
                glfw.make_context_current(glfw.create_window(8, 8, "theirs", None, None))
                assert viewer.show(np.full((6, 8), grey - 1, "u1"))
                glfw.terminate()
                for _ in range(1000):
                    assert viewer.show(np.full((6, 8), grey, "u1"))
                    if ImageGrab.grab((0, 0, 8, 6)).getpixel((4, 3)) == (grey,) * 3:
                        break
                else:
                    exit("It never showed.")
            glfw.terminate()
    """
    caches = {"XDG_CACHE_HOME": tmp_path / cache, "MESA_SHADER_CACHE_DIR": tmp_path}
    result = python("-c", program, display=desktop.display, **caches)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_dropped_viewer_closes_its_window(desktop):
    viewer = gb.Viewer(TITLE)
    viewer.show(RGB)
    desktop.find(TITLE)
    del viewer
    eventually(lambda: not is_on_screen(desktop), seconds=10)


def test_one_dropped_on_another_thread_is_closed_by_the_next_viewer(desktop):
    viewers = [gb.Viewer(TITLE)]
    viewers[0].show(RGB)
    dropper = threading.Thread(target=viewers.clear)
    dropper.start()
    dropper.join()
    assert is_on_screen(desktop)
    gb.Viewer().close()
    eventually(lambda: not is_on_screen(desktop), seconds=10)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # An interrupt may meet a finalizer.
@pytest.mark.parametrize("signals", [False, True], ids=["everywhere", "real signals"])
def test_ctrl_c_leaves_it_working_and_the_caller_s_context_current(desktop, context, signals):
    def work():
        viewer.show(RGB[:4, :, 0], range="auto", colormap="gray")
        viewer.show(RGB[::-1])
        viewer.show(RGB[::-1])

    with gb.connect(compute="cpu") as bridge, gb.Viewer(TITLE, (8, 6)) as viewer:
        own = bridge.buffer(3, "u1")
        for number in interrupts.at_random(work, INTERRUPTS) if signals else interrupts.everywhere(work, INTERRUPTS):
            assert contents(own).tolist() == [0, 0, 0]
            assert viewer.show(RGB)
            if number % 20 == 0:
                assert_shows(desktop, RGB)
        assert_shows(desktop, RGB)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_spoils_neither_a_stream_nor_a_recording(context, tmp_path):
    def work():
        viewer.show({"a": RGB, "b": [RGB, RGB / 255]})
        viewer.show(RGB[::-1])

    def next_picture():
        while isinstance(message := visitor.recv(20), str):
            pass
        visitor.send("drawn")
        return Image.open(io.BytesIO(message))

    with gb.connect(compute="cpu") as bridge, gb.Viewer(display="browser", record=tmp_path / "run.mp4") as viewer:
        own = bridge.buffer(3, "u1")
        with connect(viewer.url.replace("http", "ws").replace("/?", "/socket?")) as visitor:
            for number in interrupts.at_random(work, INTERRUPTS):
                assert contents(own).tolist() == [0, 0, 0]
                assert viewer.show(RGB + np.uint8(number % 256))
                while not np.array_equal(next_picture(), RGB + np.uint8(number % 256)):
                    pass
    with av.open(tmp_path / "run.mp4") as file:
        assert sum(1 for _ in file.decode(video=0)) > INTERRUPTS


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupted_close_is_finished_by_collection(desktop, context):
    viewers = []

    def open_one():
        viewers[:] = [gb.Viewer(TITLE)]
        viewers[0].show(RGB)

    with gb.connect(compute="cpu") as bridge:
        own = bridge.buffer(3, "u1")
        for _ in interrupts.everywhere(lambda: viewers[0].close(), 8, open_one):
            assert contents(own).tolist() == [0, 0, 0]
            viewers.clear()
            gc.collect()
            eventually(lambda: not is_on_screen(desktop), seconds=10)

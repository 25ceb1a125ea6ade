"""The oracle is the X server: what it holds is what a user sees."""

import ctypes
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import glfw
import moderngl
import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
import torch
from matplotlib import colormaps
from PIL import Image
from support.desktop import environment, eventually, python
from support.readme import first_program

import gfxbridge as gb

from .arrays import as_grid, contents, noise

RGB = noise(30, 40, 3)
GREY = RGB[..., 0]
AS_GREY = np.dstack([GREY] * 3)
TITLE = "Viewer under test"


@pytest.fixture
def viewer(desktop):
    with gb.Viewer(TITLE, (40, 30)) as made:
        yield made


def assert_shows(desktop, expected, redraw=lambda: None):
    window = desktop.find(TITLE)
    eventually(lambda: (redraw(), np.array_equal(desktop.screenshot(window), expected))[1], seconds=10)


def on_opencl(array):
    return cl.array.to_device(cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1])), array)


IMAGES = {
    "HWC": (lambda: RGB, RGB),
    "CHW": (lambda: RGB.transpose(2, 0, 1), RGB),
    "HW": (lambda: GREY, AS_GREY),
    "1HW": (lambda: GREY[None], AS_GREY),
    "batch of one": (lambda: RGB.transpose(2, 0, 1)[None], RGB),
    "strided": (lambda: RGB.repeat(2, 1)[:, ::2], RGB),
    "float64": (lambda: RGB / 255, RGB),
    "float16": (lambda: (RGB / 255).astype("f2"), RGB),
    "out of range": (lambda: np.where(RGB > 99, 7.0, -3.0), (RGB > 99) * 255),
    "uint16": (lambda: RGB.astype("u2") * 257, RGB),
    "int64": (lambda: RGB.astype("i8"), RGB),
    "bool": (lambda: GREY > 99, (AS_GREY > 99) * 255),
    "alpha": (lambda: np.dstack([RGB, np.uint8(255) * (GREY > 99)]), RGB * (AS_GREY > 99)),
    "grey and alpha": (lambda: np.dstack([GREY, np.uint8(255) * (GREY > 99)]), AS_GREY * (AS_GREY > 99)),
    "list": (RGB.tolist, RGB),
    "Pillow": (lambda: Image.fromarray(RGB), RGB),
    "torch with grad": (lambda: torch.tensor(RGB / 255, requires_grad=True).permute(2, 0, 1), RGB),
    "torch bfloat16": (lambda: torch.tensor(RGB > 99).bfloat16(), (RGB > 99) * 255),
    "torch int32": (lambda: torch.tensor(RGB).int(), RGB),
    "PyOpenCL": (lambda: on_opencl(RGB), RGB),
    "PyOpenCL int32": (lambda: on_opencl(RGB.astype("i4")), RGB),
}


@pytest.mark.parametrize("case", IMAGES)
def test_any_image_array_is_shown_exactly(desktop, viewer, case):
    make, expected = IMAGES[case]
    assert viewer.show(make())
    assert_shows(desktop, expected)
    assert np.array_equal(viewer.read(), expected)


def test_options(desktop, viewer):
    viewer.show(RGB[::-1, :, ::-1], flip=True, channels="BGR")
    assert_shows(desktop, RGB)
    viewer.show(RGB[:3, :4].transpose(2, 0, 1), layout="CHW")
    assert_shows(desktop, RGB[:3, :4].repeat(10, 0).repeat(10, 1))


def test_a_batch_of_depths_in_colour(desktop):
    depths = torch.tensor(noise(3, 9, 19) / 8 + 2)
    depths[0, 0, :2] = torch.tensor([2, 34])
    with gb.Viewer(TITLE) as viewer:
        viewer.show(depths, range="auto", colormap="viridis")
        coloured = np.rint(colormaps["viridis"]((depths.numpy() - 2) / 32)[..., :3] * 255)
        assert_shows(desktop, as_grid(coloured, 2).repeat(8, 0).repeat(8, 1))
        assert "| 3 of 19×9 |" in desktop.title(desktop.find(TITLE))


def test_a_colour_map_without_cmap(viewer, monkeypatch):
    monkeypatch.setitem(sys.modules, "cmap", None)
    with pytest.raises(gb.UnavailableError, match=r"needs the cmap package.*\[viewer]"):
        viewer.show(GREY, colormap=["red", "blue"])


class User:
    """Acts on the viewer's window. Each act has reached the viewer's next `show` by the time that it returns."""

    def __init__(self, desktop, viewer, *picture, **options):
        self._desktop, self._viewer = desktop, viewer
        self._show = lambda: viewer.show(*picture, **options)
        self._show()
        self.window = desktop.find(TITLE)
        desktop.xdotool("windowmove", "--sync", self.window, 100, 100, "windowfocus", "--sync", self.window)
        self.does("mousemove 0 0")

    def does(self, words):
        self._desktop.xdotool(*words.replace("point", f"mousemove --window {self.window}").split())
        assert self._show()
        return self._viewer.mouse


def test_the_mouse(desktop, viewer):
    assert viewer.mouse == gb.Mouse()
    user = User(desktop, viewer, RGB)
    assert user.does("point 9 9 point 5 7") == ((7, 5), (0, 0), 0, set())
    assert user.does("mousedown 1 point 8 6 point 15 3") == ((3, 15), (10, -4), 0, {"left"})
    assert user.does("sleep 0") == ((3, 15), (0, 0), 0, {"left"})
    assert user.does("point 65 3 point 75 13") == (None, (60, 10), 0, {"left"})
    assert user.does("point 76 13 mouseup 1 point 1 1") == ((1, 1), (1, 0), 0, {"left"})
    assert user.does("mousedown 3 point 2 3 mouseup 3 click 2 point 9 9") == ((9, 9), (1, 2), 0, {"right", "middle"})
    assert user.does("click 4 click 4 click 4 click 5") == ((9, 9), (0, 0), 2, set())
    assert user.does("mousemove 0 0") == gb.Mouse()


def test_the_mouse_points_at_the_pixel_that_is_shown_there(desktop):
    batch = noise(3, 4, 5, 3).clip(1)
    with gb.Viewer(TITLE, (36, 41)) as viewer:
        user = User(desktop, viewer, batch, flip=True)
        screen, found = desktop.screenshot(user.window), set()
        for x, y in (0, 5), (0, 6), (14, 17), (15, 17), (21, 6), (35, 17), (3, 23), (3, 24), (3, 35), (3, 36), (30, 30):
            pixel = user.does(f"point {x} {y}").pixel
            assert screen[y, x].tolist() == (batch[pixel].tolist() if pixel else [0, 0, 0])
            found.add(pixel and pixel[0])
    assert found == {0, 1, 2, None}


def test_the_mouse_points_into_panels(desktop):
    panels = {"one": RGB.clip(1), 2: noise(2, 15, 20, 3).clip(1)}
    with gb.Viewer(TITLE) as viewer:
        user = User(desktop, viewer, panels)
        screen, found = desktop.screenshot(user.window), set()
        assert np.array_equal(screen, viewer.read())
        for x in range(1, screen.shape[1], 37):
            if pixel := user.does(f"point {x} {len(screen) - 9}").pixel:
                assert screen[-9, x].tolist() == panels[pixel[0]][pixel[1:]].tolist()
                found.add(pixel[:-2])
        assert user.does("point 9 9").pixel is None
    assert found == {("one",), (2, 0), (2, 1)}


def test_the_keys(desktop, viewer):
    user = User(desktop, viewer, RGB)
    for act, keys, pressed in [
        ("key w space w", {"w", "space"}, ("w", "space", "w")),
        ("keydown Shift_L keydown Left", {"left_shift", "left"}, ("left_shift", "left")),
        ("sleep 0.8", {"left_shift", "left"}, ()),  # long enough for the key to repeat
        ("keyup Left keyup Shift_L key F1 1", {"f1", "1"}, ("f1", "1")),
        ("sleep 0", set(), ()),
    ]:
        user.does(act)
        assert (viewer.keys, viewer.pressed) == (keys, pressed)


def test_an_array_is_shown_from_its_own_side(viewer):
    assert viewer.route is None
    viewer.show(RGB)
    assert "NumPy" in viewer.route.reason
    viewer.show(on_opencl(RGB))
    assert "NumPy" not in viewer.route.reason


def test_resizing_keeps_the_aspect(desktop, viewer):
    viewer.show(RGB)
    doubled = RGB.repeat(2, 0).repeat(2, 1)
    for size, bars in (((120, 60), (0, 20)), ((80, 100), (20, 0))):
        desktop.resize(desktop.find(TITLE), *size)
        assert_shows(desktop, np.pad(doubled, [(bar, bar) for bar in (*bars, 0)]), lambda: viewer.show(RGB))


def test_it_follows_a_change_of_size(desktop, viewer):
    viewer.show(RGB)
    viewer.show(RGB[:, :20])
    assert_shows(desktop, np.pad(RGB[:, :20], ((0, 0), (10, 10), (0, 0))))


def test_shrinking_averages(desktop, viewer):
    stripes = np.tile(np.uint8([0, 40, 80, 200]), (120, 40))
    viewer.show(stripes)
    assert_shows(desktop, np.full((30, 40, 3), 80))


@pytest.mark.parametrize(("image", "window"), [((400, 500), (400, 500)), ((8, 4), (320, 160)), ((3400, 40), (850, 10))])
def test_the_first_image_sizes_the_window(desktop, image, window):
    with gb.Viewer(TITLE) as viewer:
        viewer.show(np.ones(image))
        assert_shows(desktop, np.full((*window, 3), 255))


def test_the_title_has_the_rate_and_the_route(desktop, viewer):
    viewer.show(RGB)
    window = desktop.find(TITLE)
    first = desktop.title(window)
    assert re.fullmatch(rf"{TITLE} \| \d+\.\d fps \| 40×30 \| {viewer.route.name}", first)
    eventually(lambda: viewer.show(RGB) and desktop.title(window) != first)


def test_escape_ends_wait_and_show(desktop, viewer):
    viewer.show(RGB)
    user = threading.Timer(0.3, desktop.press, (desktop.find(TITLE), "Escape"))
    user.start()
    viewer.wait()
    user.join()
    assert not viewer.is_open
    assert not viewer.show(RGB)


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (np.zeros(9), {}, r"shape \(9,\)"),
        (np.zeros((2, 2, 9, 9, 3)), {}, "not an image or a batch"),
        (np.zeros((9, 9, 9)), {"layout": "CHW"}, "1 to 4 channels"),
        (np.zeros((0, 9, 3)), {}, "not an image"),
        (GREY, {"colormap": "virdis"}, "no colour map 'virdis'.*'viridis'"),
        (np.zeros((1, 100_000), "u1"), {}, "stops at"),
        (np.zeros((9, 9), complex), {}, "complex"),
        (RGB, {"layout": "WHC"}, "layout"),
        (RGB, {"channels": "BGRA"}, "channels"),
        ("cat.png", {}, "not an array"),
    ],
)
def test_a_bad_image_leaves_the_last_one(desktop, viewer, array, options, message):
    viewer.show(RGB)
    with pytest.raises(gb.ArgumentError, match=message):
        viewer.show(array, **options)
    assert_shows(desktop, RGB)
    assert viewer.show(GREY)
    assert_shows(desktop, AS_GREY)


@pytest.mark.parametrize("size", [(0, 9), 9, (1.5, 2), (9, 9, 3), (1 << 32, 9)])
def test_a_bad_size(size):
    with pytest.raises(gb.ArgumentError, match="width, height"):
        gb.Viewer(size=size)


def test_a_size_or_an_image_is_no_title():
    for first in ((640, 480), RGB, 3):
        with pytest.raises(gb.ArgumentError, match=f"title is of type {type(first).__name__}"):
            gb.Viewer(first)


def test_two_viewers_keep_their_own_images(desktop, viewer):
    with gb.Viewer("Another", (40, 30)) as other:
        other.show(GREY)
        window = desktop.find("Another")
        desktop.xdotool("windowmove", "--sync", window, 200, 200)
        viewer.show(RGB)
        eventually(lambda: other.show(GREY) and np.array_equal(desktop.screenshot(window), AS_GREY))
    assert_shows(desktop, RGB)


def test_a_program_may_end_without_closing_it(desktop):
    program = "import gfxbridge as gb; gb.Viewer().show([[1.0]]); kept = gb.Viewer(); kept.show([[0.5]]); exit(7)"
    result = python("-c", program, display=desktop.display)
    assert (result.returncode, result.stderr) == (7, "")


def test_another_thread_is_refused(viewer):
    with ThreadPoolExecutor() as pool, pytest.raises(gb.ContextError, match="thread"):
        pool.submit(viewer.show, RGB).result()


def test_a_context_made_without_glfw_stays_current(desktop, context):
    with gb.connect(compute="cpu") as bridge:
        shared = bridge.buffer(3, "u1")
        with gb.Viewer(TITLE, (40, 30)) as viewer:
            shared.write(np.uint8([1, 2, 3]))
            viewer.show(RGB)
            assert contents(shared).tolist() == [1, 2, 3]
            assert_shows(desktop, RGB)
        assert contents(shared).tolist() == [1, 2, 3]


def test_a_host_s_own_glfw_window_stays_current(desktop, viewer):
    assert glfw.init()
    window = glfw.create_window(16, 16, "host", None, None)
    glfw.make_context_current(window)
    with gb.connect(compute="cpu") as bridge:
        viewer.show(RGB)
        viewer.close()
        assert ctypes.addressof(glfw.get_current_context().contents) == ctypes.addressof(window.contents)
        assert contents(bridge.buffer(2, "u1")).tolist() == [0, 0]
    glfw.destroy_window(window)


def test_moderngl_s_default_context_stays_the_program_s(desktop, host):
    before = moderngl.get_context()
    with gb.Viewer(TITLE) as viewer:
        viewer.show(RGB)
        assert moderngl.get_context() is before


def test_the_readme_s_program_runs_until_escape(desktop):
    with subprocess.Popen([sys.executable, "-c", first_program()], env=environment(desktop.display)) as child:
        try:
            window = desktop.find("^Ripples")
            eventually(lambda: desktop.screenshot(window).std() > 20)
            desktop.press(window, "Escape")
            assert child.wait(30) == 0
        finally:
            child.kill()


@pytest.mark.parametrize(
    ("before", "message"),
    [
        ("assert 'glfw' not in sys.modules", "opened: X11: The DISPLAY.*browser"),
        ("sys.modules['glfw'] = None", r"pip install '.\[viewer]'"),
    ],
)
def test_no_display_or_no_extra(before, message):
    last_line = python(
        "-c", f"import sys, gfxbridge; {before}; gfxbridge.Viewer(display='window')"
    ).stderr.splitlines()[-1]
    assert "UnavailableError" in last_line
    assert re.search(message, last_line)

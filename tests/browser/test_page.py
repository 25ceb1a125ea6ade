"""The page, in Chromium. The oracle is its screenshot."""

import re
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
from matplotlib import colormaps
from playwright.sync_api import expect
from support.desktop import ROOT, environment, eventually
from support.readme import first_program

import gfxbridge as gb

from .looking import screenshot

NOISE = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
TITLE = "<img src=x onerror=alert(1)> & </script>"
BAR = 28  # above a canvas of 800×600


@pytest.fixture
def viewer():
    with gb.Viewer(TITLE, display="browser") as made:
        yield made


def assert_shows(page, expected):
    eventually(lambda: np.array_equal(screenshot(page.locator("canvas")), expected), 20)


def enlarged(picture, factor=2):
    return picture.repeat(factor, 0).repeat(factor, 1)


@contextmanager
def running(*words):
    """A program with no display, and the address that it prints."""
    with subprocess.Popen(
        [sys.executable, "-u", *words], env=environment(), stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            url = re.search(r"http\S+", child.stdout.readline())[0]
            assert "ssh -L" in child.stdout.readline()
            yield child, url
        finally:
            child.kill()


def test_a_late_visitor_sees_the_exact_picture_and_its_details(page, viewer):
    requests, problems = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    viewer.show(NOISE)
    page.goto(viewer.url)
    assert_shows(page, enlarged(NOISE))
    assert page.title() == page.locator("h1").inner_text() == TITLE
    expect(page.locator("#caption")).to_have_text(re.compile(rf"\d fps \| 400×300 \| {viewer.route.name} \| lossless"))
    expect(page.get_by_role("status")).to_have_text("Live")
    assert (requests, problems) == ([viewer.url], [])


def test_the_picture_fills_the_window_and_keeps_its_aspect(page, viewer):
    page.goto(viewer.url)
    viewer.show(NOISE[:, :100])
    assert_shows(page, np.pad(enlarged(NOISE[:, :100]), ((0, 0), (300, 300), (0, 0))))
    page.set_viewport_size({"width": 300, "height": 1000 + BAR})
    assert_shows(page, np.pad(enlarged(NOISE[:, :100], 3), ((50, 50), (0, 0), (0, 0))))


def test_a_moving_picture_keeps_its_colours(page, viewer):
    colours = enlarged(np.uint8([[[230, 20, 30], [20, 200, 40]], [[30, 40, 220], [128] * 3]]), 100)
    page.goto(viewer.url)

    def is_live():
        viewer.show(colours)
        seen = screenshot(page.locator("canvas"))[150::300, 250:700:300].astype(int)
        return "jpeg" in page.locator("#caption").inner_text() and np.abs(seen - colours[::100, ::100]).max() <= 2

    eventually(is_live, 20)


class User:
    """Each act has reached the viewer by the time that `did` returns: a last key, F9, is waited for."""

    def __init__(self, page, viewer):
        self._page, self._viewer = page, viewer
        viewer.show(NOISE[:, :200])
        page.goto(viewer.url)
        expect(page.get_by_role("status")).to_have_text("Live")

    def point(self, x, y):
        self._page.mouse.move(x, y + BAR)

    def did(self):
        viewer, steps = self._viewer, []
        self._page.keyboard.press("F9")
        eventually(
            lambda: (
                steps.append((viewer.show(NOISE[:, :200]), viewer.mouse, viewer.pressed))
                or viewer.pressed[-1:] == ("f9",)
            ),
            10,
        )
        mice = [mouse for _, mouse, _ in steps]
        self.pressed = [key for _, _, keys in steps for key in keys][:-1]
        drag, scroll = np.sum([each.drag for each in mice], 0), sum(each.scroll for each in mice)
        return mice[-1].pixel, tuple(drag), scroll, set().union(*(each.buttons for each in mice))


def test_the_mouse(page, viewer):
    user, mouse = User(page, viewer), page.mouse
    user.point(211, 15)
    assert user.did() == ((7, 5), (0, 0), 0, set())
    mouse.down()
    user.point(231, 7)
    assert user.did() == ((3, 15), (20, -8), 0, {"left"})
    user.point(31, -20)  # A drag goes on outside the picture.
    assert user.did() == (None, (-200, -27), 0, {"left"})
    user.point(599, 599)
    mouse.click(599, 599 + BAR, button="right")
    mouse.up()
    assert user.did() == ((299, 199), (568, 619), 0, {"left", "right"})
    for down in (-120, -120, -120, 120):
        mouse.wheel(0, down)
    assert user.did() == ((299, 199), (0, 0), 2, set())
    user.point(400, -9)
    assert user.did() == (None, (0, 0), 0, set())


def test_the_keys(page, viewer):
    user = User(page, viewer)
    names = {"w": "w", "Space": "space", "ArrowLeft": "left", "F1": "f1", "PageUp": "page_up", "Tab": "tab"}
    names |= {"Enter": "enter", "NumpadEnter": "kp_enter", "ControlRight": "right_control", "Slash": "/"}
    for key in [*names, "Shift+Digit1", "Shift+KeyQ", "Shift+Comma"]:
        page.keyboard.press(key)
    user.did()
    assert user.pressed == [*names.values(), "left_shift", "1", "left_shift", "q", "left_shift", ","]
    for _ in range(3):
        page.keyboard.down("a")
    user.did()
    assert (user.pressed, viewer.keys) == (["a"], {"a", "f9"})
    page.evaluate("dispatchEvent(new Event('blur'))")
    eventually(lambda: viewer.show(NOISE) and not viewer.keys, 10)
    page.keyboard.press("Escape")
    viewer.wait()
    expect(page.get_by_role("status")).to_have_text("The program has ended")
    assert_shows(page, enlarged(NOISE))


def test_it_reconnects(page, viewer):
    user = User(page, viewer)
    server = viewer._display._server
    for connection in list(server._visitors):  # as a broken tunnel would
        server._loop.call_soon_threadsafe(connection.transport.abort)
    expect(page.get_by_role("status")).to_contain_text("Trying again")
    viewer.show(NOISE)
    assert_shows(page, enlarged(NOISE))
    user.point(400, 0)
    assert user.did()[0] == (0, 100)


def test_a_wrong_token_is_refused(page, viewer):
    viewer.show(NOISE)
    assert page.goto(viewer.url[:-1]).status == 403
    assert page.locator("canvas").count() == 0
    assert "Open the whole address" in page.content()


def test_the_readme_s_program_on_a_server_until_it_is_killed(page):
    with running("-c", first_program()) as (_, url):
        page.goto(url)
        expect(page.get_by_role("status")).to_have_text("Live", timeout=20_000)
        first = eventually(lambda: [seen for seen in [screenshot(page.locator("canvas"))] if seen.std() > 20], 20)[0]
        eventually(lambda: not np.array_equal(screenshot(page.locator("canvas")), first), 20)
    expect(page.get_by_role("status")).to_contain_text("Trying again")
    with gb.Viewer(display="browser", port=urlsplit(url).port):
        expect(page.get_by_role("status")).to_have_text("The program has ended")


def test_orbit_depth_runs_unchanged(page):
    def shows(metres):
        centre = screenshot(page.locator("canvas"))[300, 400]
        return np.abs(centre - np.array(colormaps["turbo"]((metres - 3) / 10)[:3]) * 255).max() <= 4

    with running(ROOT / "examples" / "orbit_depth.py") as (child, url):
        page.goto(url)
        eventually(lambda: shows(6), 30)
        page.mouse.move(400, 300 + BAR)
        page.mouse.wheel(0, -120)
        eventually(lambda: shows(5.3), 30)
        page.mouse.click(400, 300 + BAR, button="right")
        assert child.stdout.readline() == "5.30 m\n"
        page.keyboard.press("Escape")
        assert child.wait(30) == 0

"""The notebook display, in JupyterLab in Chromium."""

import base64
import io
import json
import re
import secrets
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support.desktop import environment, eventually
from support.readme import first_program

from .looking import screenshot

NOISE = np.random.default_rng(0).integers(0, 256, (170, 200, 3), np.uint8)
CELLS = {
    "still": """import gc, threading, time, numpy as np, gfxbridge as gb
noise = np.random.default_rng(0).integers(0, 256, (170, 200, 3), np.uint8)
kept = gb.Viewer()
kept.show(noise[::-1]), kept.show(noise), kept.wait();""",
    "again": "kept.show(noise[:9]), kept.show(255 - noise), kept.close();",
    "endless": """viewer = gb.Viewer()
while viewer.show(np.full((170, 200), time.time() * 50 % 256, "u1")):
    pass""",
    "count": """threads = sum("gfxbridge" in thread.name for thread in threading.enumerate())
with gb.Viewer() as viewer:
    print(threads, "threads,", sum(type(each) is gb.Viewer and each.is_open for each in gc.get_objects()), "open")""",
    "readme": first_program(),
}


class Notebook:
    def __init__(self, page, path):
        self.page, self.path = page, path

    def cell(self, name):
        return self.page.locator(".jp-CodeCell").nth(list(CELLS).index(name))

    def run(self, name):
        self.cell(name).locator(".jp-InputPrompt").click()
        self.page.keyboard.press("Control+Enter")

    def interrupt(self, name):
        self.page.locator('[data-command="notebook:interrupt-kernel"]').click()
        expect(self.cell(name).locator(".jp-OutputArea")).to_contain_text("KeyboardInterrupt")

    def pictures(self, name):
        return self.cell(name).locator(".jp-OutputArea img")

    def assert_shows(self, name, expected):
        def is_shown():
            self.cell(name).scroll_into_view_if_needed()
            box = self.page.evaluate(BOX, list(CELLS).index(name))
            seen = screenshot(self.page)[round(box["y"]) :, round(box["x"]) :] if box else NOISE[:0]
            return np.array_equal(seen[: len(expected), : expected.shape[1]], expected)

        eventually(is_shown, 30)

    def assert_moves(self, name):
        sources = set()
        eventually(lambda: sources.add(self.pictures(name).get_attribute("src")) or len(sources) > 5, 30)
        expect(self.cell(name).locator(".jp-InputPrompt")).to_have_text("[*]:")


# Asked in one step, since each update replaces the element.
BOX = "n => document.querySelectorAll('.jp-CodeCell')[n].querySelector('.jp-OutputArea img')?.getBoundingClientRect()"


@pytest.fixture(scope="module")
def notebook(chromium, tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("jupyter"), secrets.token_hex()
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    contents = {
        "cells": [cell | {"id": name, "source": source} for name, source in CELLS.items()],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
    }
    (folder / "viewer.ipynb").write_text(json.dumps(contents | {"nbformat": 4, "nbformat_minor": 5}))
    homes = dict.fromkeys(
        ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"], folder / "own"
    )
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    command += ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command += ["--LabApp.extension_manager=readonly"]
    log = folder / "log"
    with (
        log.open("w") as file,
        subprocess.Popen(command, cwd=folder, env=environment(JUPYTER_TOKEN=token, **homes), stderr=file) as server,
        chromium.new_context(viewport={"width": 1100, "height": 1500}) as context,
    ):
        try:
            root = eventually(lambda: re.search(r"http://127.0.0.1:[1-9]\d*/lab", log.read_text()))[0]
            page = context.new_page()
            page.goto(f"{root}/tree/viewer.ipynb?token={token}")
            expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle", timeout=60_000)
            made = Notebook(page, folder / "viewer.ipynb")
            made.run("still")
            yield made
        finally:
            server.terminate()


def test_a_still_picture_is_exact_goes_to_the_running_cell_and_is_saved(notebook):
    notebook.assert_shows("still", NOISE)
    notebook.run("again")
    notebook.assert_shows("again", 255 - NOISE)
    notebook.assert_shows("still", NOISE)
    notebook.page.keyboard.press("Control+s")
    eventually(lambda: "image/png" in (saved := notebook.path.read_text()) and saved.endswith("\n}\n"), 20)
    (output,) = json.loads(notebook.path.read_text())["cells"][1]["outputs"]
    assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(output["data"]["image/png"]))), 255 - NOISE)


def test_it_is_live_and_an_interrupt_leaves_nothing_behind(notebook):
    for _ in range(3):
        notebook.run("endless")
        expect(notebook.cell("endless").locator(".jp-OutputArea")).not_to_contain_text("KeyboardInterrupt")
        notebook.assert_moves("endless")
        notebook.interrupt("endless")
        assert notebook.pictures("endless").count() == 1
    notebook.run("count")
    # The kernel keeps its last traceback, and with it one viewer.
    expect(notebook.cell("count").locator(".jp-OutputArea")).to_contain_text(re.compile("0 threads, [12] open"))


def test_the_readme_s_program(notebook):
    notebook.run("readme")
    notebook.assert_moves("readme")
    notebook.interrupt("readme")

"""A private X server, what a user could see and do on it, and running programs with or without it."""

import ctypes
import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
_START = Path.cwd()


def environment(display=None, **extra):
    inherited = {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "WAYLAND_DISPLAY")}
    inherited.pop("XDG_SESSION_TYPE", None)
    if path := inherited.get("PYTHONPATH"):  # The program may start in another folder.
        inherited["PYTHONPATH"] = os.pathsep.join(str(_START / each) for each in path.split(os.pathsep))
    return inherited | ({"DISPLAY": display} if display else {}) | {name: str(value) for name, value in extra.items()}


def python(*words, cwd=None, **variables):
    """Run Python with no display, unless `display=` names one."""
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, cwd=cwd, env=environment(**variables), capture_output=True, text=True, timeout=200)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.02)
    return result


class Desktop:
    def __init__(self):
        command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1600x1000x24", "-nolisten", "tcp", "-terminate"]
        self._server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        self.display = f":{self._server.stdout.readline().strip()}"
        # The server ends with its last client, which is this process. Ending it sooner would make Xlib exit us.
        x11 = ctypes.CDLL("libX11.so.6")
        x11.XInitThreads()
        x11.XOpenDisplay.restype = ctypes.c_void_p
        assert x11.XOpenDisplay(self.display.encode())

    def xdotool(self, *words):
        command = ["xdotool", *map(str, words)]
        return subprocess.run(command, env=environment(self.display), capture_output=True, encoding="utf-8").stdout

    def find(self, title):
        return eventually(lambda: self.xdotool("search", "--onlyvisible", "--name", title).split())[0]

    def title(self, window):
        return self.xdotool("getwindowname", window).strip()

    def resize(self, window, width, height):
        self.xdotool("windowsize", "--sync", window, width, height)

    def press(self, window, key):
        self.xdotool("windowfocus", "--sync", window, "key", key)

    def screenshot(self, window):
        """The window's pixels as the X server has them, row 0 at the top."""
        from PIL import ImageGrab

        facts = dict(line.split("=") for line in self.xdotool("getwindowgeometry", "--shell", window).split())
        x, y, width, height = (int(facts[name]) for name in ("X", "Y", "WIDTH", "HEIGHT"))
        return np.asarray(ImageGrab.grab((x, y, x + width, y + height), xdisplay=self.display).convert("RGB"))


the_desktop = cache(Desktop)

"""examples/orbit_depth.py, used with a mouse and seen by the X server."""

import subprocess
import sys

import numpy as np
from matplotlib import colormaps
from support.desktop import ROOT, environment, eventually

CENTRE = 180, 240


def colour_of(metres):
    return np.array(colormaps["turbo"]((metres - 3) / 10)[:3]) * 255


def test_the_camera_orbits_the_large_ball(desktop):
    command = [sys.executable, "-u", ROOT / "examples" / "orbit_depth.py"]
    with subprocess.Popen(command, env=environment(desktop.display), stdout=subprocess.PIPE, text=True) as child:
        try:
            window = desktop.find("^Depth")

            def act(words):
                desktop.xdotool(*words.replace("point", f"mousemove --window {window}").split())

            def shows(place, metres):
                return np.abs(desktop.screenshot(window)[place] - colour_of(metres)).max() <= 1

            # The ball's radius is a metre, and the camera looks at its middle from seven.
            eventually(lambda: shows(CENTRE, 6) and shows((0, 0), np.inf), 30)
            act("point 240 180 click 4")
            eventually(lambda: shows(CENTRE, 5.3), 30)
            act("click 3")
            assert child.stdout.readline() == "5.30 m\n"
            # From above, the floor fills the corner where the far distance was.
            act("point 240 10 mousedown 1 point 240 350 mouseup 1")
            floor = (1 + 6.3 * np.sin(1.5)) / (np.sin(1.5) - 0.3 * np.cos(1.5))
            eventually(lambda: shows(CENTRE, 5.3) and shows((0, 0), floor), 30)
            desktop.press(window, "Escape")
            assert child.wait(30) == 0
        finally:
            child.kill()

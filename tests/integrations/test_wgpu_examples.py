"""The pygfx and fastplotlib examples open a window until it is closed. This looks at it as the X server has it."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
from support.desktop import ROOT, environment, eventually, the_desktop


@contextmanager
def window_of(example, title, folder):
    """Yields a function that takes a screenshot. The example must keep running, and complain of nothing."""
    desktop, command = the_desktop(), [sys.executable, ROOT / "examples" / f"{example}.py"]
    setting = environment(desktop.display, RENDERCANVAS_BACKEND="glfw", XDG_RUNTIME_DIR=folder)
    with subprocess.Popen(command, env=setting, stderr=subprocess.PIPE, text=True) as child:
        try:
            window = desktop.find(title)
            yield lambda: desktop.screenshot(window).astype(int)
        finally:
            child.terminate()
            errors = child.communicate(timeout=60)[1]
    assert (child.returncode, errors) == (-signal.SIGTERM, "")


def two_frames(screenshot, pick):
    """What `pick` finds in two frames that have it, and that differ in it."""

    def found(unlike):
        picked = pick(screenshot())
        return [picked] if picked.sum() > 1000 and (picked != unlike).sum() > 200 else None

    (first,) = eventually(lambda: found(False))
    return first, *eventually(lambda: found(first))


def test_pygfx_points(tmp_path):
    with window_of("pygfx_points", "Galaxy", tmp_path) as screenshot:
        frames = two_frames(screenshot, lambda pixels: pixels[..., 0] - pixels[..., 2] > 150)
    for gold in frames:
        y, x = np.nonzero(gold)
        assert 0.05 < gold.mean() < 0.3 and 300 < np.hypot(x - 320, y - 320).max() < 325


def test_fastplotlib_waves(tmp_path):
    with window_of("fastplotlib_waves", "Waves", tmp_path) as screenshot:
        crests, _ = two_frames(screenshot, lambda pixels: (np.abs(pixels - (253, 231, 37)) < 40).all(-1))
        white = (screenshot()[40:-40, 500:-40] > 200).all(-1)
    assert 0.05 < crests[:, :450].mean() < 0.3 and not crests[:, 450:].any()
    # The line was made straight, and would cross a row once.
    assert np.diff(white[len(white) // 3].astype(int)).clip(0).sum() >= 6

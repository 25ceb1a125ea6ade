import re

import pytest
from support.desktop import ROOT, python, the_desktop

# What each example prints, and whether it needs a display.
EXPECTED = {
    "mujoco_frames": (r"colour \(240, 320, 4\) torch.uint8, depth \(240, 320, 1\) torch.float32", False),
    "pyglet_sprite": (r"Bottom left: \[0, 255, 58\]", True),
    "pyopengl_names": (r"\[10\. 20\. 30\. 40\.\]", True),
    "qt_widget": ("Bottom left: #00ffff", True),
    "render_to_tensors": (r"colour \(8, 4, 256, 256\), depth \(8, 1, 256, 256\) from 0\.25 to 1\.00", False),
    "shader_in_pipeline": ("swapped: True", False),
    "show_tensor": (r"\(copies: \w+\)", True),
    "simulate_in_vertex_buffer": (r"now light [456]\d\d pixels", False),  # a thin ring, 128 pixels across
    "vispy_canvas": ("covers 25% of", True),
}
WINDOWS_ONLY = re.compile(r"\bgb\.d3d\d+\.")
EXAMPLES = [path for path in sorted(ROOT.glob("examples/*.py")) if not WINDOWS_ONLY.search(path.read_text("utf-8"))]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example(example, tmp_path):
    printed, needs_display = EXPECTED[example.stem]
    setting = {"display": the_desktop().display} if needs_display else {"MUJOCO_GL": "egl"}
    result = python(example, cwd=tmp_path, **setting)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    assert re.search(printed, result.stdout)

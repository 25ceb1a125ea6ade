import re

import pytest
from support.desktop import ROOT, python, the_desktop

RING = r"now light [456]\d\d pixels"  # a thin one, 128 pixels across
# What each example prints.
HEADLESS = {
    "gymnasium_pixels": r"pictures \(4, 3, 84, 84\) on \w+",
    "mesh_to_depth": r"depth \(16, 128, 128\), nearest 2\.5; the first camera sees \[-1, 0, 2, 4, 6\]",
    "mujoco_frames": r"colour \(8, 120, 160, 3\) torch.uint8, depth \(8, 120, 160, 1\) torch.float32",
    "opencl_kernel": RING,
    "render_to_tensors": r"colour \(8, 4, 256, 256\), depth \(8, 1, 256, 256\) from 0\.25 to 1\.00",
    "shader_in_pipeline": "swapped: True",
    "simulate_in_vertex_buffer": RING,
    "wgpu_texture": r"\(3, 360, 640\) came back within 0\.5 levels",
}
WINDOWED = {
    "pyglet_sprite": r"Bottom left: \[0, 255, 58\]",
    "pyopengl_names": r"\[10\. 20\. 30\. 40\.\]",
    "qt_widget": "Bottom left: #00ffff",
    "record_panels": "Recorded 90 frames",
    "show_tensor": r"\(copies: \w+\)",
    "texture_and_window": r"\(200, 200, 3\)\. Its corner is an even grey: True",
    "vispy_canvas": "covers 25% of",
}
# These have test files of their own, which look at their pictures.
WATCHED = {"filter_video", "orbit_depth", "pygfx_points", "fastplotlib_waves"}


def run(name, **setting):
    result = python(ROOT / "examples" / f"{name}.py", **setting)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    assert re.search((HEADLESS | WINDOWED)[name], result.stdout)
    return result


def test_no_example_is_left_out():
    """The Windows tests run the Direct3D ones."""
    names = {path.stem for path in ROOT.glob("examples/*.py") if not path.stem.startswith("d3d")}
    assert names == {*HEADLESS, *WINDOWED, *WATCHED}


@pytest.mark.parametrize("name", HEADLESS)
def test_headless(name, tmp_path):
    run(name, cwd=tmp_path, MUJOCO_GL="egl")


@pytest.mark.parametrize("name", WINDOWED)
def test_in_a_window(name, tmp_path):
    run(name, cwd=tmp_path, display=the_desktop().display)


@pytest.mark.gpu
@pytest.mark.parametrize("name", HEADLESS)
def test_on_a_gpu_nothing_goes_through_the_host(name, request, tmp_path):
    if name in ("gymnasium_pixels", "mujoco_frames"):
        request.getfixturevalue("mujoco")
    if name == "gymnasium_pixels":
        pytest.importorskip("gymnasium")
    assert "host memory" not in run(name, cwd=tmp_path, MUJOCO_GL="egl").stderr

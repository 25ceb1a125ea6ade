import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.desktop import ROOT, python, the_desktop

from .pictures import EXAMPLES


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_an_example_draws_the_toolkits_own_picture(name, tmp_path):
    setting = {"PYOPENGL_PLATFORM": "egl"} if name == "pyrender_frames" else {"display": the_desktop().display}
    setting |= {"XDG_CONFIG_HOME": tmp_path, "PYTHONPATH": f"{ROOT / 'src'}:{ROOT / 'tests'}"}
    result = python("-m", "toolkits.pictures", name, "pictures.npz", cwd=tmp_path, **setting)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    assert "(copies: " in result.stdout
    with np.load(tmp_path / "pictures.npz") as pictures:
        assert_array_equal(pictures["ours"], pictures["theirs"])
        assert len(np.unique(pictures["ours"][..., :3])) > 100

"""`mark.only` may narrow a test to few runs, but not to none."""

from pathlib import Path

import pytest
from support.desktop import python

TEST = """
import pytest
@pytest.mark.only(lambda case: {})
@pytest.mark.parametrize("size", [1, 2])
def test_it(side_name, size): pass
def test_other(): pass
"""


@pytest.mark.parametrize(
    ("predicate", "options", "possible"),
    [
        ("case.route == 'maped'", [], False),
        ("case.size == 3 or case.profile == 'gles'", [], False),
        ("case.compute == 'cuda' and not case.gpu and not case.sides", [], False),
        ("case.gpu and case.binding == 'glx' and case.size == 2", [], True),
        ("case.route == 'mapped' and case.profile == 'core'", ["--sides=cpu-staged", "--profile=es"], True),
    ],
)
def test_a_predicate_that_nothing_satisfies_fails_collection(tmp_path, predicate, options, possible):
    (tmp_path / "test_it.py").write_text(TEST.format(predicate))
    plugins = "-p", "conftest", "-p", "support.matrix"
    result = python("-m", "pytest", *plugins, *options, "--rootdir", tmp_path, tmp_path, cwd=Path(__file__).parents[1])
    assert ("test_it can never run" not in result.stdout, "1 passed" in result.stdout) == (possible, possible)

"""The manual's code runs, and its links lead somewhere. docs/developing.md has the rules for a page."""

import ast
import importlib
import os
import pkgutil
import re

import pytest
from support.desktop import ROOT, python, the_desktop

from .pages import MARKS, PLAIN, blocks

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
HERE = ("Windows",) if os.name == "nt" else (PLAIN, "display")
ON_GPU = (PLAIN, "CUDA")
ALIASES = {"gb": "gfxbridge", "gfxbridge": "gfxbridge", "khr": "gfxbridge.khr", "compat": "gfxbridge.compat"}


def pages_with(marks):
    chosen = [page for page in PAGES if any(block.mark in marks for block in blocks(page))]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.stem)


every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def assert_runs(page, marks, **setting):
    path = os.pathsep.join(filter(None, [str(ROOT / "tests"), str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    result = python("-m", "release.pages", page, *marks, PYTHONPATH=path, MUJOCO_GL="egl", **setting)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    assert f"Ran {sum(block.mark in marks for block in blocks(page))} blocks." in result.stdout


@pages_with(HERE)
def test_the_code_runs(page, tmp_path):
    assert_runs(page, HERE, cwd=tmp_path, display=None if os.name == "nt" else the_desktop().display)


@pytest.mark.gpu
@pages_with(ON_GPU)
def test_the_code_runs_on_a_gpu(page, tmp_path):
    assert_runs(page, ON_GPU, cwd=tmp_path)


@every_page
def test_every_block_parses_and_names_what_exists(page):
    assert len(blocks(page)) == len(re.findall(r"^ *(?:```|<!-- )py", page.read_text("utf-8"), re.M))
    for block in blocks(page):
        assert block.mark in MARKS
        for node in ast.walk(ast.parse(block.code, page.name)):
            first, _, rest = ast.unparse(node).partition(".") if isinstance(node, ast.Attribute) else ("", "", "")
            if first in ALIASES and re.fullmatch(r"[\w.]+", rest):
                importlib.import_module(ALIASES[first])
                pkgutil.resolve_name(f"{ALIASES[first]}.{rest}")


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme]

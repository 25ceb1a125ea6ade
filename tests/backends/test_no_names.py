"""The core, the routes, the engine and the API ask what a back end can do, never which one it is."""

import ast
import re
from pathlib import Path

import pytest

import gfxbridge

SOURCE = Path(gfxbridge.__file__).parent
FILES = sorted(path for package in ("_core", "_routes", "_engine", "_api") for path in (SOURCE / package).rglob("*.py"))
NAME = re.compile(
    r"(?<![a-z])(cuda|(py)?opencl|cpu|(open)?gl(es|x)?|egl|wgl|d3d\d*|direct3d|wgpu|vulkan|metal"
    r"|nvidia|amd|intel|mesa|pocl|rusticl|llvmpipe)(?![a-z])",
    re.IGNORECASE,
)
PACKAGE = re.compile(r"gfxbridge\._(graphics|compute)\.(gl|d3d|wgpu|vulkan|cuda|opencl|cpu)\b")
SEARCHES = {"startswith", "endswith", "match", "fullmatch", "search", "find", "get", "compile", "is_instance"}


def at_run_time(node):
    """Every node but annotations and what is under `if TYPE_CHECKING`."""
    yield node
    if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        children = node.orelse
    else:
        annotations = getattr(node, "annotation", None), getattr(node, "returns", None)
        children = [child for child in ast.iter_child_nodes(node) if child not in annotations]
    for child in children:
        yield from at_run_time(child)


def names_a_back_end(node):
    match node:
        case ast.Constant(str(text)):  # A name on its own is for testing. One in a sentence is for people.
            return NAME.fullmatch(text.partition(":")[0])
        case ast.Import() | ast.ImportFrom():
            return any(PACKAGE.match(f"{getattr(node, 'module', '')}.{each.name}".lstrip(".")) for each in node.names)
        case ast.Compare() | ast.MatchValue():
            tested = [node]
        case ast.Call(ast.Attribute(attr=function) | ast.Name(function), tested) if function in SEARCHES:
            pass
        case _:
            return False
    texts = [each.value for part in tested for each in ast.walk(part) if isinstance(each, ast.Constant)]
    return any(isinstance(text, str) and NAME.search(text) for text in texts)


def offending_lines(source):
    return sorted({node.lineno for node in at_run_time(ast.parse(source)) if names_a_back_end(node)})


def test_no_name_is_tested():
    assert len(FILES) > 30
    found = [
        f"{path.relative_to(SOURCE)}:{line}" for path in FILES for line in offending_lines(path.read_text("utf-8"))
    ]
    assert found == []


@pytest.mark.parametrize(
    "source",
    [
        'compute.api_name == "cuda"',
        'graphics.native.api in ("gl", "d3d11")',
        '"NVIDIA Corporation" in adapter.name',
        'adapter.name.startswith("Intel(R)")',
        'SLOW = {"opencl": True}',
        'own("queue", "opencl")',
        'match api:\n case "wgpu": pass',
        "from gfxbridge._compute.cuda import devices",
        "from gfxbridge._compute import cpu",
        "import gfxbridge._graphics.gl.context",
    ],
)
def test_the_search_finds_each_way_to_test_one(source):
    assert offending_lines(source)

"""What a type checker, and so an editor, makes of programs that use the package."""

import json
import re

import pytest
from support.desktop import ROOT, python

EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
NUMPY, OPENCL, CUDA = r"numpy\.ndarray\[.*\]", r"pyopencl\.array\.Array", r"gfxbridge\.[\w.]+\.DeviceArray"
PREAMBLE = """\
import pyopencl as cl, torch, gfxbridge as gb
queue: cl.CommandQueue
name: str
texture = gb.gl.Texture(1)
bridge = gb.connect(compute="cuda")
shared = bridge.share(texture)
"""
REVEALED = {
    'gb.connect(compute="cpu").share(texture).read()': NUMPY,
    'gb.connect(None, "cpu").buffer(4, "f4").acquire().__enter__()': NUMPY,
    'gb.connect(compute="opencl").share(texture).read()': OPENCL,
    "gb.connect(compute=queue).share(texture).acquire().__enter__()": OPENCL,
    'gb.connect(compute="cuda:1").share(texture).read()': CUDA,
    "shared.acquire().__enter__()": CUDA,
    "bridge.read(shared, shared)[1]": CUDA,
    "shared.read().get()": NUMPY,
    "shared.read(torch.empty(1))": r"torch\.[\w.]*Tensor",
    'gb.connect(arrays="torch").share(texture).read()': r"torch\.[\w.]*Tensor",
    'gb.connect(compute="cuda", arrays="torch").share(texture).acquire().__enter__()': r"torch\.[\w.]*Tensor",
    "gb.connect().share(texture).read()": "Any",
    "gb.connect(compute=name).share(texture).read()": "Any",
}
ACCEPTED = [
    'bridge.share(texture, route="native")',
    'shared.read(layout="CHW", dtype="f2")',
    "shared.read(dtype=torch.float16)",
    "bridge.read(shared, shared, dtype=[torch.uint8, None])",
    "result: gb.DeviceArray = shared.read()",
    "torch.from_dlpack(shared.read())",
]
REJECTED = [
    'bridge.share(texture, route="natve")',
    'shared.read(layout="NCHW")',
    'shared.write(torch.empty(1), layout="NCHW")',
    "shared.read(dtype=1.5)",
    'gb.connect(arrays="pytorch")',
]
LINES = [*PREAMBLE.splitlines(), *(f"reveal_type({each})" for each in REVEALED), *ACCEPTED, *REJECTED]


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    program = tmp_path_factory.mktemp("types") / "program.py"
    program.write_text("\n".join(LINES))
    options = "--config-file=tests/release/mypy.ini", "--cache-dir=build/mypy-programs", "--output=json"
    result = python("-m", "mypy", *options, program, *EXAMPLES, cwd=ROOT)
    assert result.returncode == 1, result.stdout + result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def said_of(findings, line):
    return [each for each in findings if each["file"].endswith("program.py") and LINES[each["line"] - 1] == line]


@pytest.mark.parametrize("expression", REVEALED)
def test_the_compute_side_decides_the_type_of_arrays(findings, expression):
    (note,) = said_of(findings, f"reveal_type({expression})")
    assert re.fullmatch(f'Revealed type is "{REVEALED[expression]}"', note["message"])


@pytest.mark.parametrize("line", ACCEPTED)
def test_accepted(findings, line):
    assert said_of(findings, line) == []


@pytest.mark.parametrize("line", REJECTED)
def test_rejected(findings, line):
    assert {each["code"] for each in said_of(findings, line)} & {"arg-type", "call-overload"}


def test_the_examples_are_accepted(findings):
    assert EXAMPLES
    assert [each for each in findings if not each["file"].endswith("program.py")] == []

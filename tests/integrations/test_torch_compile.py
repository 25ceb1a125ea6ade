"""Inside `torch.compile`, each of our calls is a graph break, and nothing of ours is traced."""

from pathlib import Path

import pytest
from support.desktop import python

PROGRAM = """
import sys
if sys.argv[1] == "torch":
    import torch._dynamo
import gfxbridge as gb
from support.contexts import BINDINGS
from support.objects import Objects

context = BINDINGS["egl"]()
context.make_current()
image = Objects(context).image("RGBA32F")
bridge = gb.connect(compute="cpu")
shared = bridge.share(image.handle)
assert ("torch" in sys.modules) == (sys.argv[1] == "torch")
import torch

def write(x):
    shared.write(x.sin(), flip=True)
    return x.cos()

def read(x):
    out = x.sin()
    shared.read(out)
    return (out + torch.from_numpy(bridge.read(shared)[0])).cos()

def step(x):
    return x.cos()

def acquire(x):
    # torch resumes no graph inside a `with` block of another library, but it compiles what the block calls.
    y = x.sin()
    with shared.acquire() as view:
        torch.from_numpy(view).copy_(y)
    with bridge.acquire(shared) as (view,):
        y = step(torch.from_numpy(view))
    return y

def loop(x):
    # A break in a loop leaves the whole frame to Python, and the compiler then meets each callee as a new frame.
    for _ in range(2):
        shared.write(x)
        with shared.acquire():
            pass
        x = torch.from_numpy(shared.read()) + 1
    return x

traced = set()

def backend(graph, inputs):
    traced.update(node.target for node in graph.graph.nodes)
    return graph.forward

for function in write, read, acquire, loop:
    compiled = torch.compile(function, backend=backend)
    for is_first in True, False:
        x, before = torch.rand(image.shape), image.read()
        result, stored = function(x), image.read()
        image.fill(before)
        traced.clear()
        assert torch.equal(compiled(x), result) and (image.read() == stored).all(), function
        assert (function is loop or {"sin", "cos"} <= traced) if is_first else not traced, (function, traced)

offered = {code() for code in torch._dynamo.convert_frame.input_codes.seen} - {None}
assert step.__code__ in offered
assert not [code for code in offered if code.co_filename.startswith(gb.__path__[0])], offered
"""


@pytest.mark.parametrize("first", ["torch", "gfxbridge"])
def test_our_calls_are_clean_graph_breaks(first):
    result = python("-c", PROGRAM, first, cwd=Path(__file__).parents[1])
    assert (result.returncode, result.stderr) == (0, "")

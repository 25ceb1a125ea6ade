"""GL names carry no context, so an object of another one must not pass for this one's of the same name."""

import pytest
from support.desktop import python

PROGRAM = """
import moderngl, pytest, gfxbridge as gb

def refused(bridge, resource):
    with pytest.raises(gb.ContextError, match="belongs to another GL context"):
        bridge.share(resource)

first = moderngl.create_context(standalone=True)
ones = first.texture((4, 4), 4, bytes([1]) * 64)
framebuffer = first.framebuffer(ones)
sibling = moderngl.create_context(standalone=True, share=True)
with gb.connect(compute="cpu") as bridge:
    assert (bridge.share(ones).read() == 1).all()
    refused(bridge, framebuffer)

second = moderngl.create_context(standalone=True)
twos = second.texture((4, 4), 4, bytes([2]) * 64)
assert twos.glo == ones.glo
with gb.gl.Context() as own:
    threes = own.moderngl.texture((4, 4), 4)
    refused(gb.connect(compute="cpu"), twos)
bridge = gb.connect(compute="cpu")
for resource in ones, [twos, ones], threes:
    refused(bridge, resource)
first.release()
second.__enter__()
refused(bridge, ones)
assert (bridge.share(twos).read() == 2).all()
"""


def test_moderngl_s_objects(desktop):
    child = python("-c", PROGRAM, display=desktop.display)
    assert child.returncode == 0, child.stderr


INSIDE_WITH = """
import moderngl, pytest, gfxbridge as gb

off = moderngl.create_context(standalone=True)
texture = off.texture((4, 4), 4, bytes([1]) * 64)
inner = moderngl.create_context(standalone=True)
window = moderngl.create_context(standalone=True)
buffer = window.buffer(b"mine")
with off:
    {}
assert buffer.read() == b"mine"
"""


@pytest.mark.parametrize(
    "body",
    [
        'with gb.connect(compute="cpu") as bridge: assert (bridge.share(texture).read() == 1).all()',
        'with inner, gb.connect(compute="cpu") as bridge, pytest.raises(gb.ContextError): bridge.share(texture)',
    ],
    ids=["current", "further out"],
)
def test_the_program_s_own_with_still_goes_back(desktop, body):
    child = python("-c", INSIDE_WITH.format(body), display=desktop.display)
    assert child.returncode == 0, child.stderr

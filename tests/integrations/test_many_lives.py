"""Contexts, and what is built on them, leave nothing behind when they are made and closed in a loop."""

import gc
import sys
import weakref
from contextlib import closing

import numpy as np
import pytest

import gfxbridge as gb
from gfxbridge._integrations import moderngl_context

IMAGE = np.zeros((4, 4, 3), "u1")


def a_context():
    with closing(gb.gl.Context("cpu")) as context:
        assert context.moderngl.extensions


def a_shader():
    with gb.Shader("void mainImage(out vec4 colour, vec2 at) { colour = vec4(1); }", compute="cpu") as shader:
        shader(IMAGE)


def a_viewer(display="none"):
    with gb.Viewer(display=display) as viewer:
        viewer.show(IMAGE)


def blocks_left_by(life):
    """The least of several, since caches fill during some. moderngl by itself leaves about 900."""
    counts = []
    for _ in range(4):
        life()
        gc.collect()
        counts.append(sys.getallocatedblocks())
    return np.diff(counts).min()


@pytest.mark.parametrize("life", [a_context, a_shader, a_viewer])
def test_a_life_leaves_no_objects(life):
    assert blocks_left_by(life) < 50


def test_nor_does_a_window_s(desktop):
    assert blocks_left_by(lambda: a_viewer("window")) < 50


def test_an_object_that_was_never_released_keeps_nothing_of_ours():
    with closing(gb.gl.Context("cpu")) as context, context:
        context.moderngl.buffer(b"never released")
        binding = weakref.ref(context.moderngl.mglo._context._binding)
        extensions = context.moderngl.extensions
    gc.collect()
    assert binding() is None and not extensions


def test_the_names_of_extensions_are_held_once_whether_or_not_moderngl_forgot_them():
    once = set(map(sys.getrefcount, set("GL_one GL_two".split())))  # noqa: SIM905 (The code would hold literals.)
    with closing(gb.gl.Context("cpu")) as context:
        names = context.moderngl.extensions
        assert set(map(sys.getrefcount, names)) == once
        moderngl_context._drop_forgotten_references(names)
        assert set(map(sys.getrefcount, names)) == once and "GL_ARB_texture_storage" in names

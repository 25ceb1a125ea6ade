"""Rare state of the host's neither changes nor matters."""

import ctypes
from contextlib import contextmanager

import numpy as np
import pytest
from support import debug, state
from support import enums as GL
from support.captures import draw_an_edge, frames_of, resolved_by_gl
from support.formats import assert_same_bits
from support.gl_back_end import through_a_buffer, with_compute
from support.imitations import imitation, on_another_driver
from support.trips import round_trip

import gfxbridge as gb


@with_compute
@pytest.mark.only(lambda case: case.route in ("native", "external"))
def test_a_program_whose_relink_failed_stays_in_use(side, objects):
    gl, image = objects.gl, objects.image()
    program = objects.program(vertex="void main() { gl_Position = vec4(0); }", fragment="void main() {}")
    gl.UseProgram(program)
    shared = side.share(image)
    shared.read()
    broken, source = gl.CreateShader(GL.FRAGMENT_SHADER), b"#version 330\nvoid missing(); void main() { missing(); }"
    gl.ShaderSource(broken, 1, (ctypes.c_char_p * 1)(source), None)
    gl.CompileShader(broken)
    gl.AttachShader(program, broken)
    gl.DeleteShader(broken)
    gl.LinkProgram(program)
    assert not gl.ask("GetProgramiv", program, GL.LINK_STATUS)
    round_trip(side, image, shared)
    assert gl.ask("GetIntegerv", GL.CURRENT_PROGRAM) == program


def window_rectangles(side, objects, boxes=()):
    gl, image = objects.gl, objects.image("DEPTH32F_STENCIL8", "renderbuffer")
    gl.WindowRectanglesEXT(0x8F10, len(boxes), np.array(boxes, "i4"))
    try:
        round_trip(side, image, side.share(image))
        assert [gl.ask("GetIntegerv", name) for name in (0x8F13, 0x8F15)] == [0x8F10, len(boxes)]
        assert [gl.ask("GetIntegeri_v", 0x8F12, n, count=4) for n in range(len(boxes))] == list(boxes)
    finally:
        gl.WindowRectanglesEXT(0x8F11, 0, None)


@pytest.mark.only(lambda case: case.gpu)
def test_window_rectangles_do_not_clip_a_copy(side, objects):
    window_rectangles(side, objects, [[1, 2, 3, 4], [5, 1, 2, 2]])


@on_another_driver(imitation("core", "+GL_EXT_window_rectangles"))
def test_an_empty_list_of_window_rectangles_does_not_clip_a_copy(side, objects):
    window_rectangles(side, objects)


@on_another_driver(imitation("gl33+"), imitation("es"))
def test_the_second_viewport_keeps_its_scissor_test(side, objects):
    image = objects.image("DEPTH32F_STENCIL8", "renderbuffer")
    objects.gl.Enablei(GL.SCISSOR_TEST, 0)
    round_trip(side, image, side.share(image))
    assert [objects.gl.IsEnabledi(GL.SCISSOR_TEST, index) for index in (0, 1)] == [1, 0]


@pytest.mark.only(lambda case: case.route in ("mapped", "staged"))
@pytest.mark.parametrize(("format", "width"), [("RGBA8", 6), ("RGBA8", 5), ("R8", 5), ("RGBA32F", 3)])
def test_a_replayed_host_transfer_notices_each_setting(side, objects, format, width):
    gl, image, bystander = objects.gl, objects.image(format, extents=(width, 3)), objects.buffer(np.zeros(4096, "u1"))
    shared = side.share(image)
    buffers = [(gl.BindBuffer, each, bystander.name, 0) for each in (GL.PIXEL_PACK_BUFFER, GL.PIXEL_UNPACK_BUFFER)]
    for seed, (change, name, value, default) in enumerate([*state.transfer_settings(objects), *buffers], 1):
        for _ in range(3):
            with shared.acquire():
                pass
        before, after = image.read(), image.random(seed)
        change(name, value)
        try:
            with shared.acquire() as view:
                seen = side.get(view)
                side.put(view, after)
        finally:
            change(name, default)
        assert_same_bits(seen, before)
        assert_same_bits(image.read(), after)
    assert not bystander.read().any()


@pytest.mark.only(lambda case: case.profile != "es")
def test_copies_of_many_kinds_in_one_batch_each_borrow_what_they_need(side, objects):
    """One gives settings back in the middle of the batch, and the next needs some of the same."""
    kinds = [("RGB16F", "cube-face"), ("DEPTH32F", "2d"), ("RGBA16F", "2d"), ("RGB8", "3d"), ("RGBA8", "cube-face")]
    images = [objects.image(*kind, seed=seed) for seed, kind in enumerate(kinds)]
    shared = [side.share(image) for image in images]
    with state.hostile(objects):
        before = state.snapshot(objects.gl)
        for _ in range(3):
            with side.bridge.acquire(*shared) as views:
                for image, view in zip(images, views, strict=True):
                    image.format.assert_same(side.get(view), image.data)
            assert state.snapshot(objects.gl) == before
    for image in images:
        image.assert_holds(image.data)


SAMPLES_PASSED, QUERY_WAIT, QUERY_RESULT, COMPUTE_SHADER_INVOCATIONS = 0x8914, 0x8E13, 0x8866, 0x82F5
on_desktop_gl = pytest.mark.only(lambda case: case.profile != "es")
in_compatibility_profile = pytest.mark.only(lambda case: case.profile == "compat")


@contextmanager
def under_a_failed_condition(objects):
    """Ending it is a GL error unless it is still on."""
    gl, query = objects.gl, objects.new("Queries")
    target, suffix = (0x8C2F, "NV") if objects.context.es else (SAMPLES_PASSED, "")  # ANY_SAMPLES_PASSED
    gl.BeginQuery(target, query)
    gl.EndQuery(target)
    getattr(gl, f"BeginConditionalRender{suffix}")(query, QUERY_WAIT)
    try:
        yield
    finally:
        getattr(gl, f"EndConditionalRender{suffix}")()


@with_compute
@pytest.mark.parametrize("earlier_frames", [0, 6])
@pytest.mark.parametrize(
    ("target", "format", "count"),
    [("2d", "RGBA8", 1), ("2d", "RGBA8", 5), ("2d", "DEPTH32F", 1), ("renderbuffer", "RGBA8", 1), ("2d", "RGB8", 1)],
)
def test_conditional_rendering_drops_no_copy(side, objects, target, format, count, earlier_frames):
    images = [objects.image(format, target, seed=seed) for seed in range(count)]
    shared, pixels = side.share(images), images[0].format
    for _ in range(earlier_frames):
        shared.write(shared.read())
    for seed in range(10, 13):
        old, new = (pixels.random(shared.shape[:-1], each) for each in (seed, seed + 10))
        for image, layer in zip(images, old, strict=True):
            image.fill(layer)
        with under_a_failed_condition(objects):
            seen = side.get(shared.read())
            shared.write(new)
        pixels.assert_same(seen, old)
        pixels.assert_same(np.stack([image.read() for image in images]), new)


@with_compute
def test_conditional_rendering_drops_no_large_buffer_capture_or_mip_level(side, objects):
    buffer, image = objects.buffer(np.zeros(1 << 20, "u1")), objects.image(extents=(4, 4))
    shared = side.share(image)
    frames = side.bridge.frames(shared, 1)
    with under_a_failed_condition(objects):
        round_trip(side, buffer, side.share(buffer))
        frames.capture(0)
        seen = side.get(frames.read())
        shared.write(np.full(image.shape, 77, "u1"), mipmaps=True)
    assert_same_bits(seen[0], image.data)
    smaller = np.zeros((2, 2, 4), "u1")
    objects.gl.BindTexture(GL.TEXTURE_2D, image.name)
    objects.gl.GetTexImage(GL.TEXTURE_2D, 1, GL.RGBA, GL.UNSIGNED_BYTE, smaller)
    assert (smaller == 77).all()


@pytest.mark.parametrize("how", ["read", "one frame", "deferred frames"])
def test_a_resolve_under_conditional_rendering_is_refused_and_works_afterwards(side, objects, how):
    image = objects.image(target="renderbuffer", samples=4)
    shared = side.share(image, access="r") if how == "read" else frames_of(side, image, 1 if "one" in how else 4)

    def read():
        if how != "read":
            shared.capture(0)
        return side.get(shared.read()).reshape(-1, *image.shape)[0]

    for background in 0.2, 0.4, 0.6:
        draw_an_edge(objects, image, background)
        with under_a_failed_condition(objects), pytest.raises(gb.ContextError, match="glEndConditionalRender"):
            read()
        assert_same_bits(read(), resolved_by_gl(objects, image))


@on_desktop_gl
def test_conditional_rendering_is_seen_in_any_context_of_a_share_group(graphics, objects):
    image = objects.image()
    with under_a_failed_condition(objects):
        assert through_a_buffer(graphics, image.handle) == image.data.tobytes()


SUBROUTINES = b"""#version 330
#extension GL_ARB_shader_subroutine : require
subroutine vec4 Shade();
subroutine(Shade) vec4 dark() { return vec4(0); }
subroutine(Shade) vec4 light() { return vec4(1); }
subroutine uniform Shade shade;
out vec4 colour;
void main() { colour = shade(); }"""


@pytest.mark.only(lambda case: case.profile in ("core", "compat"))
@pytest.mark.parametrize("in_a_pipeline", [False, True])
def test_the_program_s_choice_of_subroutine_is_kept(side, objects, in_a_pipeline):
    gl, image = objects.gl, objects.image()
    shared = side.share(image)
    round_trip(side, image, shared)
    program = gl.CreateShaderProgramv(GL.FRAGMENT_SHADER, 1, (ctypes.c_char_p * 1)(SUBROUTINES))
    if in_a_pipeline:
        gl.BindProgramPipeline(pipeline := objects.new("ProgramPipelines"))
        gl.UseProgramStages(pipeline, 2, program)  # FRAGMENT_SHADER_BIT
    else:
        gl.UseProgram(program)
    for choice in 0, 1:
        gl.UniformSubroutinesuiv(GL.FRAGMENT_SHADER, 1, np.array([choice], "u4"))
        image.fill(image.data)
        round_trip(side, image, shared)
        assert gl.ask("GetUniformSubroutineuiv", GL.FRAGMENT_SHADER, 0) == choice
    gl.DeleteProgram(program)


@with_compute
def test_the_host_s_query_does_not_count_our_shaders(side, objects):
    gl, image, query = objects.gl, objects.image(), objects.new("Queries")
    shared = side.share(image)
    round_trip(side, image, shared)
    image.fill(image.data)
    gl.BeginQuery(COMPUTE_SHADER_INVOCATIONS, query)
    round_trip(side, image, shared)
    gl.EndQuery(COMPUTE_SHADER_INVOCATIONS)
    assert gl.ask("GetQueryObjectuiv", query, QUERY_RESULT) == 0


@on_desktop_gl
@pytest.mark.parametrize(("target", "format"), [("2d", "RGBA8"), ("renderbuffer", "DEPTH32F_STENCIL8")])
def test_an_occlusion_query_may_be_active_and_counts_nothing_of_ours(side, objects, target, format):
    gl, image, query = objects.gl, objects.image(format, target), objects.new("Queries")
    shared, new = side.share(image), image.random(1)
    gl.BeginQuery(SAMPLES_PASSED, query)
    for _ in range(3):
        shared.write(new)
    gl.EndQuery(SAMPLES_PASSED)
    assert gl.ask("GetQueryObjectuiv", query, QUERY_RESULT) == 0
    image.assert_holds(new)


@in_compatibility_profile
def test_a_display_list_is_refused_and_records_nothing(side, objects):
    gl, image = objects.gl, objects.image()
    shared, name = side.share(image), gl.GenLists(1)
    for _ in range(3):
        shared.write(image.data)
    gl.NewList(name, 0x1300)  # COMPILE
    with pytest.raises(gb.ContextError, match="glEndList"):
        shared.write(image.random(1))
    gl.EndList()
    gl.CallList(name)
    gl.DeleteLists(name, 1)
    round_trip(side, image, shared)


@in_compatibility_profile
def test_a_block_that_ends_between_begin_and_end_is_handed_back_later(side, objects):
    gl, image = objects.gl, objects.image()
    objects.framebuffer(objects.image())
    shared, new = side.share(image), image.random(1)
    with pytest.raises(gb.ContextError, match="glEnd first"), shared.acquire() as view:
        side.put(view, new)
        gl.unchecked.Begin(GL.TRIANGLES)
    gl.unchecked.End()
    assert gl.unchecked.GetError() == GL.INVALID_OPERATION  # GL's answer to every question there
    debug.complaints.clear()
    assert_same_bits(side.get(shared.read()), new)


@in_compatibility_profile
@pytest.mark.only(lambda case: case.gpu)
@pytest.mark.parametrize("change", ["colour table", "histogram", "matrix", "scale"])
@pytest.mark.parametrize("format", ["RGBA8", "RGBA16F"])
def test_the_imaging_subset_alters_no_transfer(side, objects, format, change):
    """Mesa has no GL_ARB_imaging."""
    gl, image = objects.gl, objects.image(format)
    shared, new = side.share(image), image.random(1)
    table, histogram, post_matrix_red_scale, colour_matrix = 0x80D0, 0x8024, 0x80B4, 0x80B1
    shared.write(shared.read())

    def settings():
        asked = (table, histogram, post_matrix_red_scale, colour_matrix, 0x0BA0)  # MATRIX_MODE
        return [gl.ask("GetFloatv", name, count=16, dtype="f4") for name in asked]

    def load_matrix(scale):
        gl.MatrixMode(GL.COLOR)
        gl.LoadMatrixf(np.eye(4, dtype="f4") * np.float32(scale))
        gl.MatrixMode(0x1700)  # MODELVIEW

    gl.ColorTable(table, GL.RGBA, 2, GL.RGBA, GL.UNSIGNED_BYTE, np.zeros(8, "u1"))
    gl.Histogram(histogram, 2, GL.RGBA, 1)  # It swallows the pixels.
    if change in ("colour table", "histogram"):
        gl.Enable(table if "table" in change else histogram)
    load_matrix(0.5 if change == "matrix" else 1)
    gl.PixelTransferf(post_matrix_red_scale, 0.5 if change == "scale" else 1.0)
    try:
        before, seen = settings(), side.get(shared.read())
        shared.write(new)
        assert settings() == before
    finally:
        gl.Disable(table)
        gl.Disable(histogram)
        load_matrix(1)
        gl.PixelTransferf(post_matrix_red_scale, 1.0)
    assert_same_bits(seen, image.data)
    image.assert_holds(new)


@pytest.mark.only(lambda case: case.side_name == "cpu-mapped" and not case.gpu and case.profile != "gl33")
def test_a_slice_outlives_a_buffer_that_was_deleted_in_its_block(side, objects):
    """So large an allocation goes back to the system when it is freed."""
    buffer = objects.buffer(np.full(40 << 20, 7, "u1"))
    with side.share(buffer) as shared, pytest.raises(gb.ResourceError, match="deleted"), shared.acquire() as view:
        kept = view[::4096]
        buffer.delete()
    objects.gl.Finish()
    assert (kept == 7).all() and not objects.gl.IsBuffer(buffer.name)

"""Compute shaders copy an image only where they are exact, and within the driver's limits."""

import numpy as np
import pytest
from support import state
from support.gl_back_end import names, through_a_buffer, with_compute
from support.imitations import imitation, on_another_driver
from support.trips import round_trip

from gfxbridge._core.records import Box
from gfxbridge._core.region import Region
from gfxbridge._graphics.gl.calls import enums
from gfxbridge._graphics.gl.context import GLContext


@with_compute
@pytest.mark.parametrize(("format", "same_class"), [("RGBA8", False), ("RG32F", True)])
def test_a_texture_that_matches_by_class_is_not_reinterpreted(
    graphics, objects, calls, monkeypatch, format, same_class
):
    monkeypatch.setattr(enums, "IMAGE_FORMAT_COMPATIBILITY_BY_CLASS", 0x90C8)  # what GL's own textures answer
    image = objects.image(format)
    assert through_a_buffer(graphics, image.handle) == image.data.tobytes()
    assert any(call[:3] == ("glBindImageTexture", 7, image.name) for call in calls) == same_class


@with_compute
def test_an_image_of_many_bindings(graphics, objects):
    vars(graphics.shaders)["largest_buffer"] = 1 << 16
    image = objects.image("RGBA32UI", extents=(300, 67))
    assert through_a_buffer(graphics, image.handle) == image.data.tobytes()


@on_another_driver(imitation("es"))
def test_work_groups_are_as_small_as_es_promises(side, objects):
    image = objects.image("RGB32F", extents=(67, 129))
    round_trip(side, image, side.share(image))
    (program,) = side.bridge._engine.graphics.shaders._programs.values()
    assert np.prod(objects.gl.ask("GetProgramiv", program, 0x8267, count=3)) <= 128  # COMPUTE_WORK_GROUP_SIZE


@with_compute
@pytest.mark.parametrize("format", ["SRGB8", "SRGB8_ALPHA8"])
@pytest.mark.parametrize(("target", "extents"), [("2d", (3, 16381)), ("2d-array", (3, 7, 257)), ("3d", (3, 7, 257))])
def test_srgb_is_sampled_undecoded(graphics, objects, calls, target, extents, format):
    image = objects.image(format, target, extents)
    assert through_a_buffer(graphics, image.handle) == image.data.tobytes()
    assert "glDispatchCompute" in names(calls)


@with_compute
@pytest.mark.only(lambda case: case.route in ("native", "external"))
@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize("target", ["1d", "1d-array", "2d", "cube-face", "2d-array", "3d"])
def test_immutable_srgb_goes_through_a_view(side, objects, target, level):
    image = objects.image("SRGB8_ALPHA8", target, level=level, immutable=True)
    shared = side.share(image)
    with state.hostile(objects):
        before = state.snapshot(objects.gl)
        shared.write(image.data)
        assert state.snapshot(objects.gl) == before
    round_trip(side, image, shared)


@with_compute
def test_a_region_that_moves_and_changes_size_keeps_its_steps(objects):
    graphics, image = GLContext(10), objects.image(extents=(40, 90))
    region, buffer = Region(graphics.open(image.handle), Box(0, 0, 0, 3, 2)), graphics.create_buffer(40 * 90 * 4)
    copy, seen, recordings = graphics.staging_copy([(region, buffer)]), np.empty(40 * 90 * 4, "u1"), []
    for x, y, width, height in (0, 0, 3, 2), (2, 1, 3, 2), (5, 3, 80, 35), (1, 1, 1, 9), (0, 0, 90, 40):
        region.move(Box(x, y, 0, width, height))
        copy.run(None, (), True, None)
        buffer.read(seen.ctypes.data, buffer.description.whole)
        assert seen[: width * height * 4].tobytes() == image.data[y : y + height, x : x + width].tobytes()
        recordings += copy._frames.values()
    buffer.close()
    graphics.close()
    assert len(recordings) == 5 and all(each is recordings[0] for each in recordings)


@with_compute
def test_a_view_is_not_kept(graphics, objects, calls):
    image = objects.image("SRGB8_ALPHA8", immutable=True)
    resource, buffer = graphics.open(image.handle), graphics.create_buffer(1024)
    graphics.staging_copy([(resource, buffer)]).run(None, (True,), False, None)
    buffer.close()
    (view,) = (call[1] for call in calls if call[0] == "glTextureView")
    assert not objects.gl.IsTexture(view)
    image.assert_holds(np.zeros_like(image.data))


@on_another_driver(imitation("core", "-GL_EXT_texture_sRGB_decode"))
def test_srgb_without_undecoded_sampling(side, objects):
    image = objects.image("SRGB8_ALPHA8")
    assert through_a_buffer(GLContext(10), image.handle) == image.data.tobytes()


@on_another_driver(imitation("gl33+", "-GL_ARB_gpu_shader5"))
def test_a_list_without_arrays_of_units(side, objects):
    graphics, images = GLContext(10), [objects.image("R8", seed=seed) for seed in range(5)]
    assert graphics.features.compute_shaders and not graphics.features.unit_arrays
    assert through_a_buffer(graphics, [image.handle for image in images]) == b"".join(
        each.data.tobytes() for each in images
    )


@with_compute
@pytest.mark.parametrize("count", [1, 8])
def test_a_buffer_past_the_limit_is_never_bound_whole(graphics, objects, calls, count):
    """NVIDIA's driver would give zeros from one of 4 GiB. `benchmarks/size.py` tries that size."""
    limit = vars(graphics.shaders)["largest_buffer"] = 1 << 16
    images = [objects.image("RGBA32UI", extents=(128 // count, 64), seed=seed) for seed in range(count)]
    handles = [image.handle for image in images]
    assert through_a_buffer(graphics, handles) == b"".join(image.data.tobytes() for image in images)
    last_dispatch = max(n for n, name in enumerate(names(calls)) if name == "glDispatchCompute")
    bindings = [call for call in calls[:last_dispatch] if call[1:2] == (enums.SHADER_STORAGE_BUFFER,)]
    assert bindings and all(call[0] == "glBindBufferRange" and call[-1] <= limit for call in bindings)

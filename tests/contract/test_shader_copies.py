"""Compute shaders copy an image only where they are exact, and within the driver's limits."""

import numpy as np
import pytest
from support.gl_back_end import through_a_buffer, with_compute
from support.imitations import imitation, on_another_driver

from contract.test_formats import round_trip
from gfxbridge._graphics.gl import enums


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

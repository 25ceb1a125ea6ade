"""A refusal names the cause and the cure, and changes nothing. wgpu itself would abort on several of these."""

import numpy as np
import pytest
from support.formats import assert_same_bits, random_array
from support.slow import increment_slowly
from support.trips import assert_every_use_raises, round_trip

import gfxbridge as gb
from webgpu import sides
from webgpu.objects import Objects, new_device


def destroyed(made):
    made.destroy()
    return made


def buffer(objects, size=16, usage="COPY_SRC|COPY_DST", **options):
    return objects.device.create_buffer(size=size, usage=usage, **options)


RESOURCES = {
    "no usage of a buffer": (lambda o: buffer(o, usage="VERTEX"), gb.ResourceError, "COPY_DST or STORAGE.*COPY_SRC"),
    "no usage of a texture": (
        lambda o: o.texture("rgba8unorm", usage="RENDER_ATTACHMENT"),
        gb.ResourceError,
        "COPY_DST or STORAGE_BINDING.*COPY_SRC or TEXTURE_BINDING",
    ),
    "halves that only a shader may read": (
        lambda o: o.texture("rgba16float", usage="TEXTURE_BINDING"),
        gb.ResourceError,
        "without COPY_DST usage.*needs COPY_SRC usage",
    ),
    "destroyed buffer": (lambda o: destroyed(buffer(o, label="mesh")), gb.ResourceError, "'mesh' was destroyed"),
    "destroyed texture": (lambda o: destroyed(o.texture("r8unorm")), gb.ResourceError, "13×7 .* was destroyed"),
    "mapped": (lambda o: buffer(o, mapped_at_creation=True), gb.ResourceError, r"mapped.*unmap\(\)"),
    "empty": (lambda o: buffer(o, 0), gb.ResourceError, "empty"),
    "ends inside a word": (lambda o: buffer(o, 6), gb.ResourceError, "multiple of 4"),
    "another device's": (lambda _: buffer(Objects(new_device())), gb.ResourceError, "another wgpu device"),
    "compressed": (lambda o: o.texture("bc1-rgba-unorm", (8, 8)), gb.FormatError, "bc1-rgba-unorm.*compressed"),
    "stencil": (lambda o: o.texture("stencil8"), gb.FormatError, "stencil8"),
    "level 1": (lambda o: gb.wgpu.Texture(o.texture("r8unorm"), 1), gb.ResourceError, "no level 1"),
    "level -1": (lambda o: gb.wgpu.Texture(o.texture("r8unorm"), -1), gb.ResourceError, "no level -1"),
    "a view": (lambda o: o.image().texture.create_view(), gb.ArgumentError, r"Pass its \.texture"),
    "a sampler": (lambda o: o.device.create_sampler(), gb.ArgumentError, "Pass a buffer or texture"),
    "GL's": (lambda _: gb.gl.Texture(1), gb.ArgumentError, "A bridge to wgpu cannot share"),
    "mixed list": (lambda o: [o.texture("r8unorm"), o.texture("r8uint")], gb.ArgumentError, "one list per size"),
}


@pytest.mark.only(lambda case: case.route != "staged")
@pytest.mark.parametrize("fault", RESOURCES)
def test_a_resource_that_cannot_be_shared(side, objects, fault):
    make, error, message = RESOURCES[fault]
    with pytest.raises(error, match=message):
        side.bridge.share(make(objects))
    image = objects.image()
    round_trip(side, image, side.share(image))


@pytest.mark.parametrize(("level", "message"), [(0, "Pass a wgpu.GPUTexture"), (1.0, "Pass an integer")])
def test_a_malformed_level(objects, level, message):
    with pytest.raises(gb.ArgumentError, match=message):
        gb.wgpu.Texture(objects.texture("r8unorm") if level else buffer(objects), level)


def test_a_label_is_only_text(side, objects):
    made = objects.texture("r8unorm", label="*/ } has been destroyed")
    side.share(made).write(np.full((7, 13, 1), 5, "u1"))
    assert (side.get(side.share(made).read()) == 5).all()


@pytest.mark.parametrize("kind", ["buffer", "texture"])
def test_what_cannot_be_written_names_the_flag(side, objects, kind):
    made = buffer(objects, usage="COPY_SRC") if kind == "buffer" else objects.texture("r8unorm", usage="COPY_SRC")
    shared = side.share(made)
    with pytest.raises(gb.ArgumentError, match="COPY_DST"):
        shared.write(np.ones(shared.shape, "u1"))
    assert not side.get(shared.read()).any()


@pytest.mark.parametrize("kind", ["buffer", "texture"])
def test_what_cannot_be_read_names_the_flag(side, objects, kind):
    made = buffer(objects, usage="COPY_DST") if kind == "buffer" else objects.texture("r8unorm", usage="COPY_DST")
    shared, other = side.share(made), objects.image()
    beside = side.share(other)
    for _ in range(2):
        for use in shared.read, shared.acquire().__enter__, side.bridge.acquire(beside, shared).__enter__:
            with pytest.raises(gb.ResourceError, match="lacks COPY_SRC"):
                use()
        shared.write(np.ones(shared.shape, "u1"))
    round_trip(side, other, beside)


def test_a_part_inside_a_word_that_cannot_be_kept(side, objects):
    made, old = buffer(objects, usage="COPY_DST|MAP_READ"), random_array(16)
    shared = side.share(made)
    shared.write(old)
    with pytest.raises(gb.ResourceError, match=r"inside a 4-byte word.*COPY_SRC"):
        shared[1:6].write(~old[1:6])
    shared[8:].write(~old[8:])
    made.map_sync("READ")
    assert made.read_mapped().tobytes() == old[:8].tobytes() + (~old[8:]).tobytes()


@pytest.mark.parametrize(
    ("format", "usage", "error", "message"),
    [("r8uint", None, gb.FormatError, "integers"), ("r8unorm", "COPY_SRC|COPY_DST", gb.ResourceError, "TEXTURE_BIND")],
)
def test_mipmaps_that_cannot_be_made(side, objects, format, usage, error, message):
    image = objects.image(format, levels=2, usage=usage)
    with pytest.raises(error, match=message):
        side.share(image).write(~image.data, mipmaps=True)
    image.assert_holds(image.data)


def share_words(side, objects, kind):
    if kind == "new buffer":
        return side.buffer(16, "u4")
    return side.share(buffer(objects) if kind == "buffer" else objects.texture("r32uint"), dtype="u4")


kinds = pytest.mark.parametrize("kind", ["buffer", "new buffer", "texture"])


@kinds
def test_an_object_that_is_destroyed_after_some_frames(side, objects, kind):
    shared = share_words(side, objects, kind)
    for _ in range(3):
        shared.write(side.device_array(np.ones(shared.shape, "u4")))
    shared.resource.destroy()
    assert_every_use_raises(shared, gb.ResourceError, "destroyed")


@kinds
def test_an_object_that_is_destroyed_under_a_running_kernel(side, objects, kind):
    shared, other = share_words(side, objects, kind), objects.image()
    beside = side.share(other)
    with pytest.raises(gb.ResourceError, match="destroyed"), side.bridge.acquire(shared, beside) as views:
        increment_slowly(side.bridge, views[0])
        shared.resource.destroy()
    round_trip(side, other, beside)


def test_a_destroyed_member_of_a_list_and_source_of_frames(side, objects):
    images = [objects.image(seed=seed) for seed in range(2)]
    shared, frames = side.share(images), side.bridge.frames(side.share(images[1]), 1)
    frames.capture(0)
    images[1].delete()
    assert_every_use_raises(shared, gb.ResourceError, "destroyed")
    with pytest.raises(gb.ResourceError, match="destroyed"):
        frames.capture(0)
    images[0].assert_holds(images[0].data)
    assert_same_bits(side.get(frames.read())[0], images[1].data)


def test_a_buffer_that_the_program_maps_later(side, objects):
    made, data = buffer(objects, usage="MAP_WRITE|COPY_SRC"), random_array(16)
    shared = side.share(made)
    shared.read()
    made.map_sync("WRITE")
    with pytest.raises(gb.ResourceError, match="mapped"):
        shared.read()
    made.write_mapped(data)
    made.unmap()
    assert_same_bits(side.get(shared.read()), data)


def test_a_buffer_that_the_program_maps_while_compute_has_it(side, objects):
    made = buffer(objects, usage="MAP_READ|COPY_DST")
    with pytest.raises(gb.ResourceError, match="mapped"), side.share(made).acquire(discard=True) as view:
        side.put(view, np.ones(16, "u1"))
        made.map_sync("READ")
    assert not any(made.read_mapped())


@pytest.mark.parametrize("when", ["between frames", "in a block"])
def test_a_lost_device(side_name, validated, pytestconfig, when):
    objects, (compute, route) = Objects(new_device()), side_name.split("-")
    with sides.connect(side_name, objects.device, gpu=pytestconfig.option.gpu) as bridge:
        side = sides.side_on(bridge, route)
        batch, spare = [share_words(side, objects, kind) for kind in ("texture", "new buffer")], buffer(objects)
        frames = bridge.frames(batch[0], 1)
        batch[0].write(np.ones(batch[0].shape, "u4"))
        with pytest.raises(gb.DeviceLostError, match="Request a new one"):
            if when == "in a block":
                with bridge.acquire(*batch):
                    objects.device.destroy()
            objects.device.destroy()
            frames.read()
        for shared in batch:
            assert_every_use_raises(shared, gb.DeviceLostError, "lost")
        for use in lambda: bridge.share(spare), lambda: bridge.buffer(4, "u1"), lambda: frames.capture(0):
            with pytest.raises(gb.DeviceLostError):
                use()
    with pytest.raises(gb.DeviceLostError):
        gb.connect(objects.device, compute)


def test_a_bare_connect_says_to_pass_the_device(device):
    with pytest.raises(gb.ContextError, match=r"pass the device: gb\.connect\(device\)"):
        gb.connect()


@pytest.mark.parametrize("part", ["adapter", "queue"])
def test_only_the_device_is_connected_to(device, part):
    with pytest.raises(gb.ArgumentError, match=r"a wgpu\.GPUDevice"):
        gb.connect(getattr(device, part))


@pytest.mark.only(lambda case: not case.gpu)
def test_a_bridge_to_gl_says_to_connect_to_the_device(objects):
    texture = objects.texture("r8unorm")
    with gb.gl.Context(), gb.connect(compute="cpu") as bridge, pytest.raises(gb.ArgumentError, match=r"\(device\)"):
        bridge.share(texture)

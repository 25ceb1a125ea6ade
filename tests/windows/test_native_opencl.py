"""The drivers' own Direct3D sharing, against a stand-in: every driver that has it needs a Windows GPU."""

import itertools
import threading
from contextlib import closing
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest
from support.sides import OpenCLSide

import gfxbridge as gb
from gfxbridge._compute.opencl.api import words
from gfxbridge._compute.opencl.devices import list_devices
from gfxbridge._compute.opencl.native import is_graphics_device
from gfxbridge._graphics.d3d.device import Device11
from windows import direct3d as d3d
from windows.cases import assert_parts_and_frames_follow_the_whole, assert_round_trip, on
from windows.direct3d import TEXELS, same
from windows.standins.opencl import Driver

MISC_SHARED = 2
EXTENSIONS = {gb.d3d9: "cl_khr_dx9_media_sharing", gb.d3d10: "cl_khr_d3d10_sharing", gb.d3d11: "cl_khr_d3d11_sharing"}


@pytest.fixture
def install(device, standin):
    """Makes the driver, and checks afterwards that it was left holding nothing."""
    drivers = []

    def install(kind=Driver, vendor="khr"):
        drivers.append(kind(standin("opencl_standin"), device, EXTENSIONS[device.module].replace("khr", vendor)))
        return drivers[-1]

    yield install
    assert [(driver.state.live, driver.state.held) for driver in drivers] == [(0, 0)]


def assert_passed_over(bridge, resource, why, index=0):
    shared = assert_round_trip(OpenCLSide(bridge, None), resource, index)
    assert shared.route.name != "native"
    assert why in shared.route.reason


@on("d3d10", "d3d11")
@pytest.mark.parametrize("vendor", ["khr", "nv"])
def test_buffers_and_subresources(device, install, vendor):
    with install(vendor=vendor).connect() as bridge:
        side = OpenCLSide(bridge, "native")
        assert assert_round_trip(side, device.buffer()).route.copies == "none"
        assert (
            assert_round_trip(side, device.texture((5, 19), TEXELS[d3d.BGRA8], mips=3, slices=2), 4).route.copies
            == "device"
        )
        assert_round_trip(side, device.texture((4, 6, 9), TEXELS[41], mips=2), 1)
        assert_round_trip(side, device.texture(texel=TEXELS[10], bind=d3d.RENDER_TARGET))


@on("d3d9", "d3d9ex")
def test_media_surfaces_and_planes(device, install):
    with install().connect() as bridge:
        side = OpenCLSide(bridge, "native")
        assert_round_trip(side, device.render_target().filled())
        for number in d3d.A8R8G8B8, d3d.NV12, d3d.YV12:
            surface = device.texture((18, 38), TEXELS[number])
            assert_round_trip(side, surface, len(surface.parts) - 1)


@on("d3d11")
def test_a_batch_of_images_and_buffers_is_one_acquire_and_no_copy(device, install):
    driver, texture, buffer, seen = install(), device.texture(), device.buffer(), np.empty((5, 7, 4), "u1")
    with driver.connect() as bridge:
        batch = bridge.share(texture.handle, image=True, require="none"), bridge.share(buffer.handle, require="none")
        driver.state.acquires = 0
        with bridge.acquire(*batch) as (image, array):
            cl.enqueue_copy(bridge.queue, seen, image, origin=(0, 0), region=(7, 5))
            array.set(~array.get())
    assert driver.state.acquires == 1
    assert same(seen, texture.data)
    assert same(buffer.read(), ~buffer.data)


@on("d3d11")
@pytest.mark.parametrize("user_sync", [False, True])
def test_user_sync_in_a_callers_context_makes_the_bridge_wait(device, install, user_sync):
    driver, platform = install(), cl.get_platforms()[0]
    properties = words(0x1084, platform.int_ptr, 0x401D, device.pointer, 0x1085, user_sync, 0)
    handle = driver.api.create("clCreateContext", properties, 1, words(platform.get_devices()[0].int_ptr), None, None)
    context = cl.Context.from_int_ptr(handle, retain=False)
    with driver.connect(context) as bridge:
        shared = assert_round_trip(OpenCLSide(bridge, "native"), device.texture())
        with mock.patch.object(Device11, "finish", autospec=True) as finish, shared.acquire():
            assert finish.call_count == user_sync


@on("d3d9", "d3d11")
def test_parts_and_frames_of_what_the_driver_shares_go_through_the_host(device, install):
    with install().connect() as bridge:
        side, texture = OpenCLSide(bridge, "native"), device.texture()
        assert_parts_and_frames_follow_the_whole(side, texture)


@on("d3d11")
def test_a_new_texture_and_rebuilt_levels(device, install):
    with install().connect() as bridge:
        made, grey = bridge.texture((5, 7, 4), "u1", route="native"), np.full((5, 7, 4), 90, "u1")
        made.write(grey)
        assert same(device.found(made.resource).read(), grey)
        texture = device.texture(mips=2)
        bridge.share(texture.handle, route="native").write(grey, mipmaps=True)
        assert (texture.read(1) == 90).all()


@on("d3d9", "d3d11")
def test_a_driver_is_never_given_a_packed_format(device, install):
    driver, texture = install(), device.texture(texel=(35 if device.module is gb.d3d9 else 24, "u4", 1))
    with driver.connect() as bridge:
        shared = bridge.share(texture.handle)
        shared.write(shared.read(), flip=True)
    assert not driver.given
    assert same(texture.read(), texture.data[::-1])


@on("d3d9", "d3d11")
def test_a_driver_on_another_adapter(device, install):
    driver = install()
    driver.state.lists_devices = False
    with driver.connect() as bridge:
        assert_passed_over(bridge, device.texture(), "put both on one GPU")
    assert not driver.given


@on("d3d11")
def test_what_a_driver_cannot_share_takes_the_next_route(device, install):
    with install().connect() as bridge:
        assert_passed_over(bridge, device.texture(usage=d3d.DYNAMIC, cpu=d3d.CPU_WRITE), "error -39")
        immutable = device.texture(usage=d3d.IMMUTABLE)
        assert same(bridge.share(immutable.handle, access="r").read().get(), immutable.data)
        assert_round_trip(OpenCLSide(bridge, "native"), device.texture())


class Intel(Driver):
    vendor = "Intel(R) Corporation"


class AMD(Driver):
    """Goes on using the immediate context, on a thread of its own, until the queue has run the acquire."""

    vendor = "Advanced Micro Devices, Inc."
    is_in_the_context = False

    def _copy(self, queue, handle, inward):
        super()._copy(queue, handle, inward)
        if inward:
            queue = cl.CommandQueue.from_int_ptr(queue)
            done, self.is_in_the_context = cl.UserEvent(queue.context), True
            cl.enqueue_barrier(queue, [done])
            threading.Timer(0.1, self._leave, [done]).start()

    def _leave(self, done):
        self.is_in_the_context = False
        done.set_status(cl.command_execution_status.COMPLETE)


@on("d3d11")
def test_amds_driver_has_left_the_immediate_context_when_acquire_returns(device, install):
    driver = install(AMD)
    with driver.connect() as bridge:
        shared = assert_round_trip(OpenCLSide(bridge, "native"), device.buffer())
        with shared.acquire():
            assert not driver.is_in_the_context


@on("d3d10", "d3d11")
@pytest.mark.parametrize("kind", [AMD, Intel])
def test_amd_and_intel_copy_what_has_no_shared_handle(device, install, kind):
    plain, shareable = device.buffer(), device.buffer(tail=(MISC_SHARED,))
    with install(kind).connect() as bridge:
        with pytest.raises(gb.RouteError, match="Not native: it copies on the device"):
            bridge.share(plain.handle, require="none")
        side = OpenCLSide(bridge, "native")
        assert [assert_round_trip(side, each).route.copies for each in (plain, shareable)] == ["device", "none"]
        assert bridge.share(device.texture().handle, image=True, route="native").route.copies == "device"


@on("d3d9")
@pytest.mark.parametrize(("kind", "copies"), [(AMD, "device"), (Intel, "host")])
def test_amd_and_intel_copy_media_surfaces(device, install, kind, copies):
    with install(kind).connect() as bridge:
        for image in False, True:
            assert bridge.share(device.texture().handle, image=image, route="native").route.copies == copies


@on("d3d11")
@pytest.mark.parametrize(("kind", "agrees", "matches"), [(AMD, True, True), (AMD, False, False), (Driver, True, False)])
def test_amds_own_answer_matches_its_device(device, install, kind, agrees, matches):
    driver = install(kind)
    driver.state.lists_devices = agrees
    with closing(Device11(device.pointer, 1)) as graphics:
        assert is_graphics_device(list_devices(driver.api)[0], graphics.adapter, graphics.native) == matches


class WrongPitch(Driver):
    def read(self, resource, index):
        rows = resource.read(index)
        return np.concatenate([rows[:1], np.roll(rows[1:], 1, axis=1)])


class SwapsChannelsBothWays(Driver):
    def read(self, resource, index):
        return resource.read(index)[..., ::-1]

    def write(self, resource, index, data):
        resource.fill(data[..., ::-1].copy(), index)


class DropsWrites(Driver):
    def write(self, resource, index, data):
        pass


@on("d3d9", "d3d11")
@pytest.mark.parametrize(
    ("kind", "direction"),
    [(WrongPitch, "to compute"), (SwapsChannelsBothWays, "to compute"), (DropsWrites, "back to graphics")],
)
def test_a_driver_that_fails_the_trial_never_gets_the_users_data(device, install, kind, direction):
    driver, texture = install(kind), device.texture()
    with driver.connect() as bridge:
        assert_passed_over(bridge, texture, f"trial round trip: the bytes changed on the way {direction}")
        with pytest.raises(gb.RouteError, match="trial round trip"):
            bridge.share(texture.handle, route="native")
    assert len(driver.given) == 1
    assert texture.pointer not in driver.given


class SpoilsRenderTargetsAndLaterParts(Driver):
    def read(self, resource, index):
        data = resource.read(index)
        return ~data if resource.is_render_target or index else data


@on("d3d9", "d3d11")
def test_a_trial_vouches_only_for_resources_like_its_own(device, install):
    if device.module is gb.d3d9:
        unlike = {device.render_target().filled(): 0, device.texture((8, 8), TEXELS[d3d.YV12]): 2}
    else:
        unlike = {device.texture(bind=d3d.RENDER_TARGET): 0, device.texture(mips=2): 1, device.texture(slices=3): 2}
    driver = install(SpoilsRenderTargetsAndLaterParts)
    with driver.connect() as bridge:
        for size in (5, 7), (9, 2):
            assert_round_trip(OpenCLSide(bridge, "native"), device.texture(size))
        assert len(driver.given) == 3
        for resource, index in unlike.items():
            assert_passed_over(bridge, resource, "trial round trip", index)


@on("d3d9", "d3d11")
def test_each_driver_call_failing_in_turn(device, install):
    """Sharing falls back. A frame on the native route raises, loses nothing, and leaves the next frame right."""
    driver, texture, outcomes = install(), device.texture(), set()
    for failing in itertools.count(1):
        driver.state.calls, driver.state.failing_call = 0, failing
        with driver.connect() as bridge:
            side = OpenCLSide(bridge, None)
            shared = side.share(texture)
            try:
                with shared.acquire() as view:
                    side.put(view, ~texture.data)
                texture.data[...] = ~texture.data
                outcomes.add("native" if shared.route.name == "native" else "fell back")
            except gb.DriverError as error:
                outcomes.add(error.code)
            reached, driver.state.failing_call = driver.state.calls >= failing, 0
            assert same(texture.read(), texture.data)
            with shared.acquire() as view:
                assert same(side.get(view), texture.data)
        assert (driver.state.live, driver.state.held) == (0, 0)
        if not reached:
            break
    assert outcomes == {"native", "fell back", -5}

"""One vocabulary for the three extensions, with the numbers written out as the specification gives them."""

from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from support.sides import copy_image

from gfxbridge import khr
from windows import direct3d as d3d
from windows.direct3d import noise, same

READ_WRITE, WRITE_ONLY, READ_ONLY = 1, 2, 4
USER_SYNC = 0x1085


class Names(NamedTuple):
    objects: str  # as in the names of acquire and release
    key: int
    source: int  # the device source, or the media adapter type
    preferred: int
    acquire_command: int
    invalid_device: int

    invalid_resource = property(lambda self: self.invalid_device - 1)
    already_acquired = property(lambda self: self.invalid_device - 2)
    not_acquired = property(lambda self: self.invalid_device - 3)


NAMES = {
    d3d.Direct3D9: Names("dx9_media_surfaces", 0x2025, 0x2020, 0x2023, 0x202B, -1010),
    d3d.Direct3D9Ex: Names("dx9_media_surfaces", 0x2026, 0x2021, 0x2023, 0x202B, -1010),
    d3d.Direct3D10: Names("d3d10_objects", 0x4014, 0x4010, 0x4012, 0x4017, -1002),
    d3d.Direct3D11: Names("d3d11_objects", 0x401D, 0x4019, 0x401B, 0x4020, -1006),
}


def platform():
    return cl.get_platforms()[0]


def list_devices(device, *, pointer=None, source=None, device_set=None):
    names = NAMES[type(device)]
    source, device_set = source or names.source, device_set or names.preferred
    pointer = device.pointer if pointer is None else pointer
    if isinstance(device, d3d.Direct3D9):
        return khr.get_device_ids_from_dx9_media_adapter(platform(), [source], [pointer], device_set)
    return getattr(khr, f"get_device_ids_from_{names.objects[:5]}")(platform(), source, pointer, device_set)


class Sharing:
    """A context and a queue on one of the oracle's devices."""

    def __init__(self, device, *properties, names=None):
        self.names = names or NAMES[type(device)]
        self.properties = [(0x1084, platform()), (self.names.key, device.pointer), *properties]
        self.context = khr.create_context(self.properties, platform().get_devices()[:1])
        self.queue = cl.CommandQueue(self.context)

    def close(self):
        self.context = self.queue = None

    def creator(self, noun):
        return getattr(khr, f"create_from_{self.names.objects[:5]}_{noun}")

    def share(self, resource, index=0, flags=READ_WRITE):
        if isinstance(resource, d3d.Surface):
            return khr.create_from_dx9_media_surface(self.context, flags, self.names.source, resource.pointer, index)
        if resource.kind == "Buffer":
            return self.creator("buffer")(self.context, flags, resource.pointer)
        return self.creator(f"texture_{resource.kind[-2]}d")(self.context, flags, resource.pointer, index)

    def acquire(self, *memories, wait_for=None):
        return getattr(khr, f"enqueue_acquire_{self.names.objects}")(self.queue, memories, wait_for)

    def release(self, *memories, wait_for=None):
        return getattr(khr, f"enqueue_release_{self.names.objects}")(self.queue, memories, wait_for)

    @contextmanager
    def holding(self, *memories):
        self.acquire(*memories)
        try:
            yield
        finally:
            self.release(*memories)

    def get(self, memory, like):
        data = np.empty_like(like)
        if data.ndim == 1:
            cl.enqueue_copy(self.queue, data, memory)
        else:
            copy_image(self.queue, memory, data, inward=False)
        return data

    def put(self, memory, data):
        if data.ndim == 1:
            cl.enqueue_copy(self.queue, memory, data)
        else:
            copy_image(self.queue, memory, data, inward=True)

    def whiten(self, image, wait_for=None):
        """Enqueue a command that does not block."""
        white = np.ones(4, "f4")
        return cl.enqueue_fill_image(self.queue, image, white, (0, 0), image.shape, wait_for=wait_for)

    def assert_round_trip(self, resource, index=0, memory=None):
        """OpenCL sees one part's bits, Direct3D then sees OpenCL's, and no other part changes."""
        memory, original = memory or self.share(resource, index), resource.parts[index]
        resource.parts[index] = noise(original.shape, original.dtype, seed=original.tobytes()[0] + 99)
        with self.holding(memory):
            assert same(self.get(memory, original), original)
            self.put(memory, resource.parts[index])
        for other, part in enumerate(resource.parts):
            assert same(resource.read(other), part)
        return memory

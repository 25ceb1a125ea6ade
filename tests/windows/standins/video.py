"""NV12, P010 and P016 for a Direct3D 11 that lacks them. Each is a one-channel texture with half as many rows again."""

from contextlib import ExitStack, contextmanager
from ctypes import addressof, c_uint, c_void_p

from windows import direct3d as d3d

_STORED_AS = {103: 61, 104: 56, 105: 56}
_HEIGHT, _FORMAT = 1, 4
_INVALID_ARGUMENT = 0x80070057 - (1 << 32)


@contextmanager
def video_formats(device):
    """Connect inside the block. It fails on any box that Direct3D forbids."""
    made, forbidden = {}, []

    def create(original, this, desc, initial, out):
        own = d3d.words(*(c_uint * 11).from_address(desc))
        width, height, number = own[0], own[_HEIGHT], own[_FORMAT]
        if number in _STORED_AS:
            if width % 2 or height % 2:
                return _INVALID_ARGUMENT
            own[_HEIGHT], own[_FORMAT] = height * 3 // 2, _STORED_AS[number]
        result = original(this, addressof(own), initial, out)
        made[c_void_p.from_address(out).value] = (width, height, number) if number in _STORED_AS else None
        return result

    def describe(original, this, desc):
        original(this, desc)
        if made.get(this):
            own = (c_uint * 11).from_address(desc)
            _, own[_HEIGHT], own[_FORMAT] = made[this]
        return 0

    def copy(original, this, target, target_index, x, y, z, source, source_index, box):
        if not made.get(source):
            return original(this, target, target_index, x, y, z, source, source_index, box)
        width, height, _ = made[source]
        x, y = c_uint(x or 0).value, c_uint(y or 0).value
        left, top, _, right, bottom, _ = (c_uint * 6).from_address(box) if box else (0, 0, 0, width, height, 1)
        forbidden.extend(edge for edge in (x, y, left, top, right, bottom) if edge % 2)
        for there, here, scale in (0, 0, 1), (height, made[target][1], 2):
            rows = d3d.words(left, there + top // scale, 0, right, there + bottom // scale, 1)
            original(this, target, target_index, x, here + y // scale, 0, source, source_index, addressof(rows))
        return 0

    with ExitStack() as hooks:
        hooks.enter_context(d3d.replaced_method(device.texture().pointer, device.slots["GetDesc"], 1, describe))
        hooks.enter_context(d3d.replaced_method(device.pointer, device.slots["Texture2D"], 3, create))
        hooks.enter_context(d3d.replaced_method(device.context, device.slots["CopySubresourceRegion"], 8, copy))
        yield
    assert not forbidden

"""A graphics API whose pictures are bytearrays."""

import ctypes
from contextlib import nullcontext

from gfxbridge._core.backend import Found
from gfxbridge._core.errors import ArgumentError
from gfxbridge._core.formats import BY_NAME
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.identity import Adapter
from gfxbridge._core.records import Description, Kind, NativeContext
from gfxbridge._core.resource import Resource
from gfxbridge._graphics.backend import GraphicsBackend
from gfxbridge._graphics.trial_resources import COLOURS, TrialResource

ADAPTER = Adapter("Easel", is_gpu=False, uuid=b"toy" + bytes(13))


class Easel:
    """The toy library's device."""


class Picture:
    """The toy library's RGBA8 texture."""

    def __init__(self, pixels):
        self.height, self.width, _ = pixels.shape
        self.bytes = bytearray(pixels.tobytes())


class PictureResource(Resource):
    def __init__(self, picture):
        self._bytes = picture.bytes
        self.description = Description("a picture", Kind.IMAGE_2D, picture.width, picture.height, 1, BY_NAME["RGBA8"])

    def check(self):
        pass

    def read(self, address, band):
        ctypes.memmove(address, bytes(self._bytes[band.offset : band.offset + band.nbytes]), band.nbytes)

    def write(self, address, band):
        self._bytes[band.offset : band.offset + band.nbytes] = ctypes.string_at(address, band.nbytes)

    def close(self):
        pass


class ToyGraphics(Graphics):
    adapter = ADAPTER
    native = NativeContext("easel")

    def is_current(self):
        return True

    def require_current(self):
        pass

    def accepts(self, resource):
        return isinstance(resource, Picture)

    def open(self, handle, *, image=False):
        if not self.accepts(handle):
            raise ArgumentError("An easel holds only pictures.")
        return PictureResource(handle)

    def finish(self):
        pass

    def close(self):
        pass


class EaselBackend(GraphicsBackend):
    name = title = "easel"
    takes = ("an Easel",)

    def recognise(self, given):
        return isinstance(given, Easel)

    def open(self, given, timeout):
        return ToyGraphics()

    def hint(self):
        return "To paint, pass the easel."

    def devices(self):
        yield Found("easel 0", 0, ADAPTER)

    def select(self, key):
        return nullcontext(Easel())

    def trial_resources(self, bridge, selected):
        picture = Picture(COLOURS)

        def read_back(address):
            ctypes.memmove(address, bytes(picture.bytes), len(picture.bytes))

        return [TrialResource("picture", COLOURS, lambda: (bridge.share(picture), read_back))]


BACKEND = EaselBackend()

"""Textures and renderbuffers as resources: which transfer serves each, directly or by a scratch texture."""

from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from gfxbridge._core.errors import FormatError
from gfxbridge._core.records import Band, Box, Description, NativeName
from gfxbridge._core.resource import Resource
from gfxbridge._ffi.call_list import Cell, Step
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.errors import delete
from gfxbridge._graphics.gl.copy import pixel_transfers
from gfxbridge._graphics.gl.copy.packed_transfers import PackedTransfer
from gfxbridge._graphics.gl.copy.shaders import Shaders
from gfxbridge._graphics.gl.copy.texture_access import TextureAccess, access_to, can_sample
from gfxbridge._graphics.gl.objects import pixel_formats
from gfxbridge._graphics.gl.objects.allocation import allocate
from gfxbridge._graphics.gl.objects.mipmaps import Mipmaps
from gfxbridge._graphics.gl.objects.pixel_formats import PixelFormat
from gfxbridge._graphics.gl.objects.storage import Storage, Watched, cut
from gfxbridge._graphics.gl.objects.textures import TextureStorage
from gfxbridge._graphics.gl.state.driver import Driver
from gfxbridge._graphics.gl.state.scope import Routine
from gfxbridge._graphics.gl.state.settings import giving_back

# A scratch texture holds this much of an image at a time, so it is no second copy of a large one.
_SCRATCH_BYTES = 8 << 20
_MOST_LAYERS = 256  # GL promises no more.
# Some drivers count a pixel transfer's bytes in 32 bits.
_TRANSFER_BYTES = 256 << 20

_Transfer = Callable[[int, Box], None]


class _HostTransfer(NamedTuple):
    box: tuple[int, ...]
    address: Cell
    routine: Routine


class GLImage(Resource):
    """A texture level, a renderbuffer or a window's buffer, as a resource. Create it inside a scope."""

    def __init__(self, storage: Storage, shaders: Shaders, pool: "ScratchTextures", attachment: Watched | None = None):
        self.storage = storage
        self._driver, self._shaders, self._pool = storage.driver, shaders, pool
        self.watched = [attachment, storage.watched] if attachment else [storage.watched]
        self._scratches: dict[int, GLImage] = {}
        pixels = storage.pixels
        extent = (storage.width, storage.height, storage.depth)
        self.description = Description(
            storage.label, storage.kind, *extent, pixels.shared, max(1, storage.samples), _why_read_only(storage)
        )
        # The storage, if transfers and shaders can reach it as it is.
        self.texture = storage if isinstance(storage, TextureStorage) and not storage.samples else None
        is_whole = not (storage.samples or storage.is_window or (self.texture and self.texture.layer is not None))
        if is_whole and not (pixels.is_legacy or pixels.is_stencil or pixels.shared.packing):
            self.native = NativeName(storage.name, storage.target, storage.level)

        self._accesses: dict[tuple[bool, bool], TextureAccess] = {}
        self._last_transfers: dict[bool, _HostTransfer] = {}  # in each direction
        self._mipmaps: Mipmaps | None = None
        self._reads_bands = True
        self._scratch_format = pixels
        # Whether transfers are exact through a pixel buffer, and not only through host memory.
        # Mesa's conversions between floats and fixed-point depth can land on a neighbouring value.
        features, depth_bits = self._driver.features, pixels.shared.depth_bits
        drifts = depth_bits in (16, 24) and features.is_mesa
        packing = pixels.shared.packing
        cannot_unpack = packing and not features.compute_shaders
        self.stays_on_device = not (drifts or cannot_unpack or (features.es and depth_bits))
        try:
            # For a packed format, `_get` and `put` move the words, which `PackedTransfer` converts.
            self._get: _Transfer = self._choose_download()
        except BaseException:
            self.close()
            raise
        put: _Transfer = self._upload_by_scratch
        if self.texture and not pixels.shared.stencil:
            put = partial(pixel_transfers.put_texture, self.texture)
        self._download, self._upload = self._get, put
        if packing:
            self._download = PackedTransfer(shaders, packing, self._get, outward=True)
            self._upload = PackedTransfer(shaders, packing, put, outward=False)

    def _choose_download(self) -> _Transfer:
        texture, features = self.texture, self._driver.features
        # Before it had textures of stencil alone, GL could not read that plane out of one.
        gets_textures = not features.es and (features.stencil_textures or not self.storage.pixels.is_stencil)
        if texture and gets_textures and (features.sub_image_reads or texture.layer is None):
            self._reads_bands = features.sub_image_reads
            return partial(pixel_transfers.get_texture, texture)
        pixels = self.description.pixels
        # ES reads these only by converting them, so their bits are copied to an integer texture first.
        if features.es and (pixel_formats.is_snorm(pixels) or pixels.name == "SRGB8"):
            if not (features.image_copies and self.storage.pixels.sized) or self.storage.samples:
                raise self._unreadable()
            self._scratch_format = pixel_formats.as_integers(pixels)
            self.stays_on_device &= self.scratch().stays_on_device
            return self._download_by_scratch
        if readback := pixel_transfers.readback_for(self.storage):
            self.stays_on_device &= readback.wide is None
            return partial(pixel_transfers.read_pixels, self.storage, readback)
        if texture and can_sample(texture):
            self.stays_on_device = False
            return partial(pixel_transfers.fetch_texture, self._shaders, texture)
        is_own_scratch = texture and texture.layer is None
        # ES has no texture of 32-bit fixed-point depth.
        has_scratch = not (features.es and self.storage.pixels.inexact)
        if has_scratch and not is_own_scratch and pixel_transfers.is_attachable(self.storage):
            self.stays_on_device &= self.scratch().stays_on_device
            return self._download_by_scratch
        raise self._unreadable()

    def _unreadable(self) -> FormatError:
        return FormatError(
            f"This GL context has no exact way to read {self.storage.label}, which is "
            f"{self.description.pixels.name}. Use a format such as GL_RGBA8, or desktop OpenGL."
        )

    @property
    def identity(self) -> Hashable:
        return self.storage.copy_location(0, 0, 0), self.storage.pixels.plane

    def place_of(self, box: Box) -> tuple[Hashable, Box]:
        *level, x, y, z = self.storage.copy_location(*box[:3])
        return (*level, self.storage.pixels.plane), Box(x, y, z, *box[3:])

    def check(self) -> None:
        for watched in self.watched:
            watched.check()

    def prepare_mipmaps(self) -> Callable[[], None]:
        if not self.texture or self.texture.texture.most_levels == 1:
            return super().prepare_mipmaps()
        self._mipmaps = self._mipmaps or Mipmaps(self.texture)
        self._mipmaps.require_possible()
        return self._mipmaps.rebuild

    def bands(self, limit: int) -> list[Band]:
        return self.description.bands(limit) if self._reads_bands else [self.description.whole]

    def access(self, *, outward: bool, listed: bool = False) -> TextureAccess | None:
        """How a shader can reach the texture with the parameters that it has now, if one can. Call inside a scope."""
        access = self._accesses.get((outward, listed))
        if access and not access.relies_on.changed():
            return access
        access = access_to(self._shaders, self.texture, outward=outward, listed=listed) if self.texture else None
        if access:
            self._accesses[outward, listed] = access
        return access

    def read(self, address: int, band: Band) -> None:
        self._transfer_with_host(address, (0, band.y, band.z, self.storage.width, band.height, band.depth), True)

    def write(self, address: int, band: Band) -> None:
        self._transfer_with_host(address, (0, band.y, band.z, self.storage.width, band.height, band.depth), False)

    def read_box(self, address: int, box: Box) -> None:
        self._transfer_with_host(address, box, True)

    def write_box(self, address: int, box: Box) -> None:
        self._transfer_with_host(address, box, False)

    def _transfer_with_host(self, address: int, box: tuple[int, ...], outward: bool) -> None:
        last = self._last_transfers.get(outward)
        if last and last.box == box:
            last.address.value = address
            last.routine.again()
            return
        doing, cell = f"{'reading' if outward else 'writing'} {self.storage.label}", Cell(address)
        with self._driver.scope(doing) as scope:
            steps = [self._driver.barrier] * (not outward) + self.transfer_steps(0, cell, Box(*box), outward=outward)
            self._last_transfers[outward] = _HostTransfer(box, cell, Routine(scope, doing, steps))

    def transfer_steps(self, buffer: int, pointer: int | Cell, box: Box, *, outward: bool) -> list[Step]:
        """A pixel transfer with `buffer` or, if that is 0, with host memory. The steps need a scope."""
        scope, target = self._driver.scope, GL.PIXEL_PACK_BUFFER if outward else GL.PIXEL_UNPACK_BUFFER
        is_whole = outward and not self._reads_bands
        pieces = [(box, 0)] if is_whole else cut(box, self.description.pixels.texel_bytes, _TRANSFER_BYTES)
        if self.texture and len(pieces) == 1 and pixel_transfers.is_plain(self.texture):
            call = pixel_transfers.plain(self.texture, pointer, box, outward=outward)
            return [*scope.transfer_steps(target, buffer), call, *giving_back([scope.settings.transfers(target)])]

        def transfer() -> None:
            scope.use_pixel_buffer(buffer, outward=outward)
            start = pointer.value if isinstance(pointer, Cell) else pointer
            for piece, skipped in pieces:
                (self._download if outward else self._upload)(start + skipped, piece)

        return [transfer]

    def scratch(self, images: int = 1) -> "GLImage":
        """A texture through which this image is copied, with a layer for each of `images`. It lasts until `close`."""
        own, pixels = self.description, self.storage.pixels
        row_bytes = own.width * (pixels.holder.texel_bytes if pixels.holder else pixels.transfer_bytes)
        layers = 1
        if images > 1 and not self._driver.features.es:  # ES cannot read every format out of an array texture.
            layers = max(1, min(images, _SCRATCH_BYTES // (row_bytes * own.height), _MOST_LAYERS))
        if layers not in self._scratches:
            # ES resolves a texel only to the same coordinates, so a multisampled image needs its full height.
            rows = own.height if self.storage.samples else max(1, _SCRATCH_BYTES // row_bytes)
            self._scratches[layers] = self._pool.take(self._scratch_format, own.width, min(rows, own.height), layers)
        return self._scratches[layers]

    def _download_by_scratch(self, pointer: int, box: Box) -> None:
        scratch = self.scratch()
        for area, pieces in pixel_transfers.scratch_loads([(self.storage, box)], scratch.storage):
            for piece in pieces:
                pixel_transfers.copying(*piece, scratch.storage)()
            scratch._get(pointer, area)
            pointer += area.width * area.height * self.storage.pixels.transfer_bytes

    def _upload_by_scratch(self, pointer: int, box: Box) -> None:
        scratch, pixels = self.scratch().texture, self.description.pixels
        assert scratch
        for area, pieces in pixel_transfers.scratch_loads([(self.storage, box)], scratch):
            pixel_transfers.put_texture(scratch, pointer, area)
            pointer += area.width * area.height * self.storage.pixels.transfer_bytes
            for storage, theirs, ours in pieces:
                copy_back = pixel_transfers.copying(storage, theirs, ours, scratch, back=True)
                if pixels.stencil:
                    # Drivers copy both planes as bits, but depth alone through floats, which drifts at 24 bits.
                    pixel_transfers.blit(storage, theirs, scratch, ours, GL.STENCIL_BUFFER_BIT)
                    planes = GL.DEPTH_BUFFER_BIT | GL.STENCIL_BUFFER_BIT
                    copy_back = partial(pixel_transfers.blit, scratch, ours, storage, theirs, planes)
                # If filling the scratch texture failed, it holds another image's rows.
                self._driver.scope.raise_errors()
                copy_back()

    def close(self) -> None:
        while self._scratches:
            self._driver.when_current(partial(self._pool.give_back, self._scratches.popitem()[1]))


def _why_read_only(storage: Storage) -> str | None:
    reasons = {
        "owned by the window system": storage.is_window,
        "multisampled": storage.samples,
        "32-bit fixed-point depth": storage.pixels.inexact,
        "a stencil buffer": storage.pixels.is_stencil,
    }
    return next(filter(reasons.get, reasons), None)


class ScratchTextures:
    """Textures of our own. Images of one size and format share one, since they take turns."""

    def __init__(self, driver: Driver, shaders: Shaders) -> None:
        self._driver, self._shaders = driver, shaders
        self._images: dict[tuple[PixelFormat, int, int, int], GLImage] = {}
        self._users: Counter[GLImage] = Counter()

    def take(self, pixels: PixelFormat, width: int, height: int, layers: int) -> GLImage:
        key = (pixels.for_new_texture(), width, height, layers)
        if key not in self._images:
            self._images[key] = self._create(*key)
        self._users[self._images[key]] += 1
        return self._images[key]

    def _create(self, pixels: PixelFormat, width: int, height: int, layers: int) -> GLImage:
        target = GL.TEXTURE_2D_ARRAY if layers > 1 else GL.TEXTURE_2D
        with ExitStack() as owner:
            image = GLImage(allocate(self._driver, owner, pixels, target, width, height, layers), self._shaders, self)
            owner.pop_all()
        return image

    def give_back(self, image: GLImage) -> None:
        self._users[image] -= 1
        if not self._users[image]:
            del self._users[image], self._images[next(key for key, held in self._images.items() if held is image)]
            delete(self._driver.gl.glDeleteTextures, image.storage.name)

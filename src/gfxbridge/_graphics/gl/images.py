"""Textures and renderbuffers as resources: which transfer serves each, directly or by a scratch texture."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial

from gfxbridge._core.errors import FormatError
from gfxbridge._core.formats import Encoding
from gfxbridge._core.records import Band, Description, NativeName
from gfxbridge._core.resource import Resource
from gfxbridge._ffi import Call
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl import pixel_formats, transfers
from gfxbridge._graphics.gl.driver import Driver
from gfxbridge._graphics.gl.pixel_formats import PixelFormat
from gfxbridge._graphics.gl.scope import delete, generate
from gfxbridge._graphics.gl.shaders import Dispatch, Shaders
from gfxbridge._graphics.gl.storage import Storage, Watched
from gfxbridge._graphics.gl.textures import KnownStorage, Texture, TextureStorage
from gfxbridge._graphics.gl.transfers import Row

# A scratch texture holds this much of an image at a time, so it is no second copy of a large one.
_SCRATCH_BYTES = 8 << 20

_Transfer = Callable[[int, Band], None]


class GLImage(Resource):
    """Make one inside a scope."""

    def __init__(self, storage: Storage, shaders: Shaders, pool: "ScratchTextures", attachment: Watched | None = None):
        self.storage = storage
        self._driver, self._shaders, self._pool = storage.driver, shaders, pool
        self.watched = [attachment, storage.watched] if attachment else [storage.watched]
        self._scratch: GLImage | None = None
        pixels = storage.pixels
        read_only = "multisampled" if storage.samples else "32-bit fixed-point depth" if pixels.inexact else None
        extent = (storage.width, storage.height, storage.depth)
        self.description = Description(
            storage.label, storage.kind, *extent, pixels.shared, max(1, storage.samples), read_only
        )
        self._texture = storage if isinstance(storage, TextureStorage) and not storage.samples else None
        if not (storage.samples or pixels.is_legacy or (self._texture and self._texture.layer is not None)):
            self.native = NativeName(storage.name, storage.target, storage.level)

        self._reads_bands = True
        self._scratch_format = pixels
        # Whether `download` and `upload` are exact through a pixel buffer, and not only through host memory.
        # Mesa's conversions between floats and fixed-point depth can land on a neighbouring value.
        features, depth_bits = self._driver.features, pixels.shared.depth_bits
        drifts = depth_bits in (16, 24) and features.is_mesa
        self.stays_on_device = not (drifts or (features.es and depth_bits))
        try:
            self.download: _Transfer = self._choose_download()
        except BaseException:
            self.close()
            raise
        self.upload: _Transfer = self._upload_by_scratch
        if self._texture and not pixels.shared.stencil:
            self.upload = partial(transfers.put_texture, self._texture)

    def _choose_download(self) -> _Transfer:
        texture, features = self._texture, self._driver.features
        if texture and not features.es and (features.sub_image_reads or texture.layer is None):
            self._reads_bands = features.sub_image_reads
            return partial(transfers.get_texture, texture)
        pixels = self.description.pixels
        is_snorm = pixels.encoding == Encoding.NORMALISED and pixels.dtype.kind == "i"
        # ES reads these only by converting them, so their bits are copied to an integer texture first.
        if features.es and (is_snorm or pixels.name == "SRGB8"):
            if not (features.image_copies and self.storage.pixels.sized) or self.storage.samples:
                raise self._unreadable()
            self._scratch_format = pixel_formats.as_integers(pixels)
            self.stays_on_device &= self.scratch.stays_on_device
            return self._download_by_scratch
        if readback := transfers.readback_for(self.storage):
            self.stays_on_device &= readback.wide is None
            return partial(transfers.read_pixels, self.storage, readback)
        if texture and self._shaders.can_fetch(texture):
            self._reads_bands = self.stays_on_device = False
            return partial(transfers.fetch_texture, self._shaders, texture)
        is_own_scratch = texture and texture.layer is None
        # ES has no texture of 32-bit fixed-point depth.
        has_scratch = not (features.es and self.storage.pixels.inexact)
        if has_scratch and not is_own_scratch and transfers.is_attachable(self.storage):
            self._reads_bands = not self.storage.samples
            self.stays_on_device &= self.scratch.stays_on_device
            return self._download_by_scratch
        raise self._unreadable()

    def _unreadable(self) -> FormatError:
        return FormatError(
            f"This GL context has no exact way to read {self.storage.label}, which is "
            f"{self.description.pixels.name}. Use a format such as GL_RGBA8, or desktop OpenGL."
        )

    @property
    def identity(self) -> Hashable:
        return self.storage.copy_location(0, 0)

    def check(self) -> None:
        for watched in self.watched:
            watched.check()

    def bands(self, limit: int) -> list[Band]:
        return self.description.bands(limit) if self._reads_bands else [self.description.whole]

    def read(self, address: int, band: Band) -> None:
        with self._driver.scope(f"reading {self.storage.label}") as scope:
            scope.pack_into(0)
            self.download(address, band)

    def write(self, address: int, band: Band) -> None:
        with self._driver.scope(f"writing {self.storage.label}") as scope:
            self._driver.barrier()
            scope.unpack_from(0)
            self.upload(address, band)

    @property
    def scratch(self) -> "GLImage":
        if self._scratch is None:
            own = self.description
            # A resolve must keep its place in the image.
            rows = own.height if self.storage.samples else max(1, _SCRATCH_BYTES // own.row_bytes)
            self._scratch = self._pool.take(self._scratch_format, own.width, min(rows, own.height))
        return self._scratch

    def _pieces(self, pointer: int, band: Band) -> Iterator[tuple[int, int, int, Band]]:
        """(pointer, y, z, the scratch texture's band) for each part of `band` that fits the scratch."""
        step, row_bytes = self.scratch.storage.height, self.description.row_bytes
        for z, at in transfers.slices(band, pointer):
            for row in range(0, band.height, step):
                rows = min(step, band.height - row)
                yield at + row * row_bytes, band.y + row, z, Band(0, rows * row_bytes, height=rows)

    def _download_by_scratch(self, pointer: int, band: Band) -> None:
        scratch = self.scratch
        for at, y, z, part in self._pieces(pointer, band):
            transfers.copy_rows((self.storage, y, z), (scratch.storage, 0, 0), part.height)
            scratch.download(at, part)

    def _upload_by_scratch(self, pointer: int, band: Band) -> None:
        scratch = self.scratch.storage
        assert isinstance(scratch, TextureStorage)
        for at, y, z, part in self._pieces(pointer, band):
            transfers.put_texture(scratch, at, part)
            ours, theirs, planes = (scratch, 0, 0), (self.storage, y, z), None
            if scratch.pixels.shared.stencil:
                # Drivers copy both planes as bits, but depth alone through floats, which drifts at 24 bits.
                transfers.copy_rows(theirs, ours, part.height, GL.STENCIL_BUFFER_BIT)
                planes = GL.DEPTH_BUFFER_BIT | GL.STENCIL_BUFFER_BIT
            self._from_scratch(ours, theirs, part.height, planes)

    def _from_scratch(self, ours: Row, theirs: Row, rows: int, planes: int | None = None) -> None:
        # If filling the scratch texture failed, it holds another image's rows.
        self._driver.scope.raise_errors()
        transfers.copy_rows(ours, theirs, rows, planes)

    def dispatches(self, buffer: int, offset: int, *, outward: bool) -> list[Dispatch] | None:
        """Dispatches that move the whole image to or from `buffer` at `offset`, if that is exact."""
        driver = self._driver
        if self._texture:
            direct = self._shaders.plan(self._texture, self.storage.height, offset, outward=outward, buffer=buffer)
            return [direct] if direct else None
        if not driver.features.compute_shaders:
            return None
        scratch, steps = self.scratch.storage, []
        assert isinstance(scratch, TextureStorage)
        for at, y, z, part in self._pieces(offset, self.description.whole):
            step = self._shaders.plan(scratch, part.height, at, outward=outward)
            if step is None:
                return None
            ends = ((self.storage, y, z), (scratch, 0, 0))
            calls: list[Call]
            if outward:
                # llvmpipe starts a dispatch while a blit is still under way.
                calls = [partial(transfers.copy_rows, *ends, part.height), driver.barrier, *step.calls]
            else:
                # GL orders a shader's stores neither after the last copy out of the scratch nor before the next.
                copy = partial(self._from_scratch, *ends[::-1], part.height)
                calls = [driver.barrier, *step.calls, driver.barrier, copy]
            steps.append(step._replace(calls=calls, relies_on=None))
        return steps

    def close(self) -> None:
        if self._scratch is not None:
            self._driver.when_current(partial(self._pool.give_back, self._scratch))
            self._scratch = None


class ScratchTextures:
    """2D textures of our own. Images of one width and format share one, since they take turns."""

    def __init__(self, driver: Driver, shaders: Shaders) -> None:
        self._driver, self._shaders = driver, shaders
        self._images: dict[tuple[PixelFormat, int, int], GLImage] = {}
        self._users: Counter[GLImage] = Counter()

    def take(self, pixels: PixelFormat, width: int, height: int) -> GLImage:
        key = (replace(pixels, sized=pixels.internal == pixels.shared.gl), width, height)
        if key not in self._images:
            self._images[key] = self._create(*key)
        self._users[self._images[key]] += 1
        return self._images[key]

    def _create(self, pixels: PixelFormat, width: int, height: int) -> GLImage:
        shared = pixels.shared
        if pixels.internal is None:
            raise FormatError(f"GL cannot copy a {shared.name} renderbuffer. Use GL_RGBA8.")
        driver = self._driver
        gl, scope = driver.gl, driver.scope
        name, pixel_buffer = generate(gl.glGenTextures), scope.pixel_buffer
        try:
            data = pixel_formats.native_depth(shared) if shared.depth_bits else (pixels.layout, pixels.type)
            scope.bind_buffer(GL.PIXEL_UNPACK_BUFFER, 0)
            scope.bind_texture(GL.TEXTURE_2D, name)
            gl.glTexImage2D(GL.TEXTURE_2D, 0, pixels.internal, width, height, 0, *data, None)
            gl.glTexParameteri(GL.TEXTURE_2D, GL.TEXTURE_MIN_FILTER, GL.NEAREST)
            gl.glTexParameteri(GL.TEXTURE_2D, GL.TEXTURE_MAG_FILTER, GL.NEAREST)
            scope.raise_errors()
            texture = Texture(driver, name, GL.TEXTURE_2D, 0)
            if not driver.features.level_queries:
                return GLImage(KnownStorage(texture, pixels, width, height), self._shaders, self)
            keeps_integers = bool(shared.depth_bits) and shared.dtype.kind == "u"
            return GLImage(TextureStorage(texture, keeps_integers), self._shaders, self)
        except BaseException:
            delete(gl.glDeleteTextures, name)
            raise
        finally:
            # An upload may be under way.
            scope.bind_buffer(GL.PIXEL_UNPACK_BUFFER, pixel_buffer)

    def give_back(self, image: GLImage) -> None:
        self._users[image] -= 1
        if not self._users[image]:
            del self._users[image], self._images[next(key for key, held in self._images.items() if held is image)]
            delete(self._driver.gl.glDeleteTextures, image.storage.name)

"""GL's formats as its specification gives them, and test pixels for each."""

from dataclasses import dataclass

import numpy as np

from support import enums as GL

_TYPES = {
    "u1": GL.UNSIGNED_BYTE,
    "i1": GL.BYTE,
    "u2": GL.UNSIGNED_SHORT,
    "i2": GL.SHORT,
    "u4": GL.UNSIGNED_INT,
    "i4": GL.INT,
    "f2": GL.HALF_FLOAT,
    "f4": GL.FLOAT,
}


@dataclass(frozen=True)
class Format:
    name: str
    internal: int
    layout: int
    dtype: str  # as gfxbridge shows it
    channels: int
    kind: str  # "unorm", "snorm", "integer", "float", "srgb", "depth", "unsized" or "legacy"
    depth_bits: int = 0
    stencil: bool = False

    @property
    def type(self):
        """The type in which GL moves the stored bits."""
        if self.stencil:
            return GL.UNSIGNED_INT_24_8 if self.depth_bits == 24 else GL.FLOAT_32_UNSIGNED_INT_24_8_REV
        return _TYPES[{16: "u2", 24: "u4"}.get(self.depth_bits, self.dtype)]

    @property
    def steps(self):
        """The largest stored value of a fixed-point depth format, else 0."""
        return (1 << self.depth_bits) - 1 if self.depth_bits in (16, 24) else 0

    def random(self, extents, seed=0):
        """Random bits. Floats are finite and normal, since a driver's own readback may change the others."""
        shape, rng = (*extents, self.channels), np.random.default_rng(seed)
        if self.depth_bits:
            steps = self.steps or 1 << 24
            return (rng.integers(0, steps, shape, endpoint=True) / steps).astype("f4")
        bits = random_array(shape, self.dtype, seed)
        if bits.dtype.kind == "f":
            bits[~np.isfinite(bits) | (np.abs(bits) < np.finfo(bits.dtype).tiny)] = 0.25
        return bits

    def encode(self, pixels, stencil=0):
        """`pixels` in `type`."""
        pixels = np.ascontiguousarray(pixels, self.dtype)
        if self.steps:
            stored = np.rint(pixels.astype("f8") * self.steps).astype("u4")
            return stored.astype("u2") if self.depth_bits == 16 else stored << 8 | (stencil if self.stencil else 0x80)
        if self.stencil:
            return np.concatenate([pixels.view("u4"), np.zeros(pixels.shape, "u4") | stencil], axis=-1)
        return pixels

    def decode(self, stored):
        if self.steps:
            return ((stored if self.depth_bits == 16 else stored >> 8) / self.steps).astype("f4")
        return stored[..., :1].copy().view("f4") if self.stencil else stored

    def assert_same(self, actual, expected):
        """The same bits, but for what GL's own readback may change."""
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if self.steps:
            np.testing.assert_allclose(actual, expected, rtol=0, atol=2**-23)
        elif self.kind == "snorm":
            lowest = -np.iinfo(self.dtype).max
            np.testing.assert_array_equal(np.maximum(actual, lowest), np.maximum(expected, lowest))
        else:
            assert_same_bits(actual, expected)


def random_array(shape, dtype="u1", seed=0):
    nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(bytearray(np.random.default_rng(seed).bytes(nbytes)), dtype).reshape(shape)


def assert_same_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.tobytes() != expected.tobytes():
        words = f"u{actual.itemsize}" if actual.itemsize in (2, 4) else "u1"
        np.testing.assert_array_equal(*(np.ascontiguousarray(each).view(words) for each in (actual, expected)))


_SIZED = {
    # suffix: dtype, kind, and the internal formats of R, RG, RGB and RGBA
    "8": ("u1", "unorm", 0x8229, 0x822B, 0x8051, 0x8058),
    "16": ("u2", "unorm", 0x822A, 0x822C, 0x8054, 0x805B),
    "8_SNORM": ("i1", "snorm", 0x8F94, 0x8F95, 0x8F96, 0x8F97),
    "16_SNORM": ("i2", "snorm", 0x8F98, 0x8F99, 0x8F9A, 0x8F9B),
    "8I": ("i1", "integer", 0x8231, 0x8237, 0x8D8F, 0x8D8E),
    "16I": ("i2", "integer", 0x8233, 0x8239, 0x8D89, 0x8D88),
    "32I": ("i4", "integer", 0x8235, 0x823B, 0x8D83, 0x8D82),
    "8UI": ("u1", "integer", 0x8232, 0x8238, 0x8D7D, 0x8D7C),
    "16UI": ("u2", "integer", 0x8234, 0x823A, 0x8D77, 0x8D76),
    "32UI": ("u4", "integer", 0x8236, 0x823C, 0x8D71, 0x8D70),
    "16F": ("f2", "float", 0x822D, 0x822F, 0x881B, 0x881A),
    "32F": ("f4", "float", 0x822E, 0x8230, 0x8815, 0x8814),
}


def _all():
    for suffix, (dtype, kind, *internals) in _SIZED.items():
        for channels, internal in enumerate(internals, 1):
            order = "RGBA"[:channels]
            layout = getattr(GL, ("RED" if order == "R" else order) + "_INTEGER" * (kind == "integer"))
            yield Format(order + suffix, internal, layout, dtype, channels, kind)
    yield Format("SRGB8", 0x8C41, GL.RGB, "u1", 3, "srgb")
    yield Format("SRGB8_ALPHA8", 0x8C43, GL.RGBA, "u1", 4, "srgb")
    for channels, name in enumerate(("RED", "RG", "RGB", "RGBA"), 1):
        yield Format(name, getattr(GL, name), getattr(GL, name), "u1", channels, "unsized")
    yield Format("ALPHA", GL.ALPHA, GL.ALPHA, "u1", 1, "legacy")
    yield Format("LUMINANCE", GL.LUMINANCE, GL.LUMINANCE, "u1", 1, "legacy")
    yield Format("LUMINANCE16", 0x8042, GL.LUMINANCE, "u2", 1, "legacy")
    yield Format("LUMINANCE_ALPHA", GL.LUMINANCE_ALPHA, GL.LUMINANCE_ALPHA, "u1", 2, "legacy")
    yield Format("DEPTH16", 0x81A5, GL.DEPTH_COMPONENT, "f4", 1, "depth", 16)
    yield Format("DEPTH24", 0x81A6, GL.DEPTH_COMPONENT, "f4", 1, "depth", 24)
    yield Format("DEPTH32F", 0x8CAC, GL.DEPTH_COMPONENT, "f4", 1, "depth", 32)
    yield Format("DEPTH24_STENCIL8", 0x88F0, GL.DEPTH_STENCIL, "f4", 1, "depth", 24, True)
    yield Format("DEPTH32F_STENCIL8", 0x8CAD, GL.DEPTH_STENCIL, "f4", 1, "depth", 32, True)


FORMATS = {row.name: row for row in _all()}


def spread(array):
    """The same values, with gaps and negative strides."""
    room = np.zeros([2 * extent for extent in array.shape], array.dtype)[(slice(None, None, -2),) * array.ndim]
    room[...] = array
    return room

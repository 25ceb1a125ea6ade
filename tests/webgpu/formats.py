"""WebGPU's formats as its specification gives them, and test pixels for each."""

from dataclasses import dataclass

import numpy as np
from support.formats import assert_same_bits, random_array


@dataclass(frozen=True)
class Format:
    name: str
    dtype: str  # as gfxbridge shows it
    channels: int
    kind: str  # "unorm", "snorm", "integer" or "float"
    is_storable: bool = False
    depth_bits = 0
    assert_same = staticmethod(assert_same_bits)

    @property
    def stored_bytes(self):
        return np.dtype(self.dtype).itemsize * self.channels

    def random(self, extents, seed=0):
        """Any bits: NaNs with payloads, denormals and the lowest snorm value too."""
        return random_array((*extents, self.channels), self.dtype, seed)

    def encode(self, pixels):
        return np.ascontiguousarray(pixels, self.dtype)

    def decode(self, stored):
        """From bytes, with a texel's on the last axis."""
        return stored.view(self.dtype)


class Packed(Format):
    """Each channel's codes are looked up in a list of all its values."""

    stored_bytes = 4

    @property
    def _fields(self):
        widths = (11, 11, 10) if self.name == "rg11b10ufloat" else (10, 10, 10, 2)
        return [(sum(widths[:n]), self._values(bits)) for n, bits in enumerate(widths)]

    def _values(self, bits):
        codes = np.arange(1 << bits)
        if self.name == "rg11b10ufloat":  # a half without its sign and its lowest bits
            return (codes << 15 - bits).astype("u2").view("f2").astype("f4")
        return codes.astype("u2") if self.kind == "integer" else (codes / codes[-1]).astype("f4")

    def random(self, extents, seed=0):
        return np.nan_to_num(self.decode(random_array((*extents, 4), seed=seed)), posinf=np.inf)

    def encode(self, pixels):
        fields = (np.searchsorted(values, pixels[..., n]) << shift for n, (shift, values) in enumerate(self._fields))
        return sum(fields).astype("u4")

    def decode(self, stored):
        words = stored.view("u4")[..., 0]
        return np.stack([values[(words >> shift) % len(values)] for shift, values in self._fields], -1)


class SharedExponent(Packed):
    def encode(self, pixels):
        exponent = np.maximum(np.frexp(pixels.max(-1).clip(2.0**-24))[1] + 15, 0).astype("u4")
        mantissas = (pixels * 2.0 ** (24.0 - exponent[..., None])).astype("u4")
        return exponent << 27 | mantissas[..., 0] | mantissas[..., 1] << 9 | mantissas[..., 2] << 18

    def decode(self, stored):
        words = stored.view("u4")
        return ((words >> np.uint32([0, 9, 18]) & 511) * 2.0 ** ((words >> 27) - 24.0)).astype("f4")


def _all():
    kinds = {"unorm": ("u", "unorm"), "snorm": ("i", "snorm"), "uint": ("u", "integer"), "sint": ("i", "integer")}
    for suffix, (letter, kind) in (kinds | {"float": ("f", "float")}).items():
        for bits in {"float": (16, 32), "integer": (8, 16, 32)}.get(kind, (8, 16)):
            for order in "r", "rg", "rgba":
                is_storable = bits == 32 or (order == "rgba" and not (bits == 16 and "norm" in kind))
                yield Format(f"{order}{bits}{suffix}", f"{letter}{bits // 8}", len(order), kind, is_storable)
    for name in "rgba8unorm-srgb", "bgra8unorm", "bgra8unorm-srgb":
        yield Format(name, "u1", 4, "unorm")
    yield Packed("rgb10a2unorm", "f4", 4, "float")
    yield Packed("rgb10a2uint", "u2", 4, "integer")
    yield Packed("rg11b10ufloat", "f4", 3, "float")
    yield SharedExponent("rgb9e5ufloat", "f4", 3, "float")


FORMATS = {row.name: row for row in _all()}
DEPTH = ("depth16unorm", "depth24plus", "depth24plus-stencil8", "depth32float", "depth32float-stencil8")


def by_name(name):
    """The contract's tests use GL's names."""
    name = "RGBA8" if name == "RGBA" else name
    if name in FORMATS:
        return FORMATS[name]
    endings = {"UI": "uint", "I": "sint", "F": "float", "_SNORM": "snorm", "": "unorm"}
    ending = next(each for each in endings if name.endswith(each))
    return FORMATS[name.removesuffix(ending).lower() + endings[ending]]

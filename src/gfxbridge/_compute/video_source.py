"""The video kernel's source, for the dialects and the access to the resource that `kernel_source` describes.

A thread converts a block of two rows. `Stored` is not one texel here, but as many as one access can move.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gfxbridge._compute.kernel_source import KERNEL_NAME, LINEAR_ACCESS, c_type, from_real, opaque, to_real
from gfxbridge._core import ycbcr
from gfxbridge._core.video import VideoPlan, VideoRecipe

_COMPONENTS = ("luma", "cb", "cr")
_WIDE_SPAN = 4
_WIDEST_ACCESS = 16


class VideoVariant(NamedTuple):
    """Everything that a kernel is specialised on. Sizes and strides are arguments."""

    recipe: VideoRecipe
    wide: bool  # rows of luma and of interleaved chroma are packed and aligned, so one access moves four samples
    image_channels: int = 0  # if the resource is a driver's image, which may store four for RGB

    @property
    def span(self) -> int:
        """The width of a thread's block."""
        return _WIDE_SPAN if self.wide else 2

    @property
    def channels(self) -> int:
        return self.image_channels or len(self.recipe.order)

    @property
    def run(self) -> int:
        """How many texels a `Stored` holds. An image is reached one texel at a time."""
        return 1 if self.image_channels else min(self.span, _WIDEST_ACCESS // (4 * self.recipe.colour.size))

    @property
    def stored_bytes(self) -> int:
        return self.run * self.channels * self.recipe.colour.size


def has_wide_rows(plan: VideoPlan) -> bool:
    """Whether `wide` holds, given components that start as `starts_wide` asks."""
    recipe, (luma, cb, cr) = plan.recipe, plan.components
    size = recipe.sample.size
    if recipe.interleaved and (cb.step, cr.offset - cb.offset) != (2 * size, size):
        return False
    strides = [stride for each in plan.components[: 1 + recipe.interleaved] for stride in (each.image, each.row)]
    return luma.step == size and not plan.extents[2] % _WIDE_SPAN and not math.gcd(*strides) % (_WIDE_SPAN * size)


def starts_wide(recipe: VideoRecipe, addresses: Sequence[int]) -> bool:
    """Whether the components' first samples are aligned for wide accesses."""
    return not math.gcd(*addresses[: 1 + recipe.interleaved]) % (_WIDE_SPAN * recipe.sample.size)


def scalar_arguments(plan: VideoPlan) -> tuple[int, ...]:
    """The kernel's 64-bit arguments, after the components' three arrays, the resource and their three offsets."""
    strides = (stride for each in plan.components for stride in each.strides)
    return (*plan.extents, plan.flip, *strides)


def threads(plan: VideoPlan, variant: VideoVariant) -> tuple[int, int, int]:
    count, height, width = plan.extents
    return count, height // 2, width // variant.span


def source(variant: VideoVariant, preamble: str, access: str = LINEAR_ACCESS) -> str:
    recipe = variant.recipe
    strides = [f"{name}_{stride}" for name in _COMPONENTS for stride in ("image", "pair", "row", "step")]
    offsets = [f"{name}_offset" for name in _COMPONENTS]
    scalars = ", ".join(f"i64 {name}" for name in (*offsets, "count", "height", "texels", "flip", *strides))
    chroma = (
        f"GLOBAL char *{c}_at = {c} + {c}_offset + z * {c}_image + (y >> 1) * {c}_pair + (y & 1) * {c}_row"
        f" + x * {variant.span // 2} * {c}_step;"
        for c in _COMPONENTS[1:]
    )
    body = "\n        ".join([*chroma, *(_decode if recipe.writes else _encode)(variant)])
    return f"""
#define real float
{preamble}
typedef {c_type(recipe.sample)} Sample;
{_union("Samples", "Packed", "Sample", variant.span, variant.span * recipe.sample.size)}
{_union("Texels", "Stored", c_type(recipe.colour), variant.run * variant.channels, variant.stored_bytes)}
{access}
INLINE int clamped(int value, int top) {{ return min(max(value, 0), top); }}
INLINE int rounded(real value) {{
    return value != value ? 0 : (int)rint(fmin(fmax(value, (real)0), (real)1) * {ycbcr.white_of(recipe.colour)});
}}
KERNEL void {KERNEL_NAME}(GLOBAL char *luma, GLOBAL char *cb, GLOBAL char *cr, STORED, {scalars}) {{
    i64 width = texels / {variant.run};
    FOR(z, 2, count) FOR(y, 1, height / 2) FOR(x, 0, texels / {variant.span}) {{
        i64 row0 = flip ? height - 1 - 2 * y : 2 * y, row1 = flip ? row0 - 1 : row0 + 1;
        GLOBAL char *luma_at = luma + luma_offset + z * luma_image + y * luma_pair + x * {variant.span} * luma_step;
        Samples luma0, luma1, chroma;
        Texels run;
        {body}
    }}
}}
"""


def _union(name: str, raw: str, element: str, count: int, nbytes: int) -> str:
    """`count` elements that move as whole words, where a compiler would otherwise move them byte by byte."""
    word = math.gcd(4, nbytes)
    words = f"unsigned {'int' if word == 4 else 'short'} words[{nbytes // word}];"
    return (
        f"typedef struct ALIGNED({math.gcd(_WIDEST_ACCESS, nbytes)}) {{ {words} }} {raw};\n"
        f"typedef union {{ {raw} raw; {element} c[{count}]; }} {name};"
    )


def _sample_places(variant: VideoVariant) -> Iterator[tuple[str, str]]:
    """Each access to the frame: the thread's own variable, and the memory. `chroma` interleaves Cb and Cr."""
    for row in range(2):
        start = f"luma_at + {row} * luma_row"
        if variant.wide:
            yield f"luma{row}.raw", f"*(GLOBAL Packed *)({start})"
        else:
            yield from ((f"luma{row}.c[{n}]", f"*(GLOBAL Sample *)({start} + {n} * luma_step)") for n in range(2))
    if variant.wide and variant.recipe.interleaved:
        yield "chroma.raw", "*(GLOBAL Packed *)cb_at"
        return
    for n in range(variant.span):
        name = _COMPONENTS[1 + n % 2]
        yield f"chroma.c[{n}]", f"*(GLOBAL Sample *)({name}_at + {n // 2} * {name}_step)"


def _runs(variant: VideoVariant) -> Iterator[tuple[int, range, str]]:
    """Each access to the resource: the row, the block's columns that it holds, and its place in the row."""
    runs = variant.span // variant.run
    for row in range(2):
        for n in range(runs):
            yield row, range(n * variant.run, (n + 1) * variant.run), f"(x * {runs} + {n})"


def _decode(variant: VideoVariant) -> Iterator[str]:
    recipe = variant.recipe
    equations = ycbcr.decoding(recipe.coding, recipe.colour)

    def channel(name: str, row: int, x: int) -> str:
        if name == "A":
            return opaque(recipe.colour)
        (y, cb, cr), constant, shift, top = equations[name]
        samples = f"luma{row}.c[{x}]", f"chroma.c[{x & ~1}]", f"chroma.c[{x | 1}]"
        luma, blue, red = (f"({sample} >> {recipe.spare_bits})" for sample in samples)
        value = f"(clamped({y} * {luma} + ({cb} * {blue} + {cr} * {red} + {constant}), {top << shift}) >> {shift})"
        return from_real(f"(real){value} * {1 / top!r}f", recipe.colour) if recipe.colour.kind == "f" else value

    yield from (f"{own} = {memory};" for own, memory in _sample_places(variant))
    for row, columns, place in _runs(variant):
        values = (channel(name, row, x) for x in columns for name in recipe.order.ljust(variant.channels, "A"))
        yield from (f"run.c[{n}] = {value};" for n, value in enumerate(values))
        yield f"STORE({place}, row{row}, z, run.raw);"


def _encode(variant: VideoVariant) -> Iterator[str]:
    recipe = variant.recipe
    luma, *chroma = ycbcr.encoding(recipe.coding, recipe.colour)

    def sample(equation: ycbcr.Equation, texels: Sequence[str]) -> str:
        sums = (" + ".join(name + texel for texel in texels) for name in "RGB")
        terms = " + ".join(f"(i64)({each}) * {weight}" for each, weight in zip(sums, equation.weights, strict=True))
        value = f"(int)(({terms} + {equation.constant}) >> {equation.shift})"
        return f"clamped({value}, {equation.top}) << {recipe.spare_bits}"

    for row, columns, place in _runs(variant):
        yield f"run.raw = LOAD({place}, row{row}, z);"
        for n, x in enumerate(columns):
            for name in "RGB":
                value = f"run.c[{n * variant.channels + recipe.order.index(name)}]"
                value = f"rounded({to_real(value, recipe.colour)})" if recipe.colour.kind == "f" else value
                yield f"int {name}{row}{x} = {value};"
            yield f"luma{row}.c[{x}] = {sample(luma, [f'{row}{x}'])};"
    for n in range(variant.span):
        block = [f"{row}{x}" for row in range(2) for x in (n & ~1, n | 1)]
        yield f"chroma.c[{n}] = {sample(chroma[n % 2], block)};"
    yield from (f"{memory} = {own};" for own, memory in _sample_places(variant))

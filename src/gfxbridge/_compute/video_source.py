"""The video kernel's source, for the dialects and the access to the resource that `kernel_source` describes.

A thread converts a block of pixels. `Stored` is not one texel here, but as many as one access can move.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from gfxbridge._compute.kernel_source import KERNEL_NAME, LINEAR_ACCESS, c_type, from_real, opaque, to_real
from gfxbridge._core import ycbcr
from gfxbridge._core.video import COMPONENTS, VideoPlan, VideoRecipe

_WIDE_SPAN = 4
_WIDEST_ACCESS = 16
_WORDS = {1: "char", 2: "short", 4: "int"}


class VideoVariant(NamedTuple):
    """Everything that a kernel is specialised on. Sizes and strides are arguments."""

    recipe: VideoRecipe
    wide: bool  # rows are packed and aligned, so one access moves a plane's samples for four pixels
    image_channels: int = 0  # if the resource is a driver's image, which may store four for RGB

    @property
    def rows(self) -> int:
        """The height of a thread's block."""
        return self.recipe.block[0]

    @property
    def span(self) -> int:
        """Its width."""
        return _WIDE_SPAN if self.wide else self.recipe.block[1]

    @property
    def channels(self) -> int:
        return self.image_channels or len(self.recipe.order)

    @property
    def run(self) -> int:
        """How many texels a `Stored` holds."""
        if self.image_channels or self.recipe.stored_coding or not self.wide:
            return 1
        return min(self.span, _WIDEST_ACCESS // (4 * self.recipe.colour.size))

    @property
    def stored_bytes(self) -> int:
        return self.run * self.channels * self.recipe.colour.size

    def samples_in(self, plane: str) -> str:
        """The components of a plane's samples in one row of a thread's block."""
        return plane * (self.span // self.recipe.frame.block_of(plane[0])[1] // plane.count(plane[0]))


def wide_alignments(plan: VideoPlan) -> list[tuple[int, int]] | None:
    """None unless the strides allow `wide`. Otherwise the component that starts each plane, and its alignment."""
    variant, size = VideoVariant(plan.recipe, True), plan.recipe.frame.sample.size
    alignments = []
    for plane in plan.recipe.frame.planes:
        first, nbytes = plan.components[COMPONENTS.index(plane[0])], len(variant.samples_in(plane)) * size
        for name in plane:
            each = plan.components[COMPONENTS.index(name)]
            if (each.offset - first.offset, each.step) != (
                plane.index(name) * size,
                len(plane) // plane.count(name) * size,
            ):
                return None
        if math.gcd(first.image, first.pair, first.row) % nbytes:
            return None
        alignments.append((COMPONENTS.index(plane[0]), nbytes))
    return None if plan.extents[2] % _WIDE_SPAN else alignments


def is_wide(alignments: list[tuple[int, int]] | None, starts: Sequence[int]) -> bool:
    """`starts` are the addresses of the components' first samples."""
    return alignments is not None and not any(starts[component] % nbytes for component, nbytes in alignments)


def scalar_arguments(plan: VideoPlan) -> tuple[int, ...]:
    """The kernel's 64-bit arguments, after the components' three arrays, the resource and their three offsets."""
    strides = (stride for each in plan.components for stride in each.strides)
    return (*plan.extents, plan.flip, *strides)


def threads(plan: VideoPlan, variant: VideoVariant) -> tuple[int, int, int]:
    count, height, width = plan.extents
    return count, -(-height // variant.rows), -(-width // variant.span)


def source(variant: VideoVariant, preamble: str, access: str = LINEAR_ACCESS) -> str:
    recipe, rows, span = variant.recipe, variant.rows, variant.span
    strides = [f"{name}_{stride}" for name in COMPONENTS for stride in ("image", "pair", "row", "step")]
    offsets = [f"{name}_offset" for name in COMPONENTS]
    scalars = ", ".join(f"i64 {name}" for name in (*offsets, "count", "height", "texels", "flip", *strides))
    counts = {plane: len(variant.samples_in(plane)) for plane in recipe.frame.planes}
    unions = (
        _union(f"Samples{plane}", f"Packed{plane}", "Sample", n, n * recipe.frame.sample.size)
        for plane, n in counts.items()
    )
    convert = _recode if recipe.stored_coding else _decode if recipe.writes else _encode
    body = "\n        ".join([*_declarations(variant), *convert(variant)])
    return f"""
#define real float
{preamble}
typedef {c_type(recipe.frame.sample)} Sample;
{"".join(unions)}
{_union("Texels", "Stored", c_type(recipe.colour), variant.run * variant.channels, variant.stored_bytes)}
{access}
#define AT(c, r, n) (c + c##_offset + z * c##_image + (r >> 1) * c##_pair + (r & 1) * c##_row + n * c##_step)
INLINE i64 inside(i64 index, i64 extent) {{ return index < extent ? index : extent - 1; }}
INLINE int clamped(int value, int top) {{ return min(max(value, 0), top); }}
INLINE int rounded(real value) {{
    return value != value ? 0 : (int)rint(fmin(fmax(value, (real)0), (real)1) * {ycbcr.white_of(recipe.colour)});
}}
KERNEL void {KERNEL_NAME}(GLOBAL char *Y, GLOBAL char *U, GLOBAL char *V, STORED, {scalars}) {{
    i64 width = texels / {variant.run};
    FOR(z, 2, count) FOR(y, 1, (height + {rows - 1}) / {rows}) FOR(x, 0, (texels + {span - 1}) / {span}) {{
        Texels run;
        {body}
    }}
}}
"""


def _union(name: str, raw: str, element: str, count: int, nbytes: int) -> str:
    """`count` elements that move as whole words, where a compiler would otherwise move them byte by byte."""
    word = math.gcd(4, nbytes)
    words = f"unsigned {_WORDS[word]} words[{nbytes // word}];"
    return (
        f"typedef struct ALIGNED({math.gcd(_WIDEST_ACCESS, nbytes)}) {{ {words} }} {raw};\n"
        f"typedef union {{ {raw} raw; {element} c[{count}]; }} {name};\n"
    )


def _plane_rows(variant: VideoVariant) -> Iterator[tuple[str, int, int]]:
    """Each row of each plane in a thread's block: the plane, the row, and how many rows it has there."""
    for plane in variant.recipe.frame.planes:
        count = variant.rows // variant.recipe.frame.block_of(plane)[0]
        yield from ((plane, row, count) for row in range(count))


def _declarations(variant: VideoVariant) -> Iterator[str]:
    """A block that hangs over the edge of an odd picture converts the last row or column twice."""
    for row in range(variant.rows):
        yield f"i64 line{row} = inside(y * {variant.rows} + {row}, height);"
        yield f"i64 row{row} = flip ? height - 1 - line{row} : line{row};"
    for n in range(variant.span):
        column = f"x * {variant.span} + {n}"
        yield f"i64 column{n} = {column if variant.wide else f'inside({column}, texels)'};"
    yield from (f"Samples{plane} {plane}{row};" for plane, row, _ in _plane_rows(variant))


def _sample_places(variant: VideoVariant) -> Iterator[tuple[str, str]]:
    """Each access to the frame: the thread's own variable, and the memory."""
    for plane, row, count in _plane_rows(variant):
        samples = variant.samples_in(plane)
        for position, name in enumerate(samples[:1] if variant.wide else samples):
            n = samples[:position].count(name)
            chroma = f"(y * {count} + {row}), (x * {samples.count(name)} + {n})"
            address = f"AT({name}, {f'line{row}, column{n}' if name == 'Y' else chroma})"
            if variant.wide:
                yield f"{plane}{row}.raw", f"*(GLOBAL Packed{plane} *){address}"
            else:
                yield f"{plane}{row}.c[{position}]", f"*(GLOBAL Sample *){address}"


def _sample(variant: VideoVariant, name: str, row: int, x: int) -> str:
    """The variable that holds one component of a pixel of the block."""
    form = variant.recipe.frame
    plane, (down, across) = next(each for each in form.planes if name in each), form.block_of(name)
    positions = [position for position, each in enumerate(variant.samples_in(plane)) if each == name]
    return f"{plane}{row // down}.c[{positions[x // across]}]"


def _pixels(block: tuple[int, int], row: int, x: int) -> list[tuple[int, int]]:
    """Four pixels whose sum stands for the block at this corner. A smaller block's are repeated."""
    return [(row + down % block[0], x + across % block[1]) for down, across in product(range(2), repeat=2)]


def _corners(variant: VideoVariant, block: tuple[int, int]) -> Iterator[tuple[int, int]]:
    return product(range(0, variant.rows, block[0]), range(0, variant.span, block[1]))


def _runs(variant: VideoVariant) -> Iterator[tuple[int, range, str]]:
    """Each access to the resource: the row, the block's columns that it holds, and its place in the row."""
    for row, x in _corners(variant, (1, variant.run)):
        yield (
            row,
            range(x, x + variant.run),
            f"(x * {variant.span // variant.run} + {x // variant.run})" if variant.wide else f"column{x}",
        )


def _applied(variant: VideoVariant, equation: ycbcr.Equation, pixels: Sequence[tuple[int, int]]) -> str:
    """An equation of the frame's samples, which are summed over `pixels`."""
    recipe, (weights, constant, shift, top) = variant.recipe, equation

    def total(name: str) -> str:
        samples = (_sample(variant, name, *pixel) for pixel in pixels)
        return " + ".join(f"({sample} >> {recipe.frame.spare_bits} & {recipe.coding.top})" for sample in samples)

    luma, blue, red = (f"{weight} * ({total(name)})" for name, weight in zip(COMPONENTS, weights, strict=True))
    return f"(clamped({luma} + ({blue} + {red} + {constant}), {top << shift}) >> {shift})"


def _decode(variant: VideoVariant) -> Iterator[str]:
    recipe = variant.recipe
    equations = ycbcr.decoding(recipe.coding, recipe.colour)

    def channel(name: str, row: int, x: int) -> str:
        if name == "A":
            return opaque(recipe.colour)
        value, top = _applied(variant, equations[name], [(row, x)]), equations[name].top
        return from_real(f"(real){value} * {1 / top!r}f", recipe.colour) if recipe.colour.kind == "f" else value

    yield from (f"{own} = {memory};" for own, memory in _sample_places(variant))
    for row, columns, place in _runs(variant):
        values = (channel(name, row, x) for x in columns for name in recipe.order.ljust(variant.channels, "A"))
        yield from (f"run.c[{n}] = {value};" for n, value in enumerate(values))
        yield f"STORE({place}, row{row}, z, run.raw);"


def _recode(variant: VideoVariant) -> Iterator[str]:
    """Into a `YuvTexture`."""
    recipe = variant.recipe
    assert recipe.stored_coding
    luma, *chroma = ycbcr.recoding(recipe.coding, recipe.stored_coding)

    def store(value: str, column: str, row: str, layer: int) -> str:
        return f"run.c[0] = {value}; STORE(({column}), ({row}), {layer}, run.raw);"

    yield from (f"{own} = {memory};" for own, memory in _sample_places(variant))
    for row, x in _corners(variant, (1, 1)):
        yield store(_applied(variant, luma, [(row, x)]), f"column{x}", f"row{row}", 0)
    for (row, x), (n, equation) in product(_corners(variant, recipe.stored_block), enumerate(chroma)):
        value = _applied(variant, equation, _pixels(recipe.stored_block, row, x))
        if recipe.stored_block == (1, 1):
            yield store(value, f"column{x}", f"row{row}", 1 + n)
        else:
            yield store(value, f"(column{x} + {n} * texels) / 2", f"row{row} / 2", 1)
            yield store("0", f"column{x + n}", f"(row{row} + height) / 2", 1)


def _encode(variant: VideoVariant) -> Iterator[str]:
    recipe, block = variant.recipe, variant.recipe.frame.block
    luma, *chroma = ycbcr.encoding(recipe.coding, recipe.colour)

    def sample(equation: ycbcr.Equation, pixels: Sequence[tuple[int, int]]) -> str:
        sums = (" + ".join(f"{name}{row}{x}" for row, x in pixels) for name in "RGB")
        terms = " + ".join(f"(i64)({each}) * {weight}" for each, weight in zip(sums, equation.weights, strict=True))
        value = f"(int)(({terms} + {equation.constant}) >> {equation.shift})"
        return f"clamped({value}, {equation.top}) << {recipe.frame.spare_bits}"

    for row, columns, place in _runs(variant):
        yield f"run.raw = LOAD({place}, row{row}, z);"
        for n, x in enumerate(columns):
            for name in "RGB":
                value = f"run.c[{n * variant.channels + recipe.order.index(name)}]"
                value = f"rounded({to_real(value, recipe.colour)})" if recipe.colour.kind == "f" else value
                yield f"int {name}{row}{x} = {value};"
            yield f"{_sample(variant, 'Y', row, x)} = {sample(luma, [(row, x)])};"
    for corner, (name, equation) in product(_corners(variant, block), zip("UV", chroma, strict=True)):
        yield f"{_sample(variant, name, *corner)} = {sample(equation, _pixels(block, *corner))};"
    yield from (f"{memory} = {own};" for own, memory in _sample_places(variant))

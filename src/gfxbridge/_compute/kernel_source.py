"""The conversion kernel's source, written once for OpenCL C and CUDA C++.

A dialect's preamble defines KERNEL, GLOBAL, INLINE, ALIGNED(n), FOR(name, axis, extent), the types i64
and u64, from_half, to_half, from_bits, to_bits. STORED, LOAD and STORE reach the resource.
Where division may be a few ulps off, ROUGH_DIVISION adds a step that makes it exact for our 16-bit integers.
"""

from typing import NamedTuple

from gfxbridge._core.conversion import OPAQUE, ZERO, Plan, Recipe
from gfxbridge._core.elements import BFLOAT16, Element

KERNEL_NAME = "convert"

LINEAR_ACCESS = """
#define STORED GLOBAL Stored *stored
#define LOAD(x, y, z) stored[(z * height + y) * width + x]
#define STORE(x, y, z, texel) LOAD(x, y, z) = texel
"""

_BFLOAT16 = """
INLINE unsigned short to_bfloat(float value) {
    unsigned int bits = to_bits(value);
    return value != value ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
"""


class Variant(NamedTuple):
    """Everything that a kernel is specialised on. Sizes and strides are arguments."""

    recipe: Recipe
    rank: int
    whole_texels: bool  # the array's texels are packed and aligned, so one access moves each
    padding: int = 0  # channels that the resource stores beyond its own, as CUDA does for RGB

    @property
    def stored_bytes(self) -> int:
        recipe = self.recipe
        if recipe.writes:
            return recipe.target.size * (len(recipe.picks) + self.padding)
        return recipe.source.size * (recipe.source_channels + self.padding)


def array_texel_bytes(recipe: Recipe) -> int:
    return recipe.source.size * recipe.source_channels if recipe.writes else recipe.target.size * len(recipe.picks)


def has_whole_texels(plan: Plan) -> bool:
    """Whether `whole_texels` holds, given a first element that is aligned to a texel."""
    recipe = plan.recipe
    size = array_texel_bytes(recipe)
    steps = (stride for stride, extent in zip(plan.strides, plan.extents, strict=True) if extent > 1)
    return (
        size in (2, 4, 8, 16)
        and plan.channel_stride == (recipe.source if recipe.writes else recipe.target).size
        and all(step % size == 0 for step in steps)
    )


def scalar_arguments(plan: Plan) -> tuple[int, ...]:
    """The kernel's 64-bit arguments, after the array, the resource and the array's offset."""
    return (*plan.extents, *plan.strides, plan.channel_stride)


def block_shape(width: int, threads: int) -> tuple[int, int]:
    """A thread block no wider than narrow rows need."""
    across = min(threads, 4 if width <= 4 else 32 if width <= 32 else threads)
    return across, threads // across


def source(variant: Variant, preamble: str, access: str = LINEAR_ACCESS) -> str:
    recipe = variant.recipe
    outer = range(variant.rank - 2)
    extents = [*(f"extent{axis}" for axis in outer), "height", "width"]
    strides = [*(f"stride{axis}" for axis in outer), "stride_y", "stride_x"]
    scalars = ", ".join(f"i64 {name}" for name in ("offset", *extents, *strides, "step"))
    unravel = [f"at += rest % extent{a} * stride{a}; rest /= extent{a};" for a in reversed(outer[1:])]

    picks = recipe.picks + (OPAQUE,) * (variant.padding if recipe.writes else 0)
    source_count = recipe.source_channels + (0 if recipe.writes else variant.padding)
    if recipe.writes:
        load, store = _array_access(variant, "Source"), "STORE(x, y, z, out);"
    else:
        load, store = "in = LOAD(x, y, z);", _array_access(variant, "Target")
    body = "\n        ".join(
        [
            "GLOBAL char *at = array + offset + y * stride_y + x * stride_x;",
            "i64 rest = z;",
            *unravel,
            "at += rest * stride0;",
            "Source in; Target out;",
            load,
            *(f"out.c[{channel}] = {_channel(recipe, pick)};" for channel, pick in enumerate(picks)),
            store,
        ]
    )
    return f"""
#define real {"double" if "float64" in (recipe.source.name, recipe.target.name) else "float"}
{preamble}
{_BFLOAT16}
{_texel_type("Source", recipe.source, source_count)}
{_texel_type("Target", recipe.target, len(picks))}
typedef {"Target" if recipe.writes else "Source"} Stored;
{access}
INLINE real saturated(real value, real low) {{
    return value != value ? 0 : fmin(fmax(value, low), (real)1);
}}
INLINE real quotient(real value, real divisor) {{
    real result = value / divisor;
#ifdef ROUGH_DIVISION
    // Each divisor is a power of two less one, so this remainder is exact with no fma, which some drivers cannot build.
    result += (value - result * (divisor + 1) + result) / divisor;
#endif
    return result;
}}
KERNEL void {KERNEL_NAME}(GLOBAL char *array, STORED, {scalars}) {{
    FOR(z, 2, {" * ".join(extents[:-2])}) FOR(y, 1, height) FOR(x, 0, width) {{
        {body}
    }}
}}
"""


def c_type(element: Element) -> str:
    if element.kind == "f" and element.size > 2:
        return "float" if element.size == 4 else "double"
    if element.size == 8:
        return "i64" if element.kind == "i" else "u64"
    name = {1: "char", 2: "short", 4: "int"}[element.size]
    return f"{'signed' if element.kind == 'i' else 'unsigned'} {name}"


def _texel_type(name: str, element: Element, count: int) -> str:
    alignment = element.size if count == 3 else min(16, element.size * count)
    return f"typedef struct ALIGNED({alignment}) {{ {c_type(element)} c[{count}]; }} {name};"


def _array_access(variant: Variant, texel: str) -> str:
    recipe = variant.recipe
    if variant.whole_texels:
        pairs = [(f"*(GLOBAL {texel} *)at", "")]
    else:
        element, count = (
            (recipe.source, recipe.source_channels) if recipe.writes else (recipe.target, len(recipe.picks))
        )
        pairs = [(f"*(GLOBAL {c_type(element)} *)(at + {c} * step)", f".c[{c}]") for c in range(count)]
    form = "in{1} = {0};" if recipe.writes else "{0} = out{1};"
    return " ".join(form.format(*pair) for pair in pairs)


def opaque(element: Element) -> str:
    return from_real("(real)1", element) if element.kind == "f" else f"({c_type(element)}){element.limits[1]}UL"


def _channel(recipe: Recipe, pick: int) -> str:
    source, target = recipe.source, recipe.target
    if pick == ZERO:
        return "0"
    if pick == OPAQUE:
        return opaque(target)
    value = f"in.c[{pick}]"
    if source == target:
        return value
    if source.kind == "b":
        value = f"({value} != 0)"
    if not recipe.normalised and target.kind != "f":
        (low, high), clamped = target.limits, value
        if source.limits[0] < low:
            clamped = f"({value} < {low}L ? {low}L : {clamped})"
        return f"({value} > {high}L ? {high}L : {clamped})" if source.limits[1] > high else clamped

    real = to_real(value, source)
    if recipe.normalised and source.kind != "f":
        real = f"quotient({real}, {source.limits[1]})"
        real = f"fmax({real}, (real)-1)" if source.kind == "i" else real
    if target.kind == "f":
        return from_real(real, target)
    return f"(int)rint(saturated({real}, {-1 if target.kind == 'i' else 0}) * (real){target.limits[1]})"


def to_real(value: str, element: Element) -> str:
    if element == BFLOAT16:
        return f"(real)from_bits((unsigned int){value} << 16)"
    return f"(real)from_half({value})" if element.name == "float16" else f"(real){value}"


def from_real(real: str, element: Element) -> str:
    if element == BFLOAT16:
        return f"to_bfloat({real})"
    return f"to_half({real})" if element.name == "float16" else real

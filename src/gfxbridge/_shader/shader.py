"""A shader that is called like a function."""

import operator
import re
import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, Literal

from typing_extensions import Self

from gfxbridge._api.interpretation import DType
from gfxbridge._compute import libraries
from gfxbridge._compute.host_arrays import is_instance
from gfxbridge._core.conversion import Layout
from gfxbridge._core.errors import ArgumentError, OwnershipError
from gfxbridge._integrations.torch_compile import announce_graph_breaks, graph_break
from gfxbridge._shader import gl as GL
from gfxbridge._shader import glsl
from gfxbridge._shader.images import Form, Home, Image, home_of, inspect, like
from gfxbridge._shader.renderer import Renderer
from gfxbridge.gl import _gpu_of

_WRAPS = {"clamp": GL.CLAMP_TO_EDGE, "repeat": GL.REPEAT, "mirror": GL.MIRRORED_REPEAT}
_gpu_of = lru_cache(16)(_gpu_of)


class Shader:
    """A single-pass shader in Shadertoy's form, GLSL ES 3.00 with a `mainImage`, as a function of arrays.

    `wrap` is what lies past an image's edges: "clamp", "repeat" or "mirror". `compute` and `arrays` are those of
    `connect`. They pick the GPU, and the result's library when there is no image, which with neither is NumPy.

    It has a GL context of its own, so it works on any thread and beside any other context. It can be pickled, as for a
    spawned worker, which compiles it again.

    Raises:
        ArgumentError: The source does not compile. The message quotes the driver, with the source's line numbers.
        InteropError: As `gl.Context` lists.

    Example:
        invert = gb.Shader("void mainImage(out vec4 c, vec2 at) { c = 1.0 - texelFetch(iChannel0, ivec2(at), 0); }")
        negatives = invert(images, layout="CHW")
    """

    def __init__(
        self,
        source: str,
        *,
        wrap: Literal["clamp", "repeat", "mirror"] = "clamp",
        compute: object = None,
        arrays: libraries.LibraryName | None = None,
    ) -> None:
        if not (isinstance(source, str) and re.search(r"\bmainImage\b", code := glsl.cleaned(source))):
            raise ArgumentError("Pass the source as a string that defines void mainImage(out vec4 colour, in vec2 at).")
        if not (isinstance(wrap, str) and wrap in _WRAPS):
            raise ArgumentError(f'wrap is {wrap!r}. Pass "clamp", "repeat" or "mirror".')
        if arrays is not None:
            libraries.load(arrays)
        announce_graph_breaks()
        self._again = partial(Shader, source, wrap=wrap, compute=compute, arrays=arrays)
        self._code, self._wrap, self._compute, self._gpu = code, _WRAPS[wrap], compute, _gpu_of(compute)
        self._first = Renderer(code, self._wrap, compute)
        self._renderers = {(self._gpu, False): self._first}
        self._home = Home("cpu" if compute is None and arrays is None else compute, arrays)
        self._is_closed = False

    @graph_break
    def __call__(
        self,
        /,
        *images: Any,
        size: Sequence[int] | None = None,
        layout: Layout = "HWC",
        channels: str | None = None,
        dtype: DType | None = None,
        uniforms: Mapping[str, Any] | None = None,
        **more_uniforms: Any,
    ) -> Any:
        """Run the shader on up to four images, which become `iChannel0` to `iChannel3`, and return its picture.

        An image is one array of any library, a Pillow image or a PyAV frame, top row first. (H, W) is grey, and four
        axes are a batch; an image that is no batch serves every member. The result has the first image's size,
        channels, type, library and device, and a frame gives an array. `size=(width, height)`, `channels` and `dtype`
        change them. With no image, `size` is needed, and the result is float32 RGB.

        Uniforms are numbers or sequences, by keyword or in `uniforms`. Those left out are zero, but for
        `iResolution` and `iChannelResolution`.

        Raises:
            ArgumentError: An image, option or uniform does not fit, or needs a gradient.
            OwnershipError: The shader is closed.
            OutOfMemoryError: The pictures do not fit in the GPU's memory.
        """
        if self._is_closed:
            raise OwnershipError("This Shader is closed. Make a new one.")
        if len(images) > len(glsl.CHANNELS):
            raise ArgumentError(f"A shader takes up to four images, not {len(images)}. Stack a batch into one array.")
        if layout not in ("HWC", "CHW"):
            raise ArgumentError(f'layout is {layout!r}. Pass "HWC" or "CHW".')
        given = [inspect(image, layout, name) for image, name in zip(images, glsl.CHANNELS, strict=False)]
        form, first = _result_form(given, size), given[0] if given else None
        home = home_of(first.memory) if first else self._home
        is_changed = any(each is not None for each in (channels, dtype, form.members))
        gives_pillow = first and is_instance(first.array, "PIL.Image", "Image") and not is_changed
        if isinstance(channels, str) and channels in ("L", "LA", "AL"):
            channels = channels.replace("L", "R")
        result = self._renderer_for(home, given).run(
            home,
            given,
            form,
            _merged(uniforms, more_uniforms),
            layout="HWC" if gives_pillow else layout,
            channels="RGBA"[: first.form.channels if first else 3] if channels is None else channels,
            dtype=_result_type(first) if dtype is None else dtype,
        )
        if not first:
            return result
        result = like(first.array, result)
        if not first.has_channel_axis and channels is None and form.members is None and hasattr(result, "reshape"):
            result = result.reshape((form.height, form.width))
        return sys.modules["PIL.Image"].fromarray(result) if gives_pillow else result

    def _renderer_for(self, home: Home, images: Sequence[Image]) -> Renderer:
        gpu = _gpu_of(home.compute) if images and self._compute is None else None
        is_large = any(max(image.form.width, image.form.height) > glsl.LARGE_SIDE for image in images)
        key = gpu or self._gpu, is_large
        if key not in self._renderers:
            code = glsl.for_large_images(self._code) if is_large else self._code
            self._renderers.setdefault(key, Renderer(code, self._wrap, home.compute if gpu else self._compute))
        return self._renderers[key]

    def close(self) -> None:
        """Free its context and textures. Repeatable, on any thread. Results stay valid."""
        self._is_closed = True
        for renderer in [*self._renderers.values()]:
            renderer.context.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._again, ()


def _result_form(images: Sequence[Image], size: Any) -> Form:
    lengths = [image.form.members for image in images if image.form.members is not None]
    if len(set(lengths)) > 1:
        raise ArgumentError(
            f"The batches have different lengths: {', '.join(map(str, lengths))}. "
            "Pass batches of one length. An image with no batch axis serves every member."
        )
    if size is None and images:
        size = images[0].form.width, images[0].form.height
    try:
        width, height = map(operator.index, size)
    except (TypeError, ValueError):
        width = height = 0
    if min(width, height) < 1:
        raise ArgumentError(f"size is {size!r}. Pass size=(width, height) in pixels, or an image to take it from.")
    return Form(lengths[0] if lengths else None, width, height, 4, False)


def _result_type(first: Image | None) -> str:
    if first and first.dtype == "bool":
        raise ArgumentError('iChannel0 is bool, which the result cannot be. Pass dtype="f4", or another type.')
    return first.dtype if first else "float32"


def _merged(uniforms: Mapping[str, Any] | None, keywords: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(uniforms, Mapping | None):
        raise ArgumentError(f"uniforms is of type {type(uniforms).__name__}. Pass a dict from names to values.")
    if twice := keywords.keys() & (uniforms or {}).keys():
        raise ArgumentError(f"The uniform {min(twice)} is given both by keyword and in uniforms=. Drop one.")
    return {**(uniforms or {}), **keywords}

"""What `show` is given, checked and put in the painter's terms. Nothing here needs GL."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict

from typing_extensions import Unpack

from gfxbridge._api.viewing import Channels, Layout, Matrix
from gfxbridge._core.errors import ArgumentError
from gfxbridge._viewer import colours, images, wide_values
from gfxbridge._viewer.grid import Grid, columns_for
from gfxbridge._viewer.images import Image

MOST_PANELS = 64


class Options(TypedDict, total=False):
    layout: Layout | None
    flip: bool
    channels: Channels | None
    matrix: Matrix | None
    full_range: bool | None
    range: Sequence[float] | Literal["auto"] | None
    colormap: object
    columns: int | None


class Panel:
    """An array with options of its own for `Viewer.show`. They win over those of the call.

    Example:
        viewer.show({"colour": rgb, "depth": gb.Panel(depth, range="auto", colormap="turbo")})
    """

    def __init__(self, array: Any, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise ArgumentError(
                f"A Panel has no option {min(unknown)}=. It takes {', '.join(Options.__annotations__)}."
            )
        self.array = array
        self.options = options


class Subject(NamedTuple):
    """One image or batch, and how it is to look."""

    parts: list[Image]  # one array for all of it, or one for each image
    grid: Grid
    limits: colours.Limits | None
    palette: bytes | None
    write_options: dict[str, Any]
    label: tuple[Any, ...] = ()  # its key, in a dict


def subjects_of(given: Any, options: Options) -> list[Subject]:
    if isinstance(given, Panel):
        return subjects_of(given.array, options | given.options)
    if not isinstance(given, Mapping):
        return [_subject(given, options)]
    if not 0 < len(given) <= MOST_PANELS:
        raise ArgumentError(f"The dict has {len(given)} panels. Pass 1 to {MOST_PANELS}, or show a list as a batch.")
    return [_labelled(label, panel, options) for label, panel in given.items()]


def _labelled(label: Any, panel: Any, options: Options) -> Subject:
    try:
        subject, *_ = subjects_of(panel, options)
        if subject.label:
            raise ArgumentError("It is a dict itself. Pass one flat dict of arrays.")
    except ArgumentError as error:
        raise ArgumentError(f"Panel {label!r}: {error}") from error
    return subject._replace(label=(label,))


def _subject(array: Any, options: Options) -> Subject:
    channels, flip = options["channels"], bool(options["flip"])
    limits = None if options["range"] is None else colours.limits_of(options["range"])
    palette = None if options["colormap"] is None else colours.palette_of(options["colormap"])
    is_grey = bool(palette) or (isinstance(channels, str) and channels == "L")
    parts = images.inspect_all(array, options["layout"], channels, is_grey=is_grey)
    if palette and (depth := max(part.channels for part in parts)) > 1:
        raise ArgumentError(f"colormap= colours one channel, but the image has {depth}. Pass one, or drop colormap=.")
    if limits:
        parts, limits = wide_values.narrowed(parts, limits)
    count = sum(part.images for part in parts)
    grid = Grid(count, parts[0].size, columns_for(count, options["columns"]), flip, parts[0].is_batch)
    write_options = {"flip": flip, "matrix": options["matrix"], "full_range": options["full_range"]}
    return Subject(parts, grid, limits, palette, write_options)

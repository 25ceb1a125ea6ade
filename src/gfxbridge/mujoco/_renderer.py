"""Drawing each world into MuJoCo's one framebuffer, and handing all the pictures over together."""

from collections.abc import Collection
from types import TracebackType
from typing import Any, NamedTuple, Self

import numpy as np

from gfxbridge._api.connect import connect
from gfxbridge._api.decoding import Decoding
from gfxbridge._api.shared import Frames
from gfxbridge._compute.libraries import LibraryName
from gfxbridge._core.errors import ArgumentError
from gfxbridge._integrations.torch_compile import graph_break
from gfxbridge._routes.base import Route
from gfxbridge.gl import Framebuffer
from gfxbridge.mujoco import _arguments, _decoders
from gfxbridge.mujoco._context import Context
from gfxbridge.mujoco._library import mujoco

_MOST_GEOMS = 10_000  # as in `mujoco.Renderer`
_FLAT_IDS = [int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)]
_EVERYTHING = int(mujoco.mjtCatBit.mjCAT_ALL)
# For each kind of picture, the attachment that it is captured from and the channels that are read.
_PICTURES = {"rgb": ("color", "RGB"), "depth": ("depth", None), "ids": ("color", "RGBA")}


class Batch(NamedTuple):
    """The pictures of N worlds, top row first, in new arrays that the caller owns. What was not asked for is None."""

    rgb: Any
    """uint8, (N, H, W, 3)."""
    depth: Any
    """float32, (N, H, W): metres along the camera's axis."""
    segmentation: Any
    """int32, (N, H, W, 2): the id and the `mjtObj` type of the object at each pixel, or -1 for both."""


class BatchRenderer:
    """Renders up to `count` worlds of one model at a time, with the pixels of `mujoco.Renderer`.

    `compute` and `arrays` are those of `gb.connect`. The renderer has a GL context of its own, of the kind that
    MUJOCO_GL names, and leaves the caller's current.

    Raises:
        ArgumentError: A size is not a positive integer, or is past the model's offscreen buffer or GL's limit.
        UnavailableError: MuJoCo can make no GL context, or `gb.connect` lacks something.

    Example:
        with BatchRenderer(model, 64, 84, 84, arrays="torch") as renderer:
            rgb, depth, _ = renderer.render(worlds, "wrist", depth=True)
    """

    def __init__(
        self,
        model: Any,
        count: int,
        height: int,
        width: int,
        *,
        compute: object = None,
        arrays: LibraryName | None = None,
    ) -> None:
        count, height, width = map(_arguments.positive, ("count", "height", "width"), (count, height, width))
        _arguments.require_model(model, height, width)
        self._model, self._count = model, count
        self._scene, self._option = mujoco.MjvScene(model, _MOST_GEOMS), mujoco.MjvOption()
        self._viewport = mujoco.MjrRect(0, 0, width, height)
        self._frames: dict[str, Frames] = {}
        self._context = Context(self, height, width)
        try:
            with self._context.current():
                self._open(compute, arrays)
        except BaseException:
            self.close()
            raise

    def _open(self, compute: object, arrays: LibraryName | None) -> None:
        owned, viewport = self._context.owned, self._viewport
        self._drawing = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_150)
        owned.callback(self._drawing.free)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._drawing)
        self._bridge = bridge = owned.enter_context(connect(compute=compute, arrays=arrays))
        self._metres, self._objects = Decoding(bridge, _decoders.METRES), Decoding(bridge, _decoders.OBJECTS)
        self._corner = np.s_[: viewport.height, : viewport.width]
        try:
            self._frames_of("rgb")
        except ArgumentError as cause:
            raise ArgumentError(f"{str(cause).partition('. ')[0]}. Use several renderers.") from None

    def _frames_of(self, kind: str) -> Frames:
        if kind not in self._frames:
            attachment = self._bridge.share(Framebuffer(self._drawing.offFBO, _PICTURES[kind][0]), access="r")
            self._frames[kind] = self._bridge.frames(attachment[self._corner], self._count)
        return self._frames[kind]

    @property
    def scene(self) -> Any:
        """The `MjvScene` that each world is drawn from. Its `flags` switch shadows, reflections and the like."""
        return self._scene

    @property
    def scene_option(self) -> Any:
        """The `MjvOption` that says which groups and decorations are drawn."""
        return self._option

    @property
    def route(self) -> Route:
        """Which route the colour pictures take, what that copies, and why."""
        return self._frames["rgb"].route

    @graph_break
    def render(
        self, datas: Collection[Any], camera: object = -1, *, depth: bool = False, segmentation: bool = False
    ) -> Batch:
        """Draw each `MjData` as `camera` sees it, and read all the pictures in one hand-off.

        `camera` is the name or id of one of the model's, -1 for the free camera, or an `MjvCamera`.

        Raises:
            ArgumentError: There are more worlds than `count`, one is not of this model, or there is no such camera.
            OwnershipError: The renderer is closed.

        Example:
            ids = renderer.render(worlds, segmentation=True).segmentation[..., 0]
        """
        worlds = _arguments.worlds(datas, self._model, self._count)
        viewpoint = _arguments.camera(camera, self._model)
        kinds = [kind for kind, is_wanted in zip(_PICTURES, (True, depth, segmentation), strict=True) if is_wanted]
        with self._context.current():
            frames = [self._frames_of(kind) for kind in kinds]
            labels = self._draw(worlds, viewpoint, frames, segmentation)
            filled = [each._first(len(worlds)) for each in frames]
            results = self._bridge.read(*filled, flip=True, channels=[_PICTURES[kind][1] for kind in kinds])
            pictures, metres, objects = dict(zip(kinds, results, strict=True)), None, None
            if depth:
                projection = np.array(_decoders.projection(self._model, self._scene), np.float32)
                metres = self._metres(pictures["depth"], np.tile(projection, (len(worlds), 1)))
            if segmentation:
                objects = self._objects(pictures["ids"], _decoders.label_tables(labels))
        return Batch(pictures["rgb"], metres, objects)

    def _draw(self, worlds: list[Any], camera: Any, frames: list[Frames], with_labels: bool) -> list[list[int]]:
        """Capture each world. Depth comes from the pass of flat id colours, as `mujoco.Renderer`'s does."""
        model, scene, option, viewport, drawing = self._model, self._scene, self._option, self._viewport, self._drawing
        (lit, *flat), labels = frames, []
        flags = scene.flags
        lit_flags, flat_flags = flags.copy(), flags.copy()
        flat_flags[_FLAT_IDS] = True
        try:
            for slot, world in enumerate(worlds):
                mujoco.mjv_updateScene(model, world, option, None, camera, _EVERYTHING, scene)
                mujoco.mjr_render(viewport, scene, drawing)
                lit._capture_in_turn(slot)
                if flat:
                    flags[:] = flat_flags
                    mujoco.mjr_render(viewport, scene, drawing)
                    flags[:] = lit_flags
                    for each in flat:
                        each._capture_in_turn(slot)
                if with_labels:
                    labels.append(_decoders.labels(scene))
        finally:
            flags[:] = lit_flags
        return labels

    def close(self) -> None:
        """Free the GL context and all that is in it. Results stay valid. Repeatable."""
        self._context.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

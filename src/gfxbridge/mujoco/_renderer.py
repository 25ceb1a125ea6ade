"""Drawing each world into MuJoCo's one framebuffer, and handing all the pictures over together."""

import gc
import math
from collections.abc import Callable, Collection
from types import TracebackType
from typing import Any, NamedTuple, TypeVar

from typing_extensions import Self

from gfxbridge._api.access import Part
from gfxbridge._api.connect import connect
from gfxbridge._api.decoding import Decoding
from gfxbridge._api.shared import Frames
from gfxbridge._compute.libraries import LibraryName
from gfxbridge._core.conversion import Layout, Options, check_choices
from gfxbridge._core.errors import ArgumentError, OwnershipError, UnavailableError
from gfxbridge._integrations.torch_compile import graph_break
from gfxbridge._routes.base import Route
from gfxbridge.gl import Context, Framebuffer
from gfxbridge.mujoco import _arguments, _decoders
from gfxbridge.mujoco._assets import Assets
from gfxbridge.mujoco._library import mujoco
from gfxbridge.mujoco._looks import Looks

_Result = TypeVar("_Result")
_SEGMENT, _ID_COLOURS = int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)
_EVERYTHING = int(mujoco.mjtCatBit.mjCAT_ALL)
# An endless plane reaches as far as the far plane, and the sky stands at 0.7 of that.
_FLOOR_MARGIN = 0.3
# For each kind of picture, the attachment that it is captured from and the channels that are read.
_PICTURES = {"rgb": ("color", "RGB"), "depth": ("depth", None), "ids": ("color", "RGBA")}


class Batch(NamedTuple):
    """The pictures of N worlds, top row first, in new arrays that the caller owns. What was not asked for is None."""

    rgb: Any
    """uint8, (N, H, W, 3), or (N, 3, H, W) with layout="CHW"."""
    depth: Any
    """float32, (N, H, W): metres along the camera's axis."""
    segmentation: Any
    """int32, (N, H, W, 2): the id and the `mjtObj` type of the object at each pixel. The background has -1 for both."""


class BatchRenderer:
    """Renders up to `count` worlds at a time, each with its own model, with the pixels of `mujoco.Renderer`.

    `model` gives the size of the shadow map and the multisampling. `compute` and `arrays` are those of `gb.connect`.
    The renderer has a GL context of its own, on the GPU of `compute`, and leaves the caller's current.

    Raises:
        ArgumentError: A size is not a positive integer, or is past the model's offscreen buffer or GL's limit.
        UnavailableError: There is no GL driver that MuJoCo can use, or `gb.connect` lacks something.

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
        model = _arguments.model(model)
        _arguments.require_room(model, height, width)
        self._count, self._viewport, self._option = count, mujoco.MjrRect(0, 0, width, height), mujoco.MjvOption()
        self._frames: dict[str, Frames] = {}
        self._is_closed = False
        self._context = Context(compute)
        try:
            self._in_context(self._open, model, compute, arrays)
        except BaseException:
            self.close()
            raise

    def _open(self, model: Any, compute: object, arrays: LibraryName | None) -> None:
        assets = Assets()
        self._context._owned.callback(assets.close)
        try:
            self._looks = Looks(assets, model, self._viewport.height, self._viewport.width)
        except mujoco.FatalError as cause:
            raise UnavailableError(
                f'MuJoCo cannot draw here: {cause}. If MUJOCO_GL is "osmesa", set it to "egl". Else try a smaller size.'
            ) from cause
        self._bridge = bridge = connect(compute=compute, arrays=arrays)
        self._metres, self._objects = Decoding(bridge, _decoders.METRES), Decoding(bridge, _decoders.OBJECTS)
        try:
            self._frames_of("rgb")
        except ArgumentError as cause:
            raise ArgumentError(f"{str(cause).partition('. ')[0]}. Use several renderers.") from None

    def _in_context(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        if self._is_closed:
            raise OwnershipError("This BatchRenderer is closed. Make a new one.")
        # Another library's `MjrContext`, collected while our context is current, would delete our objects as its own.
        collects = gc.isenabled()
        try:
            if collects:
                gc.disable()
            with self._context:
                return work(*arguments)
        finally:
            if collects:
                gc.enable()

    def _frames_of(self, kind: str) -> Frames:
        if kind not in self._frames:
            attachment = self._bridge.share(Framebuffer(self._looks.framebuffer, _PICTURES[kind][0]), access="r")
            self._frames[kind] = self._bridge.frames(attachment, self._count)
        return self._frames[kind]

    @property
    def scene(self) -> Any:
        """An `MjvScene` whose `flags` switch shadows, reflections and the like, for every world."""
        return self._looks.scene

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
        self,
        datas: Collection[Any],
        camera: object = -1,
        *,
        depth: bool = False,
        segmentation: bool = False,
        layout: Layout = "HWC",
    ) -> Batch:
        """Draw each world with its own model, and read all the pictures in one hand-off.

        A world is an `MjData`, or dm_control's `Physics` or robosuite's `MjSim`, or the data of either. `camera` is
        the name or id of one of the model's, -1 for the free camera, or an `MjvCamera`; or a list with one of those
        for each world. `layout="CHW"` puts the channels of `rgb` before its rows.

        Raises:
            ArgumentError: There are more worlds than `count`, or a world's model has no such camera.
            OwnershipError: The renderer is closed.

        Example:
            objects = renderer.render(worlds, segmentation=True).segmentation
            is_ball = (objects[..., 0] == model.geom("ball").id) & (objects[..., 1] == int(mujoco.mjtObj.mjOBJ_GEOM))
        """
        check_choices(Options(layout))
        kinds = [kind for kind, is_wanted in zip(_PICTURES, (True, depth, segmentation), strict=True) if is_wanted]
        return self._in_context(self._render, _arguments.worlds(datas, self._count), camera, kinds, layout)

    def _render(self, worlds: list[Any], camera: object, kinds: list[str], layout: Layout) -> Batch:
        frustums, labels = self._draw(worlds, camera, kinds)
        results = self._bridge.read(
            *(self._frames[kind]._first(len(worlds)) for kind in kinds),
            flip=True,
            channels=[_PICTURES[kind][1] for kind in kinds],
            layout=[layout if kind == "rgb" else "HWC" for kind in kinds],
        )
        pictures = dict(zip(kinds, results, strict=True))
        return Batch(
            pictures["rgb"],
            self._metres(pictures["depth"], _decoders.projection_tables(frustums)) if "depth" in kinds else None,
            self._objects(pictures["ids"], _decoders.label_tables(labels)) if "ids" in kinds else None,
        )

    @graph_break
    def _picture(self, world: Any, camera: object, layout: Layout) -> Any:
        """One world's colours, with no axis for the batch. Not every kind of result can be indexed."""

        def render() -> Any:
            self._draw([world], camera, ["rgb"])
            frames = self._frames["rgb"]
            first = Part(frames, frames._transfers, frames._parts, frames._parts.everything.select(0))
            return first.read(flip=True, channels="RGB", layout=layout)

        return self._in_context(render)

    def _draw(self, worlds: list[Any], camera: object, kinds: list[str]) -> tuple[list[Any], list[list[int]]]:
        """Capture each world. Depth comes from the pass of flat id colours, as `mujoco.Renderer`'s does."""
        models = [world.model for world in worlds]
        cameras = _arguments.cameras(camera, worlds, models)
        looks, option, viewport = self._looks, self._option, self._viewport
        look_of = looks.of(dict.fromkeys(models))
        lit, *flat = map(self._frames_of, kinds)
        frustums, labels, last_model = [], [], None
        for slot, (world, model, viewpoint) in enumerate(zip(worlds, models, cameras, strict=True)):
            if model is not last_model:
                look, last_model = look_of[model], model
                context, scene = looks.context_for(look), looks.scene_for(look, model)
                room = scene.maxgeom
            if look.has_endless_plane:
                _centre_planes(model, world, viewpoint, scene)
            mujoco.mjv_updateScene(model, world, option, None, viewpoint, _EVERYTHING, scene)
            while scene.ngeom == room:  # Nothing bounds the number of decorations.
                room *= 2
                scene = looks.scene_for(look, model, room)
                mujoco.mjv_updateScene(model, world, option, None, viewpoint, _EVERYTHING, scene)
            mujoco.mjr_render(viewport, scene, context)
            lit._capture_in_turn(slot)
            if flat:
                _draw_flat(viewport, scene, context)
                for each in flat:
                    each._capture_in_turn(slot)
                frustums.append(_decoders.frustum(scene))
            if "ids" in kinds:
                labels.append(_decoders.labels(scene))
        return frustums, labels

    def upload(self, model: Any) -> None:
        """Take the textures and meshes of `model` again, after they were changed in place. Other changes are noticed.

        Raises:
            ArgumentError: `model` is none that the constructor would take.
            OwnershipError: The renderer is closed.

        Example:
            model.tex_data[:] = noise
            renderer.upload(model)
        """
        self._in_context(self._looks.renew, _arguments.model(model))

    def close(self) -> None:
        """Free the GL context and all that is in it. Results stay valid. Repeatable."""
        self._is_closed = True
        self._context.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()


def _centre_planes(model: Any, world: Any, camera: Any, scene: Any) -> None:
    """MuJoCo centres an endless plane's quads on the camera of the scene's last picture, which was another world's.

    Centre them on the origin, as a new `mujoco.Renderer` does. Far from there their edge would show, so follow the
    camera, as that renderer does from its second picture on.
    """
    mujoco.mjv_updateCamera(model, world, camera, scene)
    left, right = scene.camera
    if math.hypot(*left.pos.data) < _FLOOR_MARGIN * left.frustum_far:
        left.pos.fill(0)
        right.pos.fill(0)


def _draw_flat(viewport: Any, scene: Any, context: Any) -> None:
    flags = scene.flags.data
    usual = flags[_SEGMENT], flags[_ID_COLOURS]
    try:
        flags[_SEGMENT] = flags[_ID_COLOURS] = True
        mujoco.mjr_render(viewport, scene, context)
    finally:
        flags[_SEGMENT], flags[_ID_COLOURS] = usual

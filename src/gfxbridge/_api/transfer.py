"""`read` and `write`: a one-way hand-off around one conversion."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gfxbridge._api.host_transfer import HostTransfers, is_dense
from gfxbridge._api.interpretation import to_element
from gfxbridge._api.linked_array import LinkedArray
from gfxbridge._compute import host_arrays
from gfxbridge._compute.arrays import Arrays, Converter, Operand, Recogniser, VideoConverter
from gfxbridge._core import conversion, video
from gfxbridge._core.compute import Memory, Queue
from gfxbridge._core.conversion import Geometry, Options, Plan
from gfxbridge._core.elements import ELEMENTS, Element
from gfxbridge._core.errors import ArgumentError, OwnershipError
from gfxbridge._engine.engine import Engine
from gfxbridge._routes.base import Link

_MOST_CONVERSIONS = 64

# Enqueues one array's conversion, given the resource's memory.
_Step = Callable[[Memory[Any], Queue], None]
# One array's, or those of a video frame's planes.
_Geometries = Geometry | tuple[Geometry, ...]


class _Conversion(NamedTuple):
    convert: Any  # a `Converter`, or for planes a `VideoConverter`
    image: bool  # the form of the resource's memory that it takes
    is_copy: bool


class _LastWrite(NamedTuple):
    """What a frame loop would otherwise work out again for each array."""

    recognise: Recogniser
    convert: Converter
    queue: Queue


class Transfers:
    def __init__(self, engine: Engine, arrays: Arrays[Any]) -> None:
        self.engine = engine
        self.arrays = arrays
        self._host = HostTransfers(arrays)
        self.close = self._host.close

    def write(self, member: LinkedArray, array: Any, options: Options, stream: object) -> None:
        link, arrays = member.link, self.arrays
        self.engine.require_usable(link)
        member.check_alive()
        try:
            last: _LastWrite | None = member.last_writes.get(options)
        except TypeError:
            last = None  # An option that cannot be hashed is refused below.
        if last and stream is None and (operand := last.recognise(array)):
            work = partial(_convert_into, link, last.convert, operand, last.queue)
            self.engine.transfer((link,), (False,), last.queue, work, False, True)
            return
        if not member.writable:
            raise member.not_writable()
        if member.is_empty:
            _check_empty(member, array, options, writes=True)
            return
        queue = arrays.begin(stream)
        try:
            step: _Step
            if isinstance(array, video.PLANES) and video.is_video(options.channels):
                image, step = self._from_planes(member, array, options, queue)
            elif operand := arrays.adopt(array, queue, writable=False):
                convert, image, _ = self._conversion(member, operand.geometry, options, True, queue)
                step = partial(self._on_device, convert, operand)
                is_plain = stream is None and not (image or member.packing or link.memory.is_image)
                if is_plain and (recognise := arrays.recogniser(array, operand, queue)):
                    member.last_writes[options] = _LastWrite(recognise, convert, queue)
            else:
                image, step = self._from_host(member, array, options, queue)
            work = partial(_fill, member, image, step, queue)
            self.engine.transfer((link,), (image,), queue, work, member.shares_memory, True)
        finally:
            arrays.end(queue)

    def write_with_mipmaps(self, member: LinkedArray, array: Any, options: Options, stream: object) -> None:
        root = member.link.root
        member.check_alive()
        rebuild = self.engine.on_graphics_side((root,), root.resource.prepare_mipmaps)
        self.write(member, array, options, stream)
        self.engine.on_graphics_side((root,), rebuild)

    def read(
        self,
        members: Sequence[LinkedArray],
        outs: Sequence[Any],
        options: Sequence[Options],
        dtypes: Sequence[Any],
        stream: object,
    ) -> list[Any]:
        for member in members:
            self.engine.require_usable(member.link)
            member.check_alive()
            if "r" not in member.link.request.access:
                raise OwnershipError(f'{member.label} is shared with access="w". Use "r" or "rw" to read it.')
        if not members:
            return []
        elements = [None if dtype is None else to_element(dtype) for dtype in dtypes]
        queue = self.arrays.begin(stream)
        try:
            results, jobs, images = [], [], {}
            for member, out, each, wanted in zip(members, outs, options, elements, strict=True):
                if member.is_empty:
                    results.append(self._nothing(member, out, each, wanted, queue))
                    continue
                result, images[member.link], step = self._into(member, host_arrays.reachable(out), each, wanted, queue)
                results.append(result)
                jobs.append((member, images[member.link], step))
            if jobs:
                work = partial(_drain, jobs, queue)
                self.engine.transfer(tuple(images), tuple(images.values()), queue, work, True, False)
        finally:
            self.arrays.end(queue)
        return list(map(host_arrays.delivered, results, outs))

    def _on_device(self, convert: Converter, operand: Operand, memory: Memory[Any], queue: Queue) -> None:
        convert(operand, memory, queue)
        self.arrays.used(operand, queue)

    def _from_host(self, member: LinkedArray, array: Any, options: Options, queue: Queue) -> tuple[bool, _Step]:
        host, element = host_arrays.readable(array)
        is_unsupported = not self.arrays.supports(element.name) and element != member.stored.element
        if is_unsupported or not is_dense(host):
            # A broadcast array of the wrong shape may be too large to copy.
            _plan(member, host_arrays.geometry_of(host, element), options, writes=True)
            host, element = (host.astype(np.float32), ELEMENTS["float32"]) if is_unsupported else (host, element)
            host = host if is_dense(host) else np.ascontiguousarray(host)
        return self._host_step(member, host, element, options, True, queue)

    def _from_planes(
        self, member: LinkedArray, planes: Sequence[Any], options: Options, queue: Queue
    ) -> tuple[bool, _Step]:
        """Each plane may lie on the device or on the host."""
        adopted = [self.arrays.adopt(plane, queue, writable=False) for plane in planes]
        on_host = {n: host_arrays.readable(planes[n]) for n, operand in enumerate(adopted) if not operand}
        geometries = tuple(
            operand.geometry if operand else conversion.packed(on_host[n][1], on_host[n][0].shape)
            for n, operand in enumerate(adopted)
        )
        convert, image, _ = self._conversion(member, geometries, options, True, queue)
        hosts = [(np.ascontiguousarray(host), geometries[n]) for n, (host, _) in on_host.items()]

        def step(memory: Memory[Any], queue: Queue) -> None:
            uploaded = iter(self._host.upload(hosts, queue) if hosts else ())
            convert([operand or next(uploaded) for operand in adopted], memory, queue)
            for operand in filter(None, adopted):
                self.arrays.used(operand, queue)

        return image, step

    def _host_step(
        self, member: LinkedArray, host: Any, element: Element, options: Options, writes: bool, queue: Queue
    ) -> tuple[bool, _Step]:
        geometry = host_arrays.geometry_of(host, element)
        convert, image, is_copy = self._conversion(member, geometry, options, writes, queue)
        return image, partial(self._host.move, host, geometry, None if is_copy and not image else convert, writes)

    def _into(
        self, member: LinkedArray, out: Any, options: Options, wanted: Element | None, queue: Queue
    ) -> tuple[Any, bool, _Step]:
        """The result of one read, the form of memory that it is read from, and the step that fills it."""
        operand: Operand | None
        if out is None:
            geometry = _result_geometry(member, wanted, options)
            convert, image, _ = self._conversion(member, geometry, options, False, queue)
            out, operand = self._empty(member, geometry, queue)
            return out, image, partial(self._on_device, convert, operand)
        if operand := self.arrays.adopt(out, queue, writable=True):
            _check_out(operand.geometry, wanted)
            convert, image, _ = self._conversion(member, operand.geometry, options, False, queue)
            return out, image, partial(self._on_device, convert, operand)
        host, element = host_arrays.writable(out)
        _check_out(host_arrays.geometry_of(host, element), wanted)
        dense = host if is_dense(host) else np.empty(host.shape, host.dtype)
        image, download = self._host_step(member, dense, element, options, False, queue)

        def download_and_spread(memory: Memory[Any], queue: Queue) -> None:
            download(memory, queue)
            host[...] = dense

        return out, image, download if dense is host else download_and_spread

    def _empty(self, member: LinkedArray, geometry: Geometry, queue: Queue) -> tuple[Any, Operand]:
        return self.arrays.empty(geometry, member.dtype if geometry.element == member.stored.element else None, queue)

    def _nothing(self, member: LinkedArray, out: Any, options: Options, wanted: Element | None, queue: Queue) -> Any:
        if out is None:
            return self._empty(member, _result_geometry(member, wanted, options), queue)[0]
        _check_empty(member, out, options, writes=False)
        return out

    def _conversion(
        self, member: LinkedArray, geometry: _Geometries, options: Options, writes: bool, queue: Queue
    ) -> _Conversion:
        key = (geometry, options, writes)
        try:
            prepared: _Conversion = member.conversions[key]
            return prepared
        except (KeyError, TypeError):
            pass  # An option that cannot be hashed is refused just below.
        plan = _plan(member, geometry, options, writes=writes)
        image = member.link.memory.is_image and self.arrays.converts_images
        if isinstance(plan, Plan):
            element = plan.recipe.source if writes else plan.recipe.target
            if not (plan.is_copy or self.arrays.supports(element.name)):
                raise ArgumentError(f"The compute device has no {element.name}. Use float32.")
            prepared = _Conversion(self.arrays.converter(plan, member.memory(image, queue)), image, plan.is_copy)
        else:
            convert = self.arrays.video_converter(plan, member.memory(image, queue))
            prepared = _Conversion(_of_one_array(convert) if isinstance(geometry, Geometry) else convert, image, False)
        if len(member.conversions) >= _MOST_CONVERSIONS:
            member.conversions.clear()
        member.conversions[key] = prepared
        return prepared


def _plan(member: LinkedArray, geometry: _Geometries, options: Options, *, writes: bool) -> Plan | video.VideoPlan:
    if isinstance(geometry, Geometry) and not video.is_video(options.channels):
        return conversion.plan(member.stored, geometry, options, writes=writes)
    return video.plan(member.stored, [geometry] if isinstance(geometry, Geometry) else geometry, options, writes=writes)


def _result_geometry(member: LinkedArray, wanted: Element | None, options: Options) -> Geometry:
    key = (wanted, options)
    try:
        geometry: Geometry = member.conversions[key]
    except (KeyError, TypeError):
        planner = video if video.is_video(options.channels) else conversion
        geometry = member.conversions[key] = planner.result_geometry(member.stored, wanted, options)
    return geometry


def _of_one_array(convert: VideoConverter) -> Converter:
    return lambda operand, memory, queue: convert((operand,), memory, queue)


def _convert_into(link: Link, convert: Converter, operand: Operand, queue: Queue) -> None:
    convert(operand, link.memory, queue)


def _fill(member: LinkedArray, image: bool, step: _Step, queue: Queue) -> None:
    step(member.memory(image, queue), queue)
    if member.packing:
        member.packing.copy(member.link.memory, queue, packs=False)


def _drain(jobs: Sequence[tuple[LinkedArray, bool, _Step]], queue: Queue) -> None:
    for member, image, step in jobs:
        if member.packing:
            member.packing.copy(member.link.memory, queue, packs=True)
        step(member.memory(image, queue), queue)


def _check_out(geometry: Geometry, wanted: Element | None) -> None:
    if wanted and wanted != geometry.element:
        raise ArgumentError(f"out= is {geometry.element.name}, but dtype= is {wanted.name}. Drop one of them.")
    if 0 in geometry.strides and any(not step and n > 1 for n, step in zip(*geometry[1:], strict=True)):
        raise ArgumentError("out= is broadcast, so its elements overlap. Pass an array with its own memory.")


def _check_empty(member: LinkedArray, array: Any, options: Options, *, writes: bool) -> None:
    """Nothing moves, but a shape that does not fit is still a mistake."""
    element = video.usual_sample(options.channels) if video.is_video(options.channels) else member.stored.element

    def geometry(of: Any) -> Geometry:
        return conversion.packed(element, tuple(np.shape(of)))

    is_planar = writes and isinstance(array, video.PLANES) and video.is_video(options.channels)
    _plan(member, tuple(map(geometry, array)) if is_planar else geometry(array), options, writes=writes)

"""`read` and `write`: a one-way hand-off around one conversion."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gfxbridge._api.host_transfer import HostTransfers, is_dense
from gfxbridge._api.interpretation import to_element
from gfxbridge._api.linked_array import LinkedArray
from gfxbridge._api.placement import Target, array_of, arrays_of
from gfxbridge._api.twins import Twins
from gfxbridge._compute import host_arrays
from gfxbridge._compute.arrays import Arrays, Converter, Operand, VideoConverter
from gfxbridge._core import conversion, video
from gfxbridge._core.compute import Memory, Queue
from gfxbridge._core.conversion import Geometry, Options, Plan
from gfxbridge._core.elements import ELEMENTS, Element
from gfxbridge._core.errors import ArgumentError, OwnershipError
from gfxbridge._engine.engine import Engine
from gfxbridge._integrations import decoded_frames

_MOST_CONVERSIONS = 64

# One array's, or those of a video frame's planes.
_Geometries = Geometry | tuple[Geometry, ...]
# What to read, into which array or None, how, and as which type.
Read = tuple[Target, Any, Options, Any]
# A resource; whether its memory is wanted as an image; the conversion; and the array, unless the conversion has it.
_Job = tuple[LinkedArray, bool, Callable[[Any, Memory[Any], Queue], None], Operand | None]


class _Conversion(NamedTuple):
    convert: Any  # a `Converter`, or for planes a `VideoConverter`
    image: bool  # the form of the resource's memory that it takes
    is_copy: bool


class Transfers:
    """`write` and `read` run inside the engine's call."""

    def __init__(self, engine: Engine, arrays: Arrays[Any]) -> None:
        self.engine = engine
        self.arrays = arrays
        self.twins = Twins(engine)
        self._host = HostTransfers(arrays)
        self.close = self._host.close

    def write(self, target: Target, array: Any, options: Options, mipmaps: bool, stream: object) -> None:
        engine, arrays, member = self.engine, self.arrays, array_of(target)
        link = member.link
        engine.require_usable(link)
        member.check_alive()
        if not member.writable:
            raise member.not_writable()
        if engine.holders:
            self.twins.require_apart([member])
        rebuild = mipmaps and engine.on_graphics_side((link,), link.resource.prepare_mipmaps)
        array, options, is_borrowed = decoded_frames.unpack(array, options)
        if member.is_empty:
            _check_empty(member, array, options, writes=True)
            return
        queue = arrays.begin(stream)
        try:
            if isinstance(array, video.PLANES) and video.is_video(options.channels):
                job = self._from_planes(member, array, options, queue)
            elif operand := arrays.adopt(array, queue, writable=False):
                convert, image, _ = self._conversion(member, operand.geometry, options, True, queue)
                job = member, image, convert, operand
            else:
                job = self._from_host(member, array, options, queue)
            work = partial(self._run, (job,), queue, True)
            engine.transfer((link,), (job[1],), queue, work, load=member.shares_memory, store=True)
            if is_borrowed:
                queue.finish()
        finally:
            arrays.end(queue)
        if rebuild:
            engine.on_graphics_side((link,), rebuild)
        member.announce_write()

    def read(self, reads: Sequence[Read], stream: object) -> list[Any]:
        engine, arrays = self.engine, self.arrays
        members = arrays_of([each[0] for each in reads], exclusive=False)
        for member in members:
            engine.require_usable(member.link)
            member.check_alive()
            if "r" not in member.link.request.access:
                raise OwnershipError(f'{member.label} is shared with access="w". Use "r" or "rw" to read it.')
        results, jobs, forms = [], [], {}
        queue = arrays.begin(stream, gives_arrays=reads[0][1] is None)
        try:
            for member, (_, out, options, dtype) in zip(members, reads, strict=True):
                wanted = None if dtype is None else to_element(dtype)
                if member.is_empty:
                    results.append(self._nothing(member, out, options, wanted, queue))
                    continue
                result, job = self._into(member, out, options, wanted, queue)
                results.append(result)
                jobs.append(job)
                forms[member.link] = job[1]
            if jobs:
                work = partial(self._run, jobs, queue, False)
                engine.transfer(tuple(forms), tuple(forms.values()), queue, work, load=True, store=False)
        finally:
            arrays.end(queue)
        for position, (_, out, _, _) in enumerate(reads):
            if out is not None:
                host_arrays.deliver(results[position], out)
                results[position] = out
        return results

    def _run(self, jobs: Sequence[_Job], queue: Queue, writes: bool) -> None:
        """The work between acquire and release."""
        for member, image, convert, operand in jobs:
            if member.packing and not writes:
                member.packing.copy(member.link.memory, queue, packs=True)
            convert(operand, member.memory(image, queue), queue)
            if operand:
                self.arrays.used(operand, queue)
            if member.packing and writes:
                member.packing.copy(member.link.memory, queue, packs=False)

    def _from_host(self, member: LinkedArray, array: Any, options: Options, queue: Queue) -> _Job:
        host, element = host_arrays.readable(array)
        is_unsupported = not self.arrays.supports(element.name) and element != member.stored.element
        if is_unsupported or not is_dense(host):
            # A broadcast array of the wrong shape may be too large to copy.
            _plan(member, host_arrays.geometry_of(host, element), options, writes=True)
            host, element = (host.astype(np.float32), ELEMENTS["float32"]) if is_unsupported else (host, element)
            host = host if is_dense(host) else np.ascontiguousarray(host)
        return self._host_job(member, host, host, element, options, True, queue)

    def _from_planes(self, member: LinkedArray, planes: Sequence[Any], options: Options, queue: Queue) -> _Job:
        """Each plane may lie on the device or on the host."""
        adopted = [self.arrays.adopt(plane, queue, writable=False) for plane in planes]
        on_host = {n: host_arrays.readable(planes[n]) for n, operand in enumerate(adopted) if not operand}
        geometries = tuple(
            operand.geometry if operand else conversion.packed(on_host[n][1], on_host[n][0].shape)
            for n, operand in enumerate(adopted)
        )
        convert, image, _ = self._conversion(member, geometries, options, True, queue)
        hosts = [(np.ascontiguousarray(host), geometries[n]) for n, (host, _) in on_host.items()]

        def convert_planes(_: None, memory: Memory[Any], queue: Queue) -> None:
            uploaded = iter(self._host.upload(hosts, queue) if hosts else ())
            convert([operand or next(uploaded) for operand in adopted], memory, queue)
            for operand in filter(None, adopted):
                self.arrays.used(operand, queue)

        return member, image, convert_planes, None

    def _host_job(
        self, member: LinkedArray, host: Any, dense: Any, element: Element, options: Options, writes: bool, queue: Queue
    ) -> _Job:
        """`dense` is `host`, or for a read what is filled first in its place."""
        geometry = host_arrays.geometry_of(dense, element)
        convert, image, is_copy = self._conversion(member, geometry, options, writes, queue)

        def move(_: None, memory: Memory[Any], queue: Queue) -> None:
            self._host.move(dense, geometry, None if is_copy and not image else convert, writes, memory, queue)
            if dense is not host:
                host[...] = dense

        return member, image, move, None

    def _into(
        self, member: LinkedArray, out: Any, options: Options, wanted: Element | None, queue: Queue
    ) -> tuple[Any, _Job]:
        """The array that one read fills, and the job that fills it."""
        operand: Operand | None
        if out is None:
            geometry = _result_geometry(member, wanted, options)
            convert, image, _ = self._conversion(member, geometry, options, False, queue)
            out, operand = self._empty(member, geometry, queue)
            return out, (member, image, convert, operand)
        out = host_arrays.reachable(out)
        if operand := self.arrays.adopt(out, queue, writable=True):
            _check_out(operand.geometry, wanted)
            convert, image, _ = self._conversion(member, operand.geometry, options, False, queue)
            return out, (member, image, convert, operand)
        host, element = host_arrays.writable(out)
        _check_out(host_arrays.geometry_of(host, element), wanted)
        dense = host
        if not is_dense(host):
            _plan(member, host_arrays.geometry_of(host, element), options, writes=False)  # I420 refuses padded rows.
            dense = np.empty(host.shape, host.dtype)
        return out, self._host_job(member, host, dense, element, options, False, queue)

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
            del member.conversions[next(iter(member.conversions))]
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

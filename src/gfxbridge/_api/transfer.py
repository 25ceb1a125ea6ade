"""`read` and `write`: a one-way hand-off around one conversion."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gfxbridge._api.detaching import Detaching
from gfxbridge._api.host_transfer import HostTransfers, is_dense
from gfxbridge._api.interpretation import to_element
from gfxbridge._api.linked_array import LinkedArray
from gfxbridge._api.placement import Target, array_of, arrays_of
from gfxbridge._api.twins import twins_of
from gfxbridge._compute import host_arrays
from gfxbridge._compute.arrays import Arrays, Converter, Operand, VideoConverter
from gfxbridge._core import conversion, video
from gfxbridge._core.compute import Memory, Queue
from gfxbridge._core.conversion import Geometry, Options, Plan
from gfxbridge._core.elements import ELEMENTS, Element
from gfxbridge._core.errors import ArgumentError, OwnershipError
from gfxbridge._engine.engine import Engine
from gfxbridge._integrations import decoded_frames
from gfxbridge._routes.base import Link

_MOST_CONVERSIONS = 64

# One array's, or those of a video frame's planes.
_Geometries = Geometry | tuple[Geometry, ...]
# Into which array or None to read, how, and as which type.
Read = tuple[Any, Options, Any]
# A conversion, and its array on the device unless it has the arrays itself.
_Job = tuple[Callable[[Any, Memory[Any], Queue], None], Operand | None]


class _Conversion(NamedTuple):
    convert: Any  # a `Converter`, or for planes a `VideoConverter`
    is_copy: bool


class Transfers:
    """`write` and `read` run inside the engine's call."""

    def __init__(self, engine: Engine, arrays: Arrays[Any]) -> None:
        self.engine = engine
        self.arrays = arrays
        self.twins, self.detaching = twins_of(engine), Detaching(arrays)
        self._host = HostTransfers(arrays)
        self.close = self._host.close

    def write(self, target: Target, array: Any, options: Options, mipmaps: bool, stream: object) -> None:
        engine, arrays, member = self.engine, self.arrays, array_of(target)
        link = member.link
        engine.require_usable(link)
        member.check_alive()
        if not member.writable:
            raise member.not_writable()
        if self.twins.later:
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
                job = self._conversion(member, operand.geometry, options, True, queue).convert, operand
            else:
                job = self._from_host(member, array, options, queue)
            work = partial(self._convert, member, job, queue, True)
            engine.transfer((link,), (member.as_image,), queue, work, load=member.shares_memory, store=True)
            if is_borrowed:
                queue.finish()
        finally:
            arrays.end(queue)
        if rebuild:
            engine.on_graphics_side((link,), rebuild)
        for announce in member.after_write:
            announce()

    def read(self, targets: Sequence[Target], reads: Sequence[Read], stream: object) -> list[Any]:
        engine, arrays, forms = self.engine, self.arrays, {}
        members = arrays_of(targets, exclusive=False)
        if not members[0].link.releases_late:  # The GPU would have to switch back to compute for that release.
            engine.graphics.submit()
        for member in members:
            engine.require_usable(member.link)
            member.check_alive()
            if "r" not in member.link.request.access:
                raise OwnershipError(f'{member.label} is shared with access="w". Use "r" or "rw" to read it.')
            if not member.is_empty:
                forms[member.link] = member.as_image
        queue = arrays.begin(stream, reads[0][0] is None)
        try:
            # The arrays are looked at inside the hand-off, while the GPU is busy with the graphics half.
            work = partial(self._fill_arrays, members, reads, queue)
            results = engine.transfer(tuple(forms), tuple(forms.values()), queue, work, load=True) if forms else work()
        finally:
            arrays.end(queue)
        for position, (out, _, _) in enumerate(reads):
            if out is not None:
                results[position] = host_arrays.delivered(results[position], out)
        return results

    def _fill_arrays(self, members: list[LinkedArray], reads: Sequence[Read], queue: Queue) -> list[Any]:
        """All are checked before any is filled, so that a refusal changes nothing."""
        results, jobs = [], []
        for member, (out, options, dtype) in zip(members, reads, strict=True):
            wanted = None if dtype is None else to_element(dtype)
            if member.is_empty:
                results.append(self._nothing(member, out, options, wanted, queue))
                continue
            result, job = self._into(member, out, options, wanted, queue)
            results.append(result)
            jobs.append((member, job))
        for member, job in jobs:
            self._convert(member, job, queue, False)
        return results

    def _convert(self, member: LinkedArray, job: _Job, queue: Queue, writes: bool) -> None:
        convert, operand = job
        packed_copy, link = member.packed_copy, member.link
        if link.is_alias and not packed_copy and self._may_be_the_buffer(operand, link):
            packed_copy = self.detaching.copy_for(member)  # A kernel cannot convert in place.
        if packed_copy and not writes:
            packed_copy.copy(link.memory, queue, packs=True)
        convert(operand, packed_copy.memory(queue) if packed_copy else link.memory_as(member.as_image), queue)
        if operand and operand.owner is not None:
            self.arrays.used(operand, queue)
        if packed_copy and writes:
            packed_copy.copy(link.memory, queue, packs=False)

    def _may_be_the_buffer(self, operand: Operand | None, link: Link) -> bool:
        """An array that was kept from a block of an aliased buffer is the buffer itself. None is one on the host."""
        memory = link.memory
        if memory.is_image or not (operand or self.arrays.compute.works_in_host_memory):
            return False
        if memory.keeper() and (not operand or self.arrays.lies_in(operand, memory, link.description.nbytes)):
            return True
        return bool(self.twins.later) and self.twins.is_kept_by_another(link.root)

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
        convert = self._conversion(member, geometries, options, True, queue).convert
        hosts = [(np.ascontiguousarray(host), geometries[n]) for n, (host, _) in on_host.items()]

        def convert_planes(_: None, memory: Memory[Any], queue: Queue) -> None:
            uploaded = iter(self._host.upload(hosts, queue) if hosts else ())
            convert([operand or next(uploaded) for operand in adopted], memory, queue)
            for operand in adopted:
                if operand and operand.owner is not None:
                    self.arrays.used(operand, queue)

        return convert_planes, None

    def _host_job(
        self, member: LinkedArray, host: Any, dense: Any, element: Element, options: Options, writes: bool, queue: Queue
    ) -> _Job:
        """`dense` is `host`, or for a read what is filled first in its place."""
        geometry = host_arrays.geometry_of(dense, element)
        convert, is_copy = self._conversion(member, geometry, options, writes, queue)

        def move(_: None, memory: Memory[Any], queue: Queue) -> None:
            kernel = None if is_copy and not member.as_image else convert
            self._host.move(dense, geometry, kernel, writes, memory, queue)
            if dense is not host:
                host[...] = dense

        return move, None

    def _into(
        self, member: LinkedArray, out: Any, options: Options, wanted: Element | None, queue: Queue
    ) -> tuple[Any, _Job]:
        """The array that one read fills, and the job that fills it."""
        operand: Operand | None
        if out is None:
            geometry = _result_geometry(member, wanted, options)
            convert = self._conversion(member, geometry, options, False, queue).convert
            out, operand = self._empty(member, geometry, queue)
            return out, (convert, operand)
        out = host_arrays.reachable(out)
        if operand := self.arrays.adopt(out, queue, writable=True):
            _check_out(operand.geometry, wanted)
            return out, (self._conversion(member, operand.geometry, options, False, queue).convert, operand)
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
        memory = member.memory(member.as_image, queue)
        if isinstance(plan, Plan):
            element = plan.recipe.source if writes else plan.recipe.target
            if not (plan.is_copy or self.arrays.supports(element.name)):
                raise ArgumentError(f"The compute device has no {element.name}. Use float32.")
            prepared = _Conversion(self.arrays.converter(plan, memory), plan.is_copy)
        else:
            convert = self.arrays.video_converter(plan, memory)
            prepared = _Conversion(_of_one_array(convert) if isinstance(geometry, Geometry) else convert, False)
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

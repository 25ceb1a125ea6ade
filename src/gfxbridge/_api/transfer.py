"""`read` and `write`: a hand-off around one conversion."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxbridge._api.interpretation import to_element
from gfxbridge._api.linked_array import LinkedArray
from gfxbridge._compute import host_arrays
from gfxbridge._compute.arrays import Arrays, Converter, Operand
from gfxbridge._core import conversion
from gfxbridge._core.compute import Memory, Queue
from gfxbridge._core.conversion import Geometry, Options, Plan
from gfxbridge._core.elements import ELEMENTS, Element
from gfxbridge._core.errors import ArgumentError, OwnershipError
from gfxbridge._core.records import Band
from gfxbridge._engine.engine import Engine

_MOST_CONVERSIONS = 64


class _Prepared(NamedTuple):
    plan: Plan
    image: bool  # the form of the resource's memory that `convert` takes
    convert: Converter


class _Job(NamedTuple):
    """One resource and one array. A host array has no operand until it has room on the device."""

    member: LinkedArray
    prepared: _Prepared
    result: Any
    operand: Operand | None
    host: NDArray[Any] | None = None
    geometry: Geometry | None = None


class Transfers:
    def __init__(self, engine: Engine, arrays: Arrays[Any]) -> None:
        self.engine = engine
        self.arrays = arrays
        self._scratch: tuple[Memory[Any], int] | None = None

    def write(self, member: LinkedArray, array: Any, options: Options, stream: object) -> None:
        self._admit(member)
        if not member.writable:
            raise member.not_writable()
        queue = self.arrays.begin(stream)
        try:
            if operand := self.arrays.adopt(array, queue, writable=False):
                job = _Job(member, self._prepare(member, operand.geometry, options, True), None, operand)
            else:
                host, element = host_arrays.readable(array)
                # A broadcast array of the wrong shape may be too large to copy.
                conversion.plan(member.stored, host_arrays.geometry_of(host, element), options, writes=True)
                if not self.arrays.supports(element.name) and element != member.stored.element:
                    host, element = host.astype(np.float32), ELEMENTS["float32"]
                job = self._host_job(member, _dense(host), element, options, None)
            self._run([job], queue, writes=True)
        finally:
            self.arrays.end(queue)

    def read(
        self,
        members: Sequence[LinkedArray],
        outs: Sequence[Any],
        options: Sequence[Options],
        dtype: Any,
        stream: object,
    ) -> list[Any]:
        for member in members:
            self._admit(member)
            if "r" not in member.link.request.access:
                raise OwnershipError(f'{member.label} is shared with access="w". Use "r" or "rw" to read it.')
        if not members:
            return []
        wanted = None if dtype is None else to_element(dtype)
        queue = self.arrays.begin(stream)
        try:
            targets = map(host_arrays.reachable, outs)
            jobs = [self._read_job(*job, wanted, queue) for job in zip(members, targets, options, strict=True)]
            self._run(jobs, queue, writes=False)
        finally:
            self.arrays.end(queue)
        return [host_arrays.delivered(job.result, out) for job, out in zip(jobs, outs, strict=True)]

    def _admit(self, member: LinkedArray) -> None:
        self.engine.require_usable(member.link)
        member.check_alive()

    def _read_job(self, member: LinkedArray, out: Any, options: Options, wanted: Element | None, queue: Queue) -> _Job:
        if out is None:
            geometry = conversion.result_geometry(member.stored, wanted, options)
            prepared = self._prepare(member, geometry, options, False)
            same = geometry.element == member.stored.element
            result, fresh = self.arrays.empty(geometry, member.dtype if same else None, queue)
            return _Job(member, prepared, result, fresh)
        operand = self.arrays.adopt(out, queue, writable=True)
        if operand:
            geometry = operand.geometry
        else:
            host, element = host_arrays.writable(out)
            geometry = host_arrays.geometry_of(host, element)
        if wanted and wanted != geometry.element:
            raise ArgumentError(f"out= is {geometry.element.name}, but dtype= is {wanted.name}. Drop one of them.")
        if any(stride == 0 and extent > 1 for extent, stride in zip(*geometry[1:], strict=True)):
            raise ArgumentError("out= is broadcast, so its elements overlap. Pass an array with its own memory.")
        if operand:
            return _Job(member, self._prepare(member, geometry, options, False), out, operand)
        staging = host if _is_dense(host) else np.empty(host.shape, host.dtype)
        return self._host_job(member, staging, element, options, out)

    def _host_job(self, member: LinkedArray, host: NDArray[Any], element: Element, options: Options, out: Any) -> _Job:
        geometry = host_arrays.geometry_of(host, element)
        return _Job(member, self._prepare(member, geometry, options, out is None), out, None, host, geometry)

    def _prepare(self, member: LinkedArray, geometry: Geometry, options: Options, writes: bool) -> _Prepared:
        key = (geometry, options, writes)
        try:
            prepared: _Prepared | None = member.conversions.get(key)
        except TypeError:
            prepared = None  # An option that cannot be hashed is refused just below.
        if prepared is None:
            plan = conversion.plan(member.stored, geometry, options, writes=writes)
            if not (plan.is_copy or self.arrays.supports(geometry.element.name)):
                raise ArgumentError(f"The compute device has no {geometry.element.name}. Use float32.")
            image = member.link.memory.is_image and self.arrays.converts_images
            prepared = _Prepared(plan, image, self.arrays.converter(plan, member.link.memory_as(image)))
            if len(member.conversions) >= _MOST_CONVERSIONS:
                member.conversions.clear()
            member.conversions[key] = prepared
        return prepared

    def _run(self, jobs: Sequence[_Job], queue: Queue, *, writes: bool) -> None:
        def work() -> None:
            for job in jobs:
                memory = job.member.link.memory_as(job.prepared.image)
                if job.operand is None:
                    self._convert_host(job, memory, queue, writes)
                else:
                    job.prepared.convert(job.operand, memory, queue)
                    self.arrays.used(job.operand, queue)

        links, images = zip(*[(job.member.link, job.prepared.image) for job in jobs], strict=True)
        self.engine.transfer(links, images, queue, work, writes=writes)

    def _convert_host(self, job: _Job, memory: Memory[Any], queue: Queue, writes: bool) -> None:
        """Move the array's bytes as they are, and convert them on the device."""
        assert job.host is not None and job.geometry is not None
        low, high = np.lib.array_utils.byte_bounds(job.host)
        whole = Band(0, high - low)
        direct = job.prepared.plan.is_copy and not memory.is_image
        device = memory if direct else self._room(whole.nbytes, queue)
        operand = self.arrays.operand_in(device, job.geometry, job.host.ctypes.data - low)
        try:
            if self.arrays.host_copies_block:
                queue.finish()
            if writes:
                device.upload(queue, low, whole)
            if not direct:
                job.prepared.convert(operand, memory, queue)
            if not writes:
                device.download(queue, low, whole)
            queue.finish()
        except BaseException:
            # The copy may still be under way.
            self.engine.on_close.append(job.host.view)
            raise
        if not writes and not _is_dense(target := host_arrays.writable(job.result)[0]):
            target[...] = job.host

    def _room(self, nbytes: int, queue: Queue) -> Memory[Any]:
        if self._scratch is None or self._scratch[1] < nbytes:
            if self._scratch:
                queue.finish()  # A conversion that missed its deadline may still be using it.
            self.close()
            self._scratch = self.engine.compute.allocate(nbytes), nbytes
        return self._scratch[0]

    def close(self) -> None:
        if self._scratch is not None:
            self._scratch[0].close()
            self._scratch = None


def _is_dense(array: NDArray[Any]) -> bool:
    """Whether the elements fill one block with no gaps, in any order of axes and directions."""
    expected = array.itemsize
    for stride, extent in sorted((abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1):
        if stride != expected:
            return False
        expected *= extent
    return True


def _dense(array: NDArray[Any]) -> NDArray[Any]:
    return array if _is_dense(array) else np.ascontiguousarray(array)

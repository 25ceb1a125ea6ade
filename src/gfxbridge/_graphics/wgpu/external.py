"""wgpu's half of the external route: its own Vulkan device exports, by way of the layer."""

import ctypes
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from gfxbridge._core.errors import DriverError, RouteError
from gfxbridge._core.graphics import Export, Exporter, GraphicsSemaphore, StagingCopy
from gfxbridge._core.region import Region
from gfxbridge._core.resource import Resource
from gfxbridge._ffi import PTR
from gfxbridge._graphics.vulkan import exporter as vulkan
from gfxbridge._graphics.vulkan.api import Structure, check, create
from gfxbridge._graphics.wgpu import layer
from gfxbridge._graphics.wgpu.buffers import EVERY_USAGE, WgpuBuffer
from gfxbridge._graphics.wgpu.copier import Copier, Operation, round_up
from gfxbridge._graphics.wgpu.queue import Queue
from gfxbridge._graphics.wgpu.submissions import Submission

_EXTERNAL_FAMILY, _WHOLE_SIZE = (1 << 32) - 2, (1 << 64) - 1
_ALL_COMMANDS, _READ_AND_WRITE, _SIMULTANEOUS_USE = 0x10000, 0x18000, 4
# wgpu makes a vertex buffer a little longer than it was asked to.
_SLACK = 16
# A whole resource needs three submissions. A part that moves about needs as many for each place.
_PLACES = 32
_chance = random.Random(0)


def find_chain(queue: Queue) -> layer.Chain | None:
    """None unless the layer is in this device, and sees each of its submissions as one call."""
    if queue.unknown_version or not layer.is_enabled():
        return None
    question = layer.Additions()
    queue.submit((), question)
    return question.seen.contents if question.calls == 1 else None


class _Barriers:
    """Two recorded commands, which take a buffer over from the other API and give it back."""

    def __init__(self, chain: layer.Chain, buffer: int) -> None:
        vk, device, family = vulkan.device_functions(chain.functions(), chain.device), chain.device, chain.queue_family
        pool = create(vk, "vkCreateCommandPool", device, Structure("CommandPoolCreateInfo", 0, family))
        self.free: Callable[[], None] = partial(vk.vkDestroyCommandPool, device, pool, None)
        commands = (PTR * 2)()
        directions = (0, _READ_AND_WRITE, _EXTERNAL_FAMILY, family), (_READ_AND_WRITE, 0, family, _EXTERNAL_FAMILY)
        try:
            info = Structure("CommandBufferAllocateInfo", pool, 0, len(commands))
            check("vkAllocateCommandBuffers", vk.vkAllocateCommandBuffers(device, info, commands))
            for command, direction in zip(commands, directions, strict=True):
                # The loader has not seen what is made below it.
                check("vkSetDeviceLoaderData", chain.set_loader_data(device, command))
                beginning = Structure("CommandBufferBeginInfo", _SIMULTANEOUS_USE, None)
                check("vkBeginCommandBuffer", vk.vkBeginCommandBuffer(command, beginning))
                barrier = Structure("BufferMemoryBarrier", *direction, buffer, 0, _WHOLE_SIZE)
                vk.vkCmdPipelineBarrier(command, _ALL_COMMANDS, _ALL_COMMANDS, 0, 0, None, 1, barrier, 0, None)
                check("vkEndCommandBuffer", vk.vkEndCommandBuffer(command))
        except BaseException:
            self.free()
            raise
        self.acquire: Any = commands[0]
        self.release: Any = commands[1]


class ExportedBuffer(WgpuBuffer):
    """The layer frees its memory when wgpu destroys it."""

    def __init__(self, copier: Copier, chain: layer.Chain, buffer: Any, handle: int, nbytes: int) -> None:
        super().__init__(copier, buffer, nbytes)
        self.device: int = chain.device
        self.barriers = _Barriers(chain, handle)
        self.is_released = False  # to the other API
        self.is_staging = False

    def close(self) -> None:
        """The wait comes before any change, so that a close which Ctrl-C cuts short can be repeated."""
        buffer = self.owner
        may_free = buffer is not None and self._queue.comes_to_rest()
        super().close()
        if may_free:
            self.barriers.free()
            if self.is_staging:
                buffer.destroy()


class WgpuSemaphore(GraphicsSemaphore):
    def __init__(self, queue: Queue, source: vulkan.Allocator) -> None:
        self._queue, self._source = queue, source
        self.handle = source.create_semaphore()

    def close(self) -> None:
        may_free = self.handle and self._queue.comes_to_rest()
        handle, self.handle = self.handle, 0
        if may_free:
            self._source.destroy_semaphore(handle)


class WgpuExporter(Exporter):
    # wgpu destroys its device at exit, and must find nothing of ours left on it.
    must_close_before_exit = True

    def __init__(self, copier: Copier, chain: layer.Chain, driver_uuid: bytes) -> None:
        self._copier, self._queue, self._chain = copier, copier.queue, chain
        vk = chain.functions()
        vulkan.exporting_extensions(vk, chain.physical)
        self._vulkan = vulkan.Allocator(vk, chain.physical, lambda: chain.device)
        self.driver_uuid, self.has_semaphores = driver_uuid, self._vulkan.has_semaphores

    @contextmanager
    def buffer(self, nbytes: int) -> Iterator[tuple[Resource, Export]]:
        size = round_up(nbytes)
        self._queue.require_room(size)
        with ExitStack() as undo, self._vulkan.allocation(size + _SLACK) as allocation:
            buffer = ExportedBuffer(self._copier, self._chain, self._adopt(allocation, size), allocation.buffer, nbytes)
            undo.callback(buffer.close)
            self._zero(buffer.owner)
            yield buffer, allocation.export
            undo.pop_all()

    def _adopt(self, allocation: vulkan.Allocation, size: int) -> Any:
        """A wgpu buffer that is the allocation's."""
        handles = self._chain.device, allocation.buffer, allocation.memory
        substitute = layer.Substitute(*handles, size + _SLACK, vulkan.EVERY_BUFFER_USAGE)
        arm, previous = layer.library().gfxbridge_arm_buffer, None
        # Taken over in advance: if Ctrl-C came just after wgpu had the buffer, both would free it.
        unwanted: Any = allocation.keep()
        try:
            previous = arm(ctypes.addressof(substitute))
            buffer = self._queue.create_buffer(size, EVERY_USAGE)
        finally:
            arm(previous)
            if not substitute.is_taken:
                unwanted.close()
        if not (substitute.is_bound and substitute.calls == 1):
            raise RouteError("this wgpu makes buffers in a way that gfxbridge's layer does not know; update gfxbridge")
        return buffer

    def _zero(self, buffer: Any) -> None:
        """Left to itself, wgpu would do that at its first use of the buffer, on top of what compute has written."""
        device = self._queue.device
        with self._queue.calling():
            encoder = device.create_command_encoder()
            encoder.clear_buffer(buffer)
            device.queue.submit([encoder.finish()])
        self._queue.wait()

    @contextmanager
    def semaphore(self) -> Iterator[tuple[GraphicsSemaphore, Export]]:
        semaphore = WgpuSemaphore(self._queue, self._vulkan)
        with ExitStack() as undo:
            undo.callback(semaphore.close)
            yield semaphore, partial(self._vulkan.export_semaphore, semaphore.handle)
            undo.pop_all()


class WgpuStagingCopy(StagingCopy):
    """Vulkan's barriers move each buffer between wgpu and compute.

    wgpu takes a staging buffer for one run. It keeps a buffer that both sides use directly until compute next asks.
    """

    def __init__(self, copier: Copier, pairs: Sequence[tuple[Resource, Resource]]) -> None:
        self._copier = copier
        self._resources = [resource for resource, _ in pairs]
        self._regions = [resource for resource in self._resources if isinstance(resource, Region)]
        self._buffers = [buffer for _, buffer in pairs if isinstance(buffer, ExportedBuffer)]
        for resource, buffer in zip(self._resources, self._buffers, strict=True):
            buffer.is_staging = buffer is not resource
        self._aliases = [buffer for buffer in self._buffers if not buffer.is_staging]
        self._submissions: dict[tuple[object, ...], Submission] = {}
        self._most_submissions = 3 * (_PLACES + sum(region.whole.description.depth for region in self._regions))
        self._before, self._after = ((PTR * len(pairs))() for _ in range(2))
        self._additions = layer.Additions(self._buffers[0].device, None, None, self._before, self._after)

    def run(
        self, wait: GraphicsSemaphore | None, store: tuple[bool, ...], load: bool, signal: GraphicsSemaphore | None
    ) -> None:
        queue = self._copier.queue
        # The program may have destroyed or closed one while compute had it.
        gone = [buffer for buffer in self._aliases if buffer.owner is None or queue.commands.is_destroyed(buffer.owner)]
        key = store, load, *gone, *[region.box for region in self._regions]
        submission = self._submissions.get(key)
        if submission is None:
            if len(self._submissions) >= self._most_submissions:
                # Dropping the oldest would miss every time in a loop over slightly more places than are kept.
                del self._submissions[_chance.choice(list(self._submissions))]
            submission = self._submissions[key] = self._prepare(store, load, gone)

        buffers = [buffer for buffer in self._buffers if buffer.owner is not None and buffer not in gone]
        lends = load or signal is not None
        before = [buffer.barriers.acquire for buffer in buffers if buffer.is_released]
        after = [buffer.barriers.release for buffer in buffers if lends or buffer.is_staging]
        added = self._additions
        self._before[: len(before)], added.before_count = before, len(before)
        self._after[: len(after)], added.after_count = after, len(after)
        added.wait, added.signal = _handle(wait), _handle(signal)
        added.calls = 0

        def settle() -> None:
            for buffer in buffers if added.calls else ():
                buffer.is_released = lends or buffer.is_staging
            queue.settle = None

        queue.settle = settle
        submission.submit(added)
        settle()
        if not added.calls:
            raise DriverError("wgpu submitted work without passing gfxbridge's layer. Update gfxbridge.")
        if added.calls > 1:
            # A finalizer's submission came first and took the signal, so that does not cover ours.
            queue.wait()

    def _prepare(self, store: tuple[bool, ...], load: bool, gone: list[ExportedBuffer]) -> Submission:
        pairs = enumerate(zip(self._resources, self._buffers, strict=True))
        staged = {n: (resource, buffer, 0) for n, (resource, buffer) in pairs if buffer.is_staging}
        stores: list[Submission.Transfer] = [transfer for n, transfer in staged.items() if store and store[n]]
        touches = [self._touch(buffer) for buffer in self._aliases if buffer not in gone]
        return Submission(self._copier, stores, list(staged.values()) if load else [], touches)

    def _touch(self, buffer: ExportedBuffer) -> Operation:
        """wgpu does not see our barriers, and keeps a destroyed buffer only while work that it knows of uses it."""
        return self._copier.queue.commands.copy_buffer(buffer.owner, 0, self._copier.scratch("rows", 4), 0, 4)


def _handle(semaphore: GraphicsSemaphore | None) -> int | None:
    assert isinstance(semaphore, WgpuSemaphore | None)
    return semaphore.handle if semaphore else None

"""One CUDA device, as the routes use it."""

from gfxbridge._compute.cuda import kernels
from gfxbridge._compute.cuda.devices import Device
from gfxbridge._compute.cuda.driver import CUDAContext, context_in_use
from gfxbridge._compute.cuda.external import CUDAImporter
from gfxbridge._compute.cuda.memory import Linear, PinnedBlock
from gfxbridge._compute.cuda.native import GraphicsSharing
from gfxbridge._compute.cuda.streams import LEGACY, Event, Stream, require_no_capture
from gfxbridge._core.compute import Compute, ImageCopy, Memory
from gfxbridge._core.conversion import channel_plan
from gfxbridge._core.errors import OutOfMemoryError
from gfxbridge._core.records import Access, Description, NativeContext


class _SurfaceCopy(ImageCopy[Stream]):
    """Packed bytes of a surface."""

    memory: Linear

    def __init__(self, device: CUDAContext, surface: Memory[Stream], description: Description) -> None:
        pixels, extents = description.pixels, (description.depth, description.height, description.width)
        self._surface = surface
        self._read, self._write = (
            kernels.launcher(device, channel_plan(pixels, pixels.order, extents, widen=reads), surface)
            for reads in (True, False)
        )
        self.memory = Linear.allocate(device, description.nbytes)

    def load(self, queue: Stream) -> None:
        self._read(queue, self.memory.address, self._surface)

    def store(self, queue: Stream) -> None:
        self._write(queue, self.memory.address, self._surface)


class CUDACompute(Compute[Stream]):
    api_name = "cuda"

    def __init__(self, device: Device, timeout: float) -> None:
        self.adapter = device.adapter
        self.device = context_in_use(device.ordinal)
        self.timeout = timeout
        self.spare_events: list[Event] = []
        self.queue = Stream(self.device, LEGACY, timeout, self.spare_events)
        self._last_stream = LEGACY
        self.is_on_legacy = True  # whether the last hand-off was
        self._last_work = Event(self.device, timeout)

    def require_no_capture(self, handles: set[int]) -> None:
        """Before a hand-off on `handles`. `continue_on` may use the legacy stream as well."""
        if self._last_stream == LEGACY:
            handles.add(LEGACY)
        for handle in handles:
            require_no_capture(self.device, handle)

    def continue_on(self, stream: Stream) -> None:
        """Put `stream` after the last hand-off, whose memory it is about to reuse."""
        if stream.handle != self._last_stream:
            if self._last_stream == LEGACY:
                self._last_work.record(LEGACY)
            self._last_work.precede(stream.handle)

    def pause_on(self, stream: Stream) -> None:
        if stream.handle != self._last_stream:
            self.continue_on(stream)
            self._last_stream, self.is_on_legacy = stream.handle, stream.handle == LEGACY
        if stream.handle != LEGACY:
            # The caller may destroy this stream before the next hand-off.
            self._last_work.record(stream.handle)

    def finish(self) -> None:
        self.device.require_usable(by_caller=False)
        self._last_work.wait()
        self.queue.finish()

    def require_room(self, description: Description) -> None:
        if description.nbytes > self.device.total_bytes:
            raise OutOfMemoryError(
                f"{description.label} is {description.nbytes} bytes, past the limit of "
                f"{self.device.total_bytes} that {self.adapter.name} has. Use a smaller one."
            )

    def allocate(self, nbytes: int, *, host_visible: bool = False) -> Linear:
        return Linear.allocate(self.device, nbytes)

    def host_block(self, nbytes: int) -> PinnedBlock:
        return PinnedBlock(self.device, nbytes)

    def image_copy(self, original: Memory[Stream], description: Description, access: Access) -> ImageCopy[Stream]:
        return _SurfaceCopy(self.device, original, description)

    def native_sharing(self, graphics: NativeContext) -> GraphicsSharing:
        return GraphicsSharing(self.device, graphics, self.timeout)

    def importer(self) -> CUDAImporter:
        return CUDAImporter(self.device)

    def close(self) -> None:
        self.spare_events.clear()

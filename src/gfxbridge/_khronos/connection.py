"""A sharing context's tie to graphics: its bound devices, its engine and its worker."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TypeVar

from gfxbridge._compute.opencl.context import Context
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core.identity import same_device
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._engine.engine import Engine
from gfxbridge._khronos.extension import Side
from gfxbridge._khronos.worker import Job, Worker

T = TypeVar("T")


class GraphicsConnection:
    def __init__(self, side: Side, context: int, devices: Sequence[Device]) -> None:
        self.side = side
        self.timeout = DEFAULT_TIMEOUT
        self._worker: Worker | None = None
        self._worker_lock = threading.Lock()
        with ExitStack() as undo:
            undo.callback(self.stop_worker)
            for device in devices:
                side.match(device)
                side.bind(device)
                undo.callback(side.unbind, device)
            with ExitStack() as unfinished:
                graphics = self._run(side.can_connect(), lambda: side.connect(self.timeout))
                unfinished.callback(self._run, side.can_connect(), graphics.close)
                device = max(devices, key=lambda each: same_device(graphics.adapter, each.adapter))
                self.compute = Context(device, context, self.timeout)
                unfinished.callback(self.compute.close)
                self.engine = Engine(graphics, self.compute)
                unfinished.pop_all()
            self._undo = undo.pop_all()

    @property
    def worker(self) -> Worker:
        """Started on first use: most programs call from their graphics thread and never need it."""
        with self._worker_lock:
            if self._worker is None:
                self._worker = Worker(self.side)
            return self._worker

    @property
    def jobs(self) -> list[Job]:
        return self._worker.jobs.copy() if self._worker else []

    def _run(self, here: bool, action: Callable[[], T]) -> T:
        return action() if here else self.worker.call(action)

    def with_graphics(self, action: Callable[[], T]) -> T:
        """Run `action` where the graphics API can be called, and wait for it."""
        return self._run(self.engine.graphics.is_current(), action)

    def can_tidy(self) -> bool:
        """Whether graphics can be reached without making a context: by now the display may be closed."""
        worker = self._worker
        return self.engine.graphics.is_current() or bool(worker and worker.call(self.side.is_worker_usable))

    def tidy(self, action: Callable[[], None]) -> None:
        """Run one of the engine's clean-ups, which postpone their graphics calls if they must."""
        if self.can_tidy():
            self.with_graphics(action)
        else:
            action()

    def stop_worker(self) -> None:
        """A later call that needs a worker starts a new one."""
        if worker := self._worker:
            worker.stop()
            self._worker = None

    def close(self) -> None:
        with self._undo:
            self.tidy(self.engine.close)

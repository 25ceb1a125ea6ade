"""The thread that makes graphics calls when the caller's cannot, or must not wait."""

import logging
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TypeVar

from gfxbridge._khronos.extension import Side

_log = logging.getLogger("gfxbridge")

T = TypeVar("T")

# Events are polled: a driver's callback would need the GIL on a thread that its holder may be waiting for.
_FIRST_NAP, _LONGEST_NAP = 2e-5, 2e-3


# Called whenever a worker has entered its graphics API.
on_start: list[Callable[[], object]] = []


@dataclass(eq=False)
class Job:
    """Runs once it is ready and no earlier job has one of its objects."""

    run: Callable[[], None]
    is_ready: Callable[[], bool] = lambda: True
    objects: Collection[object] = ()
    acquires: bool = False
    user_events: Collection[int] = ()  # those that it is known to wait for
    # Called after the job has left the list, so whoever it wakes finds the objects free.
    finish: Callable[[], None] = lambda: None
    queue: int = 0  # the one that it holds up
    is_done: bool = False
    # Ctrl-C can leave a `threading.Event` locked, which would stop the worker, so this is a bare lock.
    _running: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self._running.acquire()

    def end(self) -> None:
        self.is_done = True
        self._running.release()

    def wait(self, seconds: float = -1) -> bool:
        if not self.is_done and self._running.acquire(timeout=seconds):
            self._running.release()
        return self.is_done


def on_worker() -> bool:
    return isinstance(threading.current_thread(), Worker)


class Worker(threading.Thread):
    def __init__(self, side: Side) -> None:
        super().__init__(name="gfxbridge", daemon=True)
        self.jobs: list[Job] = []
        self._side = side
        self._wake = threading.Lock()  # released to wake the thread
        self._stopping = False
        self.start()
        try:
            self.call(side.enter_worker)
        except BaseException:
            self.stop()
            raise
        for notify in on_start:
            notify()

    def add(self, job: Job) -> None:
        try:
            self.jobs.append(job)
        finally:
            try:  # noqa: SIM105  Ctrl-C could land inside `suppress`.
                self._wake.release()
            except RuntimeError:
                pass

    def call(self, action: Callable[[], T]) -> T:
        """Run `action` on this thread and wait for it. Every wait inside a job has its own deadline."""
        if threading.current_thread() is self:
            return action()
        results: list[T] = []
        failures: list[Exception] = []

        def run() -> None:
            try:
                results.append(action())
            except Exception as failure:
                failures.append(failure)

        job = Job(run)
        self.add(job)
        job.wait()
        if failures:
            raise failures.pop()
        return results[0]

    def stop(self) -> None:
        self._stopping = True
        self.add(Job(lambda: None))
        if threading.current_thread() is not self:
            self.join()

    def run(self) -> None:
        nap = _FIRST_NAP
        while True:
            if job := self._next():
                self._attempt(job.run)
                self.jobs.remove(job)
                self._attempt(job.finish)
                job.end()
                nap = _FIRST_NAP
            elif self._stopping:
                break
            elif self._wake.acquire(timeout=nap if self.jobs else -1):
                nap = _FIRST_NAP
            else:
                nap = min(nap * 1.1, _LONGEST_NAP)
        self._attempt(self._side.leave_worker)

    def _next(self) -> Job | None:
        # Not first come, first served: a job may wait for a user event that is set only after a later one.
        claimed: set[object] = set()
        for job in self.jobs.copy():
            if claimed.isdisjoint(job.objects) and job.is_ready():
                return job
            claimed.update(job.objects)
        return None

    @staticmethod
    def _attempt(action: Callable[[], None]) -> None:
        try:
            action()
        except Exception:
            _log.exception("gfxbridge's worker thread met an error")

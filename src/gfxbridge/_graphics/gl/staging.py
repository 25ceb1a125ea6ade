"""GL's half of a hand-off on the device."""

from collections.abc import Sequence
from typing import NamedTuple

from gfxbridge._core.graphics import GraphicsSemaphore, StagingCopy
from gfxbridge._core.resource import Resource
from gfxbridge._ffi import U32, Call
from gfxbridge._ffi.call_list import CallList, Expect, Step
from gfxbridge._graphics.gl.buffers import GLBuffer
from gfxbridge._graphics.gl.compute_state import Restoration
from gfxbridge._graphics.gl.copies import BufferCopies, Replay
from gfxbridge._graphics.gl.driver import Driver
from gfxbridge._graphics.gl.external import GLSemaphore
from gfxbridge._graphics.gl.scope import failure
from gfxbridge._graphics.gl.shaders import Shaders

_MOST_RECORDINGS = 32
_DOING = "handing resources over"

# What `run` is asked for: wait, store, load and signal.
_Order = tuple[GraphicsSemaphore | None, tuple[bool, ...], bool, GraphicsSemaphore | None]


class _Recording(NamedTuple):
    """One order's calls, for one plan and one state of the host's."""

    calls: CallList
    guards: int  # how many steps at its start only ask
    restore: list[Call]
    copies: BufferCopies | None
    plan: Replay | None


class GLStagingCopy(StagingCopy):
    """An order that comes again is recorded, and from then on replayed. `spare` is a buffer to copy a byte to."""

    def __init__(self, driver: Driver, shaders: Shaders, spare: GLBuffer, pairs: Sequence[tuple[Resource, Resource]]):
        self._driver, self._shaders, self._spare = driver, shaders, spare
        self._scope = driver.scope
        self._pairs = {n: (resource, each) for n, (resource, each) in enumerate(pairs) if isinstance(each, GLBuffer)}
        self._aliases = {n: buffer for n, (resource, buffer) in self._pairs.items() if resource is buffer}
        self._is_staged = len(self._aliases) < len(self._pairs)
        self._buffers = (U32 * len(self._pairs))(*(buffer.name for _, buffer in self._pairs.values()))
        # Planned at first use, when the resources have just been checked. Loads are under None.
        self._copies: dict[tuple[bool, ...] | None, BufferCopies] = {}
        self._last_plans: dict[_Order, object] = {}
        self._recordings: dict[tuple[_Order, bytes], _Recording] = {}
        self._latest: dict[_Order, _Recording] = {}

    def run(
        self, wait: GraphicsSemaphore | None, store: tuple[bool, ...], load: bool, signal: GraphicsSemaphore | None
    ) -> None:
        order = wait, store, load, signal
        latest = self._latest.get(order)
        if latest and (latest.copies is None or latest.copies.replayable() is latest.plan) and self._replay(latest):
            return
        with self._scope(_DOING):
            copies, plan, state = None, None, b""
            if self._is_staged and (load or True in store):
                copies = self._copies.get(None if load else store) or self._plan(None if load else store)
                if plan := copies.replayable():
                    state = self._driver.compute_state.snapshot()
            recording = self._recordings.get((order, state))
            if recording and recording.plan is plan:
                self._latest[order] = recording
                if not self._replay(recording):
                    self._issue(order, copies)
                return
            self._issue(order, copies)
            if plan or not copies:
                self._record_if_repeated(order, copies, plan, state)

    def _plan(self, store: tuple[bool, ...] | None) -> BufferCopies:
        pairs = [pair for position, pair in self._pairs.items() if not store or store[position]]
        copies = self._copies[store] = BufferCopies(self._driver, self._shaders, self._spare, pairs, outward=not store)
        return copies

    def _issue(self, order: _Order, copies: BufferCopies | None) -> None:
        (wait, store, _, signal), gl = order, self._driver.gl
        if wait:
            gl.glWaitSemaphoreEXT(*self._semaphore_arguments(wait))
        if copies or signal:
            # A shader's loads and stores can overtake the host's last draw.
            self._driver.barrier()
        for position, buffer in self._aliases.items() if store else ():
            # One that is not stored may have been deleted, and binding its name could make a new one.
            if store[position] or gl.glIsBuffer(buffer.name):
                buffer.note_foreign_use(self._spare, written=store[position])
        if copies:
            copies.run()
        if signal:
            # A signal that nothing waits for would put the semaphore out of step for good.
            self._scope.raise_errors()
            gl.glSignalSemaphoreEXT(*self._semaphore_arguments(signal))
            gl.glFlush()

    def _record_if_repeated(
        self, order: _Order, copies: BufferCopies | None, plan: Replay | None, state: bytes
    ) -> None:
        """The steps of `_issue`. A part that keeps changing size has a new plan each frame, which is not worth it."""
        if len(self._recordings) + len(self._last_plans) >= _MOST_RECORDINGS:
            self._recordings.clear()
            self._last_plans.clear()
            self._latest.clear()
        is_repeated = self._last_plans.get(order, self) is plan
        self._last_plans[order] = plan
        (wait, store, _, signal), driver, gl = order, self._driver, self._driver.gl
        way_back = driver.compute_state.restoration(state) if plan and is_repeated else Restoration([], [])
        if not (is_repeated and way_back and driver.features.direct_state_access):
            return
        relies_on = plan.relies_on if plan else []
        if any(watched.binds for watched in relies_on):
            return
        aliases = self._aliases.items() if store else ()
        no_error = Expect(gl.prepare("glGetError"), 0)
        guards: list[Step] = [no_error, *way_back.guard, *(step for watched in relies_on for step in watched.guard())]
        guards += [Expect(gl.prepare("glIsBuffer", buffer.name), 1) for _, buffer in aliases]
        steps = [*guards]
        if wait:
            steps.append(gl.prepare("glWaitSemaphoreEXT", *self._semaphore_arguments(wait)))
        if plan or signal:
            steps.append(driver.barrier)
        for position, buffer in aliases:
            steps += buffer.steps_to_note_foreign_use(self._spare, written=store[position])
        if plan:
            steps += [*plan.calls, driver.barrier, *way_back.calls]
        if signal:
            signalling = gl.prepare("glSignalSemaphoreEXT", *self._semaphore_arguments(signal))
            steps += [no_error, signalling, gl.prepare("glFlush")]
        recording = _Recording(CallList([*steps, no_error]), len(guards), way_back.calls, copies, plan)
        self._recordings[order, state] = self._latest[order] = recording

    def _replay(self, recording: _Recording) -> bool:
        """False, with nothing done, if a guard objects."""
        try:
            stopped_at = recording.calls.run()
        except BaseException:
            # A list that Python replays can be interrupted half-way.
            for call in recording.restore:
                call()
            raise
        if stopped_at == 1:
            self._scope.put_back(recording.calls.result_of(1))
        elif stopped_at > recording.guards:
            self._scope.take_errors()
            raise failure(recording.calls.result_of(stopped_at), _DOING)
        return not stopped_at

    def _semaphore_arguments(self, semaphore: GraphicsSemaphore) -> tuple[object, ...]:
        assert isinstance(semaphore, GLSemaphore)
        return semaphore.name, len(self._buffers), self._buffers, 0, None, None

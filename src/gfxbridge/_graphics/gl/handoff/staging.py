"""GL's half of a hand-off on the device."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from gfxbridge._core.graphics import GraphicsSemaphore, StagingCopy
from gfxbridge._core.resource import Resource
from gfxbridge._ffi import U32, Call
from gfxbridge._ffi.call_list import Step, run_steps
from gfxbridge._graphics.gl.copy.shaders import Shaders
from gfxbridge._graphics.gl.handoff.external import GLSemaphore
from gfxbridge._graphics.gl.handoff.plan import CopyPlan
from gfxbridge._graphics.gl.resources.buffers import GLBuffer
from gfxbridge._graphics.gl.state.scope import Routine

_MOST_FRAMES = 16
_DOING = "handing resources over"


class _Frame(NamedTuple):
    wait: GraphicsSemaphore | None
    signal: GraphicsSemaphore | None
    plan: CopyPlan | None
    routine: Routine


class GLStagingCopy(StagingCopy):
    """The steps for each way of calling `run` are kept, and replayed. `spare` is a buffer to copy a byte to."""

    def __init__(self, shaders: Shaders, spare: GLBuffer, pairs: Sequence[tuple[Resource, Resource]]) -> None:
        self._shaders, self._driver, self._scope, self._spare = shaders, shaders.driver, shaders.driver.scope, spare
        self._pairs = {n: (resource, each) for n, (resource, each) in enumerate(pairs) if isinstance(each, GLBuffer)}
        self._buffers = (U32 * len(self._pairs))(*(buffer.name for _, buffer in self._pairs.values()))
        self._frames: dict[tuple[bool, tuple[bool, ...], bool, bool], _Frame] = {}

    def run(
        self, wait: GraphicsSemaphore | None, store: tuple[bool, ...], load: bool, signal: GraphicsSemaphore | None
    ) -> None:
        key = not wait, store, load, not signal
        frame = self._frames.get(key)
        is_kept = frame and frame.wait is wait and frame.signal is signal
        if frame and is_kept and (not frame.plan or frame.plan.follow()) and frame.routine.again():
            return
        if not frame and len(self._frames) == _MOST_FRAMES:
            del self._frames[next(iter(self._frames))]
        with self._scope(_DOING):
            self._frames[key] = self._first_frame(wait, store, load, signal)

    def _first_frame(
        self, wait: GraphicsSemaphore | None, store: tuple[bool, ...], load: bool, signal: GraphicsSemaphore | None
    ) -> _Frame:
        """Build the steps, and run them."""
        pairs = self._pairs.items()
        copied = [pair for n, pair in pairs if pair[0] is not pair[1] and (load or (store and store[n]))]
        plan = self._plan_of_another_frame(store, load)
        if copied and not plan:
            plan = CopyPlan(self._shaders, self._spare, copied, outward=load)
        steps: list[Step] = [self._semaphore_call("glWaitSemaphoreEXT", wait)] if wait else []
        if plan or signal:
            steps.append(self._driver.barrier)  # A shader's loads and stores can overtake the host's last draw.
        for position, (resource, buffer) in pairs if store else ():
            if resource is buffer:
                steps += buffer.steps_after_foreign_use(self._spare, written=store[position])
        if plan:
            steps += plan.steps
        if signal:
            # A signal that nothing waits for would put the semaphore out of step for good.
            steps += self._scope.no_error, self._semaphore_call("glSignalSemaphoreEXT", signal)
            steps.append(self._driver.gl.prepare("glFlush"))
        return _Frame(wait, signal, plan, Routine(self._scope, _DOING, steps, plan.guard if plan else list))

    def _plan_of_another_frame(self, store: tuple[bool, ...], load: bool) -> CopyPlan | None:
        """Frames that differ only in their semaphores share a plan, for as long as it holds."""
        plans = {frame.plan for key, frame in self._frames.items() if frame.plan and key[1:3] == (store, load)}
        holding = (plan for plan in plans if plan.follow() and self._scope.play(partial(run_steps, plan.guard())))
        return next(holding, None)

    def _semaphore_call(self, name: str, semaphore: GraphicsSemaphore) -> Call:
        assert isinstance(semaphore, GLSemaphore)
        return self._driver.gl.prepare(name, semaphore.name, len(self._buffers), self._buffers, 0, None, None)

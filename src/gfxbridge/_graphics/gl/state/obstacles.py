"""State of the host program's that cannot be set aside, because GL has no way to put it back."""

import ctypes
from functools import cached_property, partial

from gfxbridge._ffi import Call, Functions
from gfxbridge._ffi.call_list import CallList, Cell, Expect, Step, assign, expect_equal, when
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.errors import ErrorTrap, delete, generate
from gfxbridge._graphics.gl.calls.features import Features
from gfxbridge._graphics.gl.calls.queries import Query, expecting
from gfxbridge._graphics.gl.state.settings import Setting, Settings, giving_back


class Obstacles:
    """Each test is a list that stops, and so returns a true value, at an obstacle or at `errors`. Run it in a scope."""

    def __init__(self, gl: Functions, features: Features, settings: Settings, errors: ErrorTrap, is_one_context: bool):
        self._gl, self._features, self._settings, self._errors = gl, features, settings, errors
        # Contexts that share objects do not share queries.
        self._can_own_a_query = is_one_context and features.direct_state_access
        self._query, self._refusal = 0, ErrorTrap(gl)

    @cached_property
    def to_blit(self) -> Call:
        """Conditional rendering may drop blits and dispatches. GL has no query for it, but will not begin it twice."""
        if self._features.conditional_rendering is None or not self._features.reports_errors:
            return CallList([]).run
        if self._can_own_a_query and not self._query:
            self._query = generate(partial(self._gl.glCreateQueries, GL.SAMPLES_PASSED))
        trial, code = self._settings.row(self._describe_trial), self._refusal.code
        # With no query of our own, the trial is refused either way: for that query's name, if for nothing else.
        other_error = when(code, [assign(self._errors.code, code)], differs_from=GL.INVALID_OPERATION)
        verdict = when(code, [other_error, expect_equal(code, Cell(0))], differs_from=GL.INVALID_VALUE)
        return CallList([self._errors.step, trial.borrow, *giving_back([trial]), verdict]).run

    def _describe_trial(self, settings: Settings, trial: Setting) -> None:
        prepare, suffix = self._gl.prepare, self._features.conditional_rendering
        trial.needs.append(settings.debug_output())
        trial.on_borrow.append(assign(self._refusal.code, Cell()))
        trial.on_borrow.append(prepare(f"glBeginConditionalRender{suffix}", self._query, GL.QUERY_NO_WAIT))
        trial.on_return.append(CallList([self._refusal.step, prepare(f"glEndConditionalRender{suffix}")]).run)

    @cached_property
    def to_dispatch(self) -> Call:
        """Pixel transfers take the place of shaders while this finds something."""
        gl, features = self._gl, self._features
        # No program may change during transform feedback, and the host's query would count our shaders.
        active: list[Query] = [("glGetIntegerv", GL.TRANSFORM_FEEDBACK_ACTIVE)]
        active += [("glGetQueryiv", GL.COMPUTE_SHADER_INVOCATIONS, GL.CURRENT_QUERY)] * features.pipeline_statistics
        steps = expecting(gl, active, [])
        # Leaving a deleted program destroys it, and there is no way back to one whose last link failed.
        program = Cell()
        status: list[Query] = [("glGetProgramiv", program, each) for each in (GL.LINK_STATUS, GL.DELETE_STATUS)]
        # Any glUseProgram resets the host's choice of subroutines.
        subroutines = [
            ("glGetProgramStageiv", program, stage, GL.ACTIVE_SUBROUTINE_UNIFORMS)
            for stage in features.subroutine_stages
        ]
        steps.append(gl.prepare("glGetIntegerv", GL.CURRENT_PROGRAM, ctypes.byref(program)))
        steps.append(when(program, expecting(gl, status + subroutines, [1])))
        if subroutines and features.program_pipelines:
            pipeline = Cell()
            stages: list[Step] = []
            for stage, query in zip(features.subroutine_stages, subroutines, strict=True):
                stages.append(gl.prepare("glGetProgramPipelineiv", pipeline, stage, ctypes.byref(program)))
                stages.append(when(program, expecting(gl, [query], [])))
            steps += (
                gl.prepare("glGetIntegerv", GL.PROGRAM_PIPELINE_BINDING, ctypes.byref(pipeline)),
                when(pipeline, stages),
            )
        return CallList([Expect(CallList([*steps, Expect(self.to_blit)]).run)]).run

    def delete(self) -> None:
        query, self._query = self._query, 0
        if query:
            delete(self._gl.glDeleteQueries, query)

"""Ctrl-C at every place where Python can deliver it, and at random moments from a real signal."""

import dis
import functools
import gc
import itertools
import random
import signal
import sys
import time


@functools.cache
def _checkpoints(code):
    """The offsets before which a signal handler can run: just after a call, and at a loop's jump back."""
    entries = getattr(dis.Bytecode(code), "exception_entries", ())

    def handler(step):
        return next((each.target for each in entries if each.start <= step.offset < each.end), None)

    steps = list(dis.get_instructions(code))
    # The real exception belongs to the call, so the next instruction stands in only under the same handler.
    after_calls = {b.offset for a, b in itertools.pairwise(steps) if "CALL" in a.opname and handler(a) == handler(b)}
    calls = {step.offset for step in steps if "CALL" in step.opname}
    return (after_calls - calls) | {step.offset for step in steps if step.opname == "JUMP_BACKWARD"}


def _run(work, stop_at):
    """Returns how many places in gfxbridge `work` passed. It is interrupted at number `stop_at`."""
    passed = 0

    def trace(frame, event, _):
        nonlocal passed
        if event == "call":
            if "gfxbridge" not in frame.f_code.co_filename and "contextlib" not in frame.f_code.co_filename:
                return None
            frame.f_trace_opcodes, frame.f_trace_lines = True, False
        if event == "call" or (event == "opcode" and frame.f_lasti in _checkpoints(frame.f_code)):
            passed += 1
            if passed - 1 == stop_at:
                raise KeyboardInterrupt
        return trace

    # Python 3.12 and later give opcode events only if some frame asked for them before tracing began.
    sys._getframe().f_trace_opcodes = True
    gc.disable()
    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(None)
        gc.enable()
    return passed


def everywhere(work, most=None, before=lambda: None):
    """Interrupts `work` at each place in turn, or at a seeded choice of `most`, and yields after each.

    `before` runs first each time, undisturbed.
    """
    before()
    places = range(_run(work, None))
    assert places, "the work never entered gfxbridge"
    for place in places if most is None or most >= len(places) else sorted(random.Random(0).sample(places, most)):
        before()
        _run(work, place)
        yield place


def at_random(work, count, seed=0):
    """Repeats `work` until a real signal interrupts it, `count` times, and yields after each. Main thread only."""
    work()
    start = time.perf_counter()
    work()
    duration, delays = time.perf_counter() - start, random.Random(seed)
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for number in range(count):
            try:
                signal.setitimer(signal.ITIMER_REAL, delays.uniform(1e-5, 1e-5 + 2 * duration))
                # Python drops an interrupt that lands in a finalizer.
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    work()
                time.sleep(1e-3)
            except KeyboardInterrupt:
                pass
            yield number
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual)

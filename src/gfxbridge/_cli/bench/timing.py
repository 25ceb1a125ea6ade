"""Timing several contenders in one run."""

import itertools
import statistics
import time
from collections.abc import Callable, Mapping

Frame = Callable[[], object]

# A busy host changes its speed within tens of milliseconds, so turns are shorter than that.
_LEAST_TURNS, _TURN_SECONDS = 5, 0.006
# Short enough that no driver's queue fills and blocks the caller.
_BURST = 16


def medians(contenders: Mapping[str, Frame], seconds: float) -> dict[str, float]:
    """Each frame's median time in µs. Contenders take turns, so that drift hits all alike."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    length = min(_TURN_SECONDS, seconds / _LEAST_TURNS)
    for turn in itertools.count():
        unfinished = [name for name in contenders if turn < _LEAST_TURNS or sum(samples[name]) < seconds]
        if not unfinished:
            break
        for name in unfinished:
            _times(contenders[name], length / 2)  # The last contender has left the caches cold.
            samples[name] += _times(contenders[name], length)
    return {name: statistics.median(times) * 1e6 for name, times in samples.items()}


def _times(frame: Frame, seconds: float) -> list[float]:
    moments = [time.perf_counter()]
    while len(moments) == 1 or moments[-1] < moments[0] + seconds:
        frame()
        moments.append(time.perf_counter())
    return [end - start for start, end in itertools.pairwise(moments)]


def pipelined(frame: Frame, finish: Frame, seconds: float) -> tuple[float, float]:
    """For bursts of frames with no wait between them: µs a frame on the calling thread, and in all."""
    calling: list[float] = []
    total: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(total) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(_BURST):
            frame()
        calling.append(time.perf_counter() - start)
        finish()
        total.append(time.perf_counter() - start)
    return statistics.median(calling) * 1e6 / _BURST, statistics.median(total) * 1e6 / _BURST

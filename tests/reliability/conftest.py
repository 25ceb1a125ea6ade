import gc
from collections import Counter
from contextlib import contextmanager

import pytest
from support import cuda_standin, sides, standins
from support.matrix import *  # noqa: F403

import gfxbridge as gb
from gfxbridge._graphics.vulkan import exporter as vulkan
from reliability import spy
from reliability.faults import InterruptAfterCall
from reliability.ledger import ImportedMemory, Ledger, PretendSemaphores, Semaphores


class Rig:
    """Makes bridges for one side, whose native calls can be watched."""

    def __init__(self, name, gl, gpu):
        self.name, self.gpu, self._gl = name, gpu, gl
        self.compute, self.route = name.split("-")
        self.pretends = name == "opencl-external" and not gpu
        self._context = None
        self._on_standin = self.compute == "cuda" and not gpu
        if self._on_standin:
            cuda_standin.pair_with(gl)
            cuda_standin.make_current()

    def connect(self, *, afresh=False, **options):
        if self.gpu and self.compute == "opencl" and not afresh:
            # Making a context takes a GPU a quarter of a second.
            bridge = gb.connect(compute=self._context or "opencl", **options)
            self._context = bridge.context
        else:
            bridge = standins.connect(self.name, self._gl, gpu=self.gpu, semaphores=True, **options)
        return (sides.RawCUDASide if self._on_standin else sides.SIDES[self.compute])(bridge, self.route)

    @contextmanager
    def audit(self, *faults):
        """Yields a `Ledger` of the calls that get past `faults`. No rule may be broken inside the block."""
        ledger, semaphores, imported = Ledger(), Semaphores(), ImportedMemory()
        with spy.watching(*faults, ledger, semaphores, imported, *[PretendSemaphores(self._gl)] * self.pretends):
            yield ledger
        assert not ledger.violations + semaphores.violations
        # A lost device takes no release, and one that Ctrl-C may have cut short is made again.
        is_excused = any(getattr(each, "lost", None) == "cl" or isinstance(each, InterruptAfterCall) for each in faults)
        assert not imported.violations or is_excused


@pytest.fixture
def rig(request, side_name, context, monkeypatch):
    """Like `side`, for tests that make their own bridges."""
    rig = Rig(side_name, context.gl, request.config.option.gpu)
    if rig.pretends:
        monkeypatch.setattr(vulkan.Allocator, "has_semaphores", property(lambda _: True, lambda *_: None), False)
    with spy.spying(cuda=rig.compute == "cuda"):
        # What lasts as long as the process is made first, so that it is not taken for a leak.
        with rig.audit(), rig.connect().bridge as bridge:
            bridge.buffer(4, "u1", route=rig.route).read()
        del bridge
        gc.collect()
        # Collecting after each trial is slow with a framework's objects in the way.
        gc.freeze()
        yield rig
        gc.unfreeze()


@pytest.fixture
def count(record_property):
    """`count(what, number)` adds to the totals that are printed after the run."""
    return lambda what, number: record_property("count", (what, number))


def pytest_terminal_summary(terminalreporter):
    totals = Counter()
    for report in terminalreporter.stats.get("passed", ()):
        for what, number in (value for name, value in report.user_properties if name == "count"):
            totals[what] += number
    for what, number in sorted(totals.items()):
        terminalreporter.line(f"{number} {what}")

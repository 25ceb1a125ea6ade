"""Finding the devices, and testing those that `connect` could put together. This process calls no driver."""

import platform
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gfxbridge import __version__
from gfxbridge._api import backends
from gfxbridge._api.connect import connect
from gfxbridge._cli.doctor.isolation import Outcome, isolated, side_by_side
from gfxbridge._cli.doctor.registries import driver_of, manifests_of
from gfxbridge._cli.doctor.report import Device, Pair, Report, Trip
from gfxbridge._cli.doctor.round_trips import round_trip
from gfxbridge._cli.dxgi import Row, adapter_rows
from gfxbridge._compute.backend import ComputeBackend
from gfxbridge._core.backend import Backend, Found, Listing, Progress, Unavailable
from gfxbridge._core.errors import InteropError
from gfxbridge._core.identity import Adapter, same_device
from gfxbridge._graphics.backend import GraphicsBackend

_Compute = tuple[ComputeBackend, Found]
_Graphics = tuple[GraphicsBackend, Found]


def examine() -> Report:
    with TemporaryDirectory(prefix="gfxbridge-") as scratch:
        return _Survey(Path(scratch)).run()


class _Survey:
    def __init__(self, scratch: Path) -> None:
        self._report = Report(__version__, platform.python_version(), platform.platform())
        self._scratch = scratch
        self._variables: dict[str, str] = {}  # these hide the drivers that crash as they start
        self._listings: dict[Backend, Outcome[Found | Unavailable]] = {}  # made with no driver hidden

    def run(self) -> Report:
        report = self._report
        installed = [backend for backend in (*backends.compute(), *backends.graphics()) if backend.is_installed()]
        listings: list[Outcome[Any]] = side_by_side([partial(_list, backend) for backend in installed], {})
        self._listings = dict(zip(installed, listings, strict=True))
        compute = [(backend, each) for backend in backends.compute() for each in self._working_devices(backend)]
        report.compute = [_row(*each) for each in compute]
        if sys.platform == "win32":
            adapters = {each.id: each.adapter for _, each in compute}
            report.dxgi = self._accept("DXGI", isolated(partial(_dxgi_rows, adapters), self._variables))
        pairs: list[tuple[_Graphics, _Compute]] = []
        for backend in backends.graphics():
            for index, device in enumerate(self._devices(backend)):
                report.graphics.append(_row(backend, device))
                pairs += [((backend, device), each) for each in _partners(device, compute, with_fallbacks=index == 0)]
        report.pairs = [self._pair(*pair, outcome) for pair, outcome in zip(pairs, self._trips(pairs), strict=True)]
        return report

    def _accept(self, what: str, outcome: Outcome[Any], driver: str | None = None) -> list[Any]:
        """Note what is unavailable, and return the other results."""
        self._report.unavailable.update(each for each in outcome.results if isinstance(each, Unavailable))
        if outcome.failure:
            self._report.unavailable[what] = self._blame(driver or f"The {what} driver", outcome.failure)
        return [each for each in outcome.results if not isinstance(each, Unavailable)]

    def _blame(self, driver: str, failure: str) -> str:
        if driver not in self._report.crashed:
            self._report.crashed.append(driver)
        return f"{driver} {failure}."

    def _devices(self, backend: Backend) -> list[Found]:
        def listing(variables: Mapping[str, str]) -> Outcome[Found | Unavailable]:
            return isolated(partial(_list, backend), {**self._variables, **variables})

        if backend not in self._listings:
            return []
        outcome, manifests = self._listings[backend], manifests_of(backend)
        if outcome.failure and self._variables:  # The cause may be a driver that is now hidden.
            outcome = listing({})
        only = partial(backend.only, scratch=self._scratch)
        # A loader starts all its drivers at once. If it runs well with none of them, each is tried alone.
        if outcome.failure and manifests and not listing(only([])).failure:
            sound = []
            for manifest in manifests:
                if (alone := listing(only([manifest]))).failure:
                    driver = driver_of(manifest)
                    self._accept(f"{backend.title} driver {manifest.name}", Outcome([], alone.failure), driver)
                else:
                    sound.append(manifest)
            if sound != manifests:
                self._variables |= only(sound)
                outcome = listing({})
        return self._accept(backend.title, outcome)

    def _working_devices(self, backend: ComputeBackend) -> list[Found]:
        devices = self._devices(backend)
        for device in devices if backend.needs_check else ():
            self._accept(
                device.id, isolated(partial(_check, backend, device), self._variables), _driver(backend, device)
            )
        working = [device for device in devices if device.id not in self._report.unavailable]
        if devices and not working:
            self._report.unavailable.setdefault(backend.title, "No device can run a kernel.")
        return working

    def _trips(self, pairs: list[tuple[_Graphics, _Compute]]) -> Iterator[Outcome[Trip]]:
        probes = [partial(_round_trips, *pair) for pair in pairs]
        outcomes: list[Outcome[Trip]] = side_by_side(probes, self._variables)
        hangs = sum(outcome.has_hung for outcome in outcomes)
        for probe, outcome in zip(probes, outcomes, strict=True):
            # A GPU may admit one process at a time, or be hung by another pair. So a failure counts only if it is
            # repeated alone, or is the one hang.
            is_doubtful = hangs > 1 if outcome.has_hung else outcome.failure or any(t.error for t in outcome.results)
            yield isolated(probe, self._variables) if is_doubtful else outcome

    def _pair(self, graphics: _Graphics, compute: _Compute, outcome: Outcome[Trip]) -> Pair:
        if outcome.failure:
            drivers = f"{_driver(*compute)} with {_driver(*graphics)}"
            outcome.results.append(Trip("driver", error=self._blame(drivers, outcome.failure)))
        (_, drawing), (_, computing) = graphics, compute
        # AMD's OpenCL has no identifier to compare, but shares only within one GPU.
        is_same = same_device(drawing.adapter, computing.adapter) or any(t.route == "native" for t in outcome.results)
        return Pair(drawing.id, computing.id, is_same, outcome.results)


def _partners(graphics: Found, compute: list[_Compute], *, with_fallbacks: bool) -> list[_Compute]:
    """The devices on the graphics GPU. A fallback is the first device of a driver that has none there."""
    partners = [(backend, each) for backend, each in compute if same_device(graphics.adapter, each.adapter)]
    for backend, each in compute if with_fallbacks else ():
        if (backend, each.driver) not in {(other, device.driver) for other, device in partners}:
            partners.append((backend, each))
    return partners


def _row(backend: Backend, device: Found) -> Device:
    return Device.of(backend.name, device.id, device.adapter, device.version, device.driver)


def _driver(backend: Backend, device: Found) -> str:
    return f"{device.driver} on {device.adapter.name}" if device.driver else backend.title


# The probes, each of which runs in a process of its own.


def _list(backend: Backend) -> Listing:
    try:
        yield from backend.devices()
    except InteropError as failure:
        yield Unavailable(backend.title, str(failure))


def _check(backend: ComputeBackend, device: Found) -> Iterator[Unavailable | Progress]:
    yield Progress("building a kernel")
    try:
        backend.check(device.key)
    except InteropError as failure:
        yield Unavailable(device.id, str(failure))


def _dxgi_rows(compute: Mapping[str, Adapter]) -> Iterator[Row | Unavailable]:
    try:
        yield from adapter_rows(compute)
    except InteropError as failure:
        yield Unavailable("DXGI", str(failure))


def _round_trips(graphics: _Graphics, compute: _Compute) -> Iterator[Trip | Progress]:
    (graphics_backend, drawing), (compute_backend, computing) = graphics, compute
    yield Progress("connecting")
    try:
        with (
            graphics_backend.select(drawing.key) as opened,
            connect(opened, compute_backend.select(computing.key)) as bridge,
        ):
            for trial in graphics_backend.trial_resources(bridge, opened):
                yield Progress(f"sharing the {trial.kind}")
                yield round_trip(trial, graphics_backend.title)
            yield Progress("closing")
    except InteropError as failure:
        yield Trip("connect", error=str(failure))

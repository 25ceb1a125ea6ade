"""Finding the devices, and testing those that `connect` could put together. This process calls no driver."""

import platform
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gfxbridge import __version__
from gfxbridge._api.connect import connect
from gfxbridge._cli.doctor import apis
from gfxbridge._cli.doctor.apis.base import API, ComputeAPI, Found, GraphicsAPI, Unavailable
from gfxbridge._cli.doctor.isolation import Outcome, Step, isolated
from gfxbridge._cli.doctor.registries import driver_of
from gfxbridge._cli.doctor.report import Device, Pair, Report, Trip
from gfxbridge._cli.doctor.round_trips import round_trip
from gfxbridge._cli.dxgi import Row, adapter_rows
from gfxbridge._core.errors import InteropError
from gfxbridge._core.identity import Adapter, same_device

_Compute = tuple[ComputeAPI, Found]
_Graphics = tuple[GraphicsAPI, Found]


def examine() -> Report:
    with TemporaryDirectory(prefix="gfxbridge-") as scratch:
        return _Survey(Path(scratch)).run()


class _Survey:
    def __init__(self, scratch: Path) -> None:
        self._report = Report(__version__, platform.python_version(), platform.platform())
        self._scratch = scratch
        self._variables: dict[str, str] = {}  # these hide the drivers that crash as they start

    def run(self) -> Report:
        report = self._report
        compute = [(api, each) for api in apis.COMPUTE for each in self._working_devices(api)]
        report.compute = [_row(*each) for each in compute]
        if sys.platform == "win32":
            adapters = {each.id: each.adapter for _, each in compute}
            report.dxgi = self._accept("DXGI", isolated(partial(_dxgi_rows, adapters), self._variables))
        for api in apis.GRAPHICS:
            for index, device in enumerate(self._devices(api)):
                report.graphics.append(_row(api, device))
                for partner in _partners(device, compute, with_fallbacks=index == 0):
                    report.pairs.append(self._pair((api, device), partner))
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

    def _devices(self, api: API) -> list[Found]:
        def listing(variables: Mapping[str, str]) -> Outcome[Found | Unavailable]:
            return isolated(partial(_list, api), {**self._variables, **variables})

        outcome, manifests = listing({}), api.registry.manifests()
        only = partial(api.registry.only, scratch=self._scratch)
        # A loader starts all its drivers at once. If it runs well with none of them, each is tried alone.
        if outcome.failure and manifests and not listing(only([])).failure:
            sound = []
            for manifest in manifests:
                if (alone := listing(only([manifest]))).failure:
                    driver = driver_of(manifest)
                    self._accept(f"{api.title} driver {manifest.name}", Outcome([], alone.failure), driver)
                else:
                    sound.append(manifest)
            if sound != manifests:
                self._variables |= only(sound)
                outcome = listing({})
        return self._accept(api.title, outcome)

    def _working_devices(self, api: ComputeAPI) -> list[Found]:
        devices = self._devices(api)
        for device in devices if api.needs_check else ():
            self._accept(device.id, isolated(partial(_check, api, device), self._variables), _driver(api, device))
        working = [device for device in devices if device.id not in self._report.unavailable]
        if devices and not working:
            self._report.unavailable.setdefault(api.title, "No device can run a kernel.")
        return working

    def _pair(self, graphics: _Graphics, compute: _Compute) -> Pair:
        outcome: Outcome[Trip] = isolated(partial(_round_trips, graphics, compute), self._variables)
        if outcome.failure:
            drivers = f"{_driver(*compute)} with {_driver(*graphics)}"
            outcome.results.append(Trip("driver", error=self._blame(drivers, outcome.failure)))
        (_, drawing), (_, computing) = graphics, compute
        return Pair(drawing.id, computing.id, same_device(drawing.adapter, computing.adapter), outcome.results)


def _partners(graphics: Found, compute: list[_Compute], *, with_fallbacks: bool) -> list[_Compute]:
    """The devices on the graphics GPU. A fallback is the first device of a driver that has none there."""
    partners = [(api, each) for api, each in compute if same_device(graphics.adapter, each.adapter)]
    for api, each in compute if with_fallbacks else ():
        if (api, each.driver) not in {(other, device.driver) for other, device in partners}:
            partners.append((api, each))
    return partners


def _row(api: API, device: Found) -> Device:
    return Device.of(api.name, device.id, device.adapter, device.version, device.driver)


def _driver(api: API, device: Found) -> str:
    return f"{device.driver} on {device.adapter.name}" if device.driver else api.title


# The probes, each of which runs in a process of its own.


def _list(api: API) -> Iterator[Found | Unavailable | Step]:
    try:
        yield from api.devices()
    except InteropError as failure:
        yield Unavailable(api.title, str(failure))


def _check(api: ComputeAPI, device: Found) -> Iterator[Unavailable | Step]:
    yield Step("building a kernel")
    try:
        api.check(device.key)
    except InteropError as failure:
        yield Unavailable(device.id, str(failure))


def _dxgi_rows(compute: Mapping[str, Adapter]) -> Iterator[Row | Unavailable]:
    try:
        yield from adapter_rows(compute)
    except InteropError as failure:
        yield Unavailable("DXGI", str(failure))


def _round_trips(graphics: _Graphics, compute: _Compute) -> Iterator[Trip | Step]:
    (graphics_api, drawing), (compute_api, computing) = graphics, compute
    yield Step("connecting")
    try:
        with graphics_api.open(drawing.key) as opened, connect(opened, compute_api.open(computing.key)) as bridge:
            for specimen in graphics_api.specimens(bridge, opened):
                yield Step(f"sharing the {specimen.kind}")
                yield round_trip(specimen, graphics_api.title)
            yield Step("closing")
    except InteropError as failure:
        yield Trip("connect", error=str(failure))

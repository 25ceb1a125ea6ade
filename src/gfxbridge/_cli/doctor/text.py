"""Doctor's report for people."""

import shutil
import textwrap
from collections.abc import Iterator

from gfxbridge._cli.doctor.report import Device, Pair, Report
from gfxbridge._cli.dxgi import Row


def render(report: Report) -> str:
    lines = [f"gfxbridge {report.version}, Python {report.python}, {report.platform}"]
    for title, devices in (("Graphics", report.graphics), ("Compute", report.compute)):
        lines += ["", title, *([_device(device) for device in devices] or ["  none"])]
    if report.dxgi:
        lines += ["", "DXGI adapters", *map(_adapter, report.dxgi)]
    if report.unavailable:
        lines += ["", "Unavailable", *(_wrap(f"{what}: {why}") for what, why in report.unavailable.items())]
    for pair in report.pairs:
        lines += ["", *_pair(pair)]
    if report.advice:
        lines += ["", "Advice", *(_wrap(f"- {advice}") for advice in report.advice)]
    return "\n".join([*lines, "", _verdict(report)])


def _verdict(report: Report) -> str:
    if report.crashed:
        return "A driver CRASHED or hung."
    if not report.pairs:
        return "Nothing can be shared until there is a graphics device."
    return "Some round trips FAILED." if report.has_failed_trips else "Every round trip was exact."


def _wrap(text: str) -> str:
    width = min(max(shutil.get_terminal_size((110, 0)).columns, 60), 110)
    return textwrap.fill(
        text, width, initial_indent="  ", subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )


def _device(device: Device) -> str:
    facts = (
        device.name,
        device.driver,
        device.pci and f"PCI {device.pci}",
        device.uuid and f"UUID {device.uuid}",
    )
    return f"  {device.id:<16} {'GPU' if device.gpu else 'CPU'}  {', '.join(filter(None, facts))}"


def _adapter(row: Row) -> str:
    partners = ", ".join(row["compute"]) or "no compute device"
    return f"  {row['index']:<16} {'GPU' if row['gpu'] else 'CPU'}  {row['name']}, LUID {row['luid']}, with {partners}"


def _pair(pair: Pair) -> Iterator[str]:
    yield f"{pair.graphics} with {pair.compute}{' (the same device)' if pair.same_device else ''}"
    yield f"  {'Resource':<17}{'Route':<10}{'Copies':<8}Round trip"
    kinds_by_reason: dict[str, list[str]] = {}
    for trip in pair.resources:
        outcome = f"FAILED: {trip.error}" if trip.error else "exact"
        yield f"  {trip.kind:<17}{trip.route or '-':<10}{trip.copies or '-':<8}{outcome}"
        if trip.reason:
            kinds_by_reason.setdefault(f"{trip.route}: {trip.reason}", []).append(trip.kind)
    for reason, kinds in kinds_by_reason.items():
        yield _wrap(f"{reason} ({', '.join(kinds)})" if len(kinds_by_reason) > 1 else reason)

"""`gfxbridge doctor`: the devices, which pair up, each resource's route, and how to get a faster one."""

import argparse
import json
from dataclasses import asdict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")


def main(arguments: argparse.Namespace) -> int:
    # Each probe's process imports this package, and most need little of it.
    from gfxbridge._cli.doctor import advice, survey, text

    report = survey.examine()
    report.advice = list(advice.of(report))
    print(json.dumps({"ok": report.ok, **asdict(report)}, indent=2) if arguments.json else text.render(report))
    return 0 if report.ok else 1

"""The `gfxbridge` command. Each subcommand is a module with `add_arguments(parser)` and `main(arguments)`."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from gfxbridge._core.backend import require_supported_system
from gfxbridge._core.errors import InteropError

_COMMANDS = {
    "doctor": "show the devices, test each route, and say how to get a faster one",
    "demo": "filter a picture, or simulate a million particles",
    "bench": "time gfxbridge against a round trip through NumPy",
    "run": "run an OpenCL program with graphics sharing added to its driver",
}
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser(
        prog="gfxbridge", description="Share OpenGL and Direct3D resources with OpenCL, CUDA and NumPy."
    )
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        # Only the chosen command is imported, so none pays for another's start-up.
        if words[:1] == [name]:
            if name != "run":
                # PyOpenCL fails if it cannot write its cache, which saves these commands nothing.
                os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
            command = importlib.import_module(f"{__name__}.{name}")
            command.add_arguments(subparser)
    arguments = parser.parse_args(words)
    if arguments.subcommand != "run" and isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe's encoding may lack a character of a device's or a file's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        require_supported_system()
        return int(command.main(arguments))
    except InteropError as error:
        print(f"gfxbridge {words[0]}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED

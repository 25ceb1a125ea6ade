"""`gfxbridge demo`: filter a picture, or simulate a million particles."""

import argparse
from importlib.util import find_spec
from pathlib import Path

from gfxbridge._core.errors import UnavailableError

_PACKAGES = {"moderngl": "moderngl", "PIL": "Pillow"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", nargs="?", type=Path, metavar="IMAGE", help="a picture to filter; omit for particles")
    parser.add_argument("--out", type=Path, metavar="FILE", help="save the result here instead of opening a window")


def main(arguments: argparse.Namespace) -> int:
    if missing := [package for module, package in _PACKAGES.items() if not find_spec(module)]:
        raise UnavailableError(
            f"The demo needs {' and '.join(missing)}. In a clone of gfxbridge, run: pip install '.[demo]'"
        )
    from gfxbridge._cli.demo import stage

    stage.run(arguments.image, arguments.out)
    return 0

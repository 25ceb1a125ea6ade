"""`gfxbridge run`: give an unchanged program OpenCL sharing."""

import argparse
import ctypes
import os
import runpy
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from gfxbridge._core.errors import ArgumentError
from gfxbridge._layer import environment, windows

# As shells report them.
_CANNOT_EXECUTE, _NOT_FOUND = 126, 127


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--env", action="store_true", help="print the layer's environment for a shell, and exit")
    parser.add_argument("--verbose", action="store_true", help="log the route that each shared object takes")
    registry = parser.add_mutually_exclusive_group()
    registry.add_argument("--register", action="store_true", help="on Windows: let elevated programs use the layer")
    registry.add_argument("--unregister", action="store_true", help="on Windows: undo --register")
    parser.add_argument(
        "command",
        nargs=argparse.REMAINDER,
        metavar="PROGRAM [ARG ...]",
        help="a program, which gets the OpenCL layer, or a .py script, which gets PyOpenCL's GL names",
    )


def main(arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if arguments.register or arguments.unregister:
        if command or arguments.env:
            raise ArgumentError("--register and --unregister run no program. Pass one of them alone.")
        print(windows.register() if arguments.register else windows.unregister())
        return 0
    if bool(command) == arguments.env:
        raise ArgumentError("Name a program to run, or pass --env alone to print the environment.")
    if command and command[0].endswith(".py"):
        return _run_script(command, arguments.verbose)
    if sys.platform == "win32":
        windows.require_reachable()
    elif loader := environment.loader_without_layers():
        print(
            f"gfxbridge: {loader} cannot load layers, so a program that uses it gets no sharing. "
            "Put the folder of a newer loader, such as ocl-icd 2.3, first in LD_LIBRARY_PATH.",
            file=sys.stderr,
        )
    added = environment.variables(os.environ) | ({"GFXBRIDGE_VERBOSE": "1"} if arguments.verbose else {})
    if command:
        return _run_program(command, {**os.environ, **added})
    for name, value in added.items():
        print(f'set "{name}={value}"' if sys.platform == "win32" else f"export {name}={shlex.quote(value)}")
    return 0


def _cannot_run(name: str, cause: str, status: int) -> int:
    print(f"gfxbridge: cannot run {name}: {cause}.", file=sys.stderr)
    return status


def _run_script(command: list[str], verbose: bool) -> int:
    from gfxbridge import compat
    from gfxbridge._layer.dispatch import log_verbosely

    script = Path(command[0])
    if not script.is_file():
        return _cannot_run(command[0], "there is no such file", _NOT_FOUND)
    if verbose:
        log_verbosely()
    sys.argv = command
    sys.path[0] = str(script.resolve().parent)
    compat.install()
    try:
        runpy.run_path(command[0], run_name="__main__")
    except Exception as error:
        # The script's own failure, to be shown as Python would show it and not as one of ours.
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != command[0]:
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 1
    return 0


def _run_program(command: list[str], variables: dict[str, str]) -> int:
    try:
        if sys.platform == "win32":
            # The console sends Ctrl-C to the program too.
            signal.signal(signal.SIGINT, lambda *_: None)
            # sys.exit turns a status that does not fit a C long, such as a crash's, into -1.
            return ctypes.c_int32(subprocess.call(command, env=variables)).value
        # Becoming the program passes its signals and exit status through. Python ignores these two.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(command[0], command, variables)
    except FileNotFoundError:
        is_here = not shutil.which(command[0]) and Path(command[0]).is_file()
        return _cannot_run(command[0], f"write ./{command[0]}" if is_here else "there is no such program", _NOT_FOUND)
    except OSError as error:
        return _cannot_run(command[0], str(error.strerror), _CANNOT_EXECUTE)

"""`gfxbridge run`: give an unchanged program GL sharing in OpenCL or PyCUDA."""

import argparse
import ctypes
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from gfxbridge._core.errors import ArgumentError
from gfxbridge._layer import environment, windows

# As shells report them.
_CANNOT_EXECUTE, _NOT_FOUND = 126, 127
_STARTUP = Path(__file__).with_name("startup")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--env", action="store_true", help="print the layer's environment for a shell, and exit")
    parser.add_argument("--verbose", action="store_true", help="log the route that each shared object takes")
    parser.add_argument("--as-gpu", action="store_true", help="show CPU devices as GPUs, for programs that want one")
    registry = parser.add_mutually_exclusive_group()
    registry.add_argument("--register", action="store_true", help="on Windows: let elevated programs use the layer")
    registry.add_argument("--unregister", action="store_true", help="on Windows: undo --register")
    parser.add_argument(
        "command",
        nargs=argparse.REMAINDER,
        metavar="PROGRAM [ARG ...]",
        help="a program, which gets the OpenCL layer, or a .py script, which gets PyOpenCL's and PyCUDA's GL names",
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
    if command and not command[0]:
        return _cannot_run('""', "the program's name is empty", _NOT_FOUND)
    added = _options(arguments)
    if command and command[0].endswith(".py"):
        if not Path(command[0]).is_file():
            return _cannot_run(command[0], "there is no such file", _NOT_FOUND)
        return _run_program([sys.executable, "--", *command], added)
    if sys.platform == "win32":
        windows.require_reachable()
    elif loader := environment.loader_without_layers():
        print(
            f"gfxbridge: {loader} cannot load layers, so a program that uses it gets no sharing. "
            "Put the folder of a newer loader, such as ocl-icd 2.3, first in LD_LIBRARY_PATH.",
            file=sys.stderr,
        )
    added |= environment.variables(os.environ)
    if command:
        return _run_program(command, added)
    for name, value in added.items():
        print(f'set "{name}={value}"' if sys.platform == "win32" else f"export {name}={shlex.quote(value)}")
    return 0


def _cannot_run(name: str, cause: str, status: int) -> int:
    print(f"gfxbridge: cannot run {name}: {cause}.", file=sys.stderr)
    return status


def _options(arguments: argparse.Namespace) -> dict[str, str]:
    """The variables that reach any Python, with the layer or without it."""
    folders = [str(_STARTUP), *(os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else ())]
    flags = {environment.VERBOSE: arguments.verbose, environment.AS_GPU: arguments.as_gpu}
    return {"PYTHONPATH": os.pathsep.join(dict.fromkeys(folders))} | {name: "1" for name, on in flags.items() if on}


def _callers_environment() -> dict[str, str]:
    """In the C locale, Python sets LC_CTYPE as it starts. Linux still has the environment from before that."""
    variables = dict(os.environ)
    with suppress(OSError):
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        variables.pop("LC_CTYPE", None)
        variables.update(entry.partition("=")[::2] for entry in entries if entry.startswith("LC_CTYPE="))
    return variables


def _what_is_missing(name: str) -> str:
    """The system gives one error for a missing program and for a missing interpreter."""
    found = shutil.which(name)
    if not found:
        return f"write ./{name}" if Path(name).is_file() else "there is no such program"
    with suppress(OSError), open(found, "rb") as file:
        line = file.readline(256)
        if line.startswith(b"#!") and (named := re.search(r"[^ \t\n]+", os.fsdecode(line[2:]))):
            cure = "Save it with Unix line endings" if named[0].endswith("\r") else "Correct its first line"
            return f"its interpreter, {named[0]!r}, is missing. {cure}"
    return "its interpreter, the dynamic loader, is missing. Use a build for this system"


def _run_program(command: list[str], added: dict[str, str]) -> int:
    variables = _callers_environment() | added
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
        return _cannot_run(command[0], _what_is_missing(command[0]), _NOT_FOUND)
    except OSError as error:
        return _cannot_run(command[0], str(error.strerror), _CANNOT_EXECUTE)

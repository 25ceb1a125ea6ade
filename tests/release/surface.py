"""Everything public, one line each. `python tests/release/surface.py` writes it to surface.txt."""

import argparse
import dataclasses
import importlib
import inspect
import pkgutil
from functools import cached_property
from pathlib import Path

import gfxbridge
from gfxbridge import _cli

PIN = Path(__file__).with_suffix(".txt")
MODULES = ["gfxbridge"] + [
    f"gfxbridge.{module.name}" for module in pkgutil.iter_modules(gfxbridge.__path__) if not module.name.startswith("_")
]
_PROTOCOLS = ("__enter__", "__exit__")


def _is_ours(thing):
    return thing.__module__.partition(".")[0] == "gfxbridge"


def public_objects():
    """(dotted name, object) for each module, each name in its `__all__`, and each class's members."""
    for module in map(importlib.import_module, MODULES):
        yield module.__name__, module
        for name in sorted(module.__all__):
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            if not inspect.ismodule(thing):
                yield path, thing
            if inspect.isclass(thing):
                members = {
                    key: value for base in filter(_is_ours, thing.__mro__[::-1]) for key, value in vars(base).items()
                }
                fields = {field.name for field in dataclasses.fields(thing)} if dataclasses.is_dataclass(thing) else ()
                for key in sorted(members.keys() - fields):
                    if key in _PROTOCOLS:
                        yield f"{path}.{key}", getattr(thing, key)
                    elif not key.startswith("_"):
                        yield f"{path}.{key}", members[key]


def _signature(function):
    """Without annotations, which print differently from one Python or NumPy to the next."""
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def _describe(thing, public):
    if inspect.ismodule(thing):
        return ""
    if inspect.isclass(thing):
        bases = [base.__name__ for base in thing.__mro__[1:-1] if base in public or base is ValueError]
        # A constructor that takes our private types is not for users.
        private = any("gfxbridge._" in str(each) for each in _parameters(thing))
        constructor = _signature(thing) if _parameters(thing) and not private else ""
        return f"{constructor}: class{''.join(f' < {base}' for base in bases)}"
    if isinstance(thing, property | cached_property):
        return ": property"
    return _signature(thing) if inspect.isroutine(thing) else f" = {thing!r}"


def _parameters(kind):
    try:
        return list(inspect.signature(kind).parameters.values())
    except ValueError:
        return []


def command_arguments():
    for command in _cli._COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        importlib.import_module(f"gfxbridge._cli.{command}").add_arguments(parser)
        yield from ((command, action) for action in parser._actions)


def lines():
    objects = list(public_objects())
    classes = {thing for _, thing in objects if inspect.isclass(thing)}
    return [name + _describe(thing, classes) for name, thing in objects] + [
        f"$ gfxbridge {command} {' '.join(action.option_strings) or action.metavar}"
        f": nargs={action.nargs!r}, default={action.default!r}"
        for command, action in command_arguments()
    ]


if __name__ == "__main__":
    PIN.write_text("\n".join(lines()) + "\n", "utf-8")

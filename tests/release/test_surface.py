"""Other programs are written against the public surface: it may grow, but never change."""

import inspect
from functools import cached_property

from . import surface


def test_names_signatures_and_flags_are_as_pinned():
    """After a deliberate addition, run `python tests/release/surface.py`."""
    assert surface.lines() == surface.PIN.read_text("utf-8").splitlines()


def test_every_public_name_has_a_docstring_of_its_own():
    def lacks_one(name, thing):
        can_have_one = callable(thing) or inspect.ismodule(thing) or isinstance(thing, property | cached_property)
        # Dataclasses and named tuples make one up from their signature.
        made_up = (thing.__doc__ or "").startswith(f"{name.rpartition('.')[2]}(")
        return can_have_one and not name.endswith("__") and (not thing.__doc__ or made_up)

    assert [name for name, thing in surface.public_objects() if lacks_one(name, thing)] == []


def test_every_flag_has_help():
    assert [action.dest for _, action in surface.command_arguments() if not action.help] == []

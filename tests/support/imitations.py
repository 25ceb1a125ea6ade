"""Runs a test in a process of its own, in which Mesa imitates another driver."""

import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import gfxbridge as gb
from support import contexts
from support.objects import Objects
from support.sides import Side


def imitation(profile, extensions="", **variables):
    """A profile, with `extensions` added or taken away as in MESA_EXTENSION_OVERRIDE, and more of Mesa's variables."""
    return pytest.param(profile, extensions, variables, id=profile)


def on_another_driver(*imitations):
    """Decorates a test of `(side, objects)`. Mesa reads its variables once in a process."""

    def decorate(body):
        @pytest.mark.only(lambda case: case.binding == "egl" and case.profile == "core")
        @pytest.mark.parametrize(("imitated", "extensions", "variables"), imitations)
        def test(imitated, extensions, variables):
            environment = os.environ | contexts.PROFILES[imitated] | variables
            overrides = f"{environment.get('MESA_EXTENSION_OVERRIDE', '')} {extensions}"
            environment["MESA_EXTENSION_OVERRIDE"] = overrides.strip()
            command = [sys.executable, "-m", __name__, f"{body.__module__}:{body.__name__}.body", imitated]
            tests = Path(__file__).parents[1]
            result = subprocess.run(command, cwd=tests, env=environment, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr

        test.body = body
        return test

    return decorate


if __name__ == "__main__":
    with contexts.EGLContext(sys.argv[2]) as own, gb.connect(compute="cpu") as bridge:
        pkgutil.resolve_name(sys.argv[1])(Side(bridge, "staged"), Objects(own))

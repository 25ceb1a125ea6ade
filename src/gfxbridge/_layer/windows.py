"""Listing the layer in the registry, which is the only place where the loader looks for an elevated program."""

import ctypes
import sys
from contextlib import suppress
from typing import Any

from gfxbridge._core.errors import UnavailableError
from gfxbridge._layer import environment

_LAYERS = r"SOFTWARE\Khronos\OpenCL\Layers"
# An elevated program must not run the code that a user's environment names, so layer.c reads these instead.
_SETTINGS = r"SOFTWARE\gfxbridge"
_LIBRARY = "OPENCL_LAYERS"


def _winreg() -> Any:
    if sys.platform == "win32":
        import winreg

        return winreg
    raise UnavailableError("Only Windows has a registry. Here `gfxbridge run PROGRAM` needs no preparation.")


def _registered() -> dict[str, str]:
    winreg = _winreg()
    with suppress(FileNotFoundError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _SETTINGS) as key:
        return dict(winreg.EnumValue(key, index)[:2] for index in range(winreg.QueryInfoKey(key)[1]))
    return {}


def is_elevated() -> bool:
    """Whether the loader would ignore OPENCL_LAYERS in this process, and in those that it starts."""
    return bool(ctypes.CDLL(str(environment.LIBRARY)).gfxbridge_is_elevated())


def _require_nameable() -> None:
    try:
        str(environment.LIBRARY).encode("mbcs")
    except UnicodeEncodeError:
        raise UnavailableError(
            f"The OpenCL loader cannot open {environment.LIBRARY}, whose name has letters outside the system's "
            "code page. Install gfxbridge in another folder."
        ) from None


def require_reachable() -> None:
    """Raise if a program started now would silently run without the layer."""
    settings = environment.variables({})
    _require_nameable()
    if is_elevated() and _registered() != settings:
        raise UnavailableError(
            "The OpenCL loader ignores OPENCL_LAYERS in an elevated process. Start the program from an ordinary "
            "prompt, or run `gfxbridge run --register` once; `--unregister` undoes that."
        )


def _needs_administrator() -> UnavailableError:
    return UnavailableError("Only an administrator can change the list of OpenCL layers. Use an elevated prompt.")


def register() -> str:
    """Replace any earlier registration with this installation's. Returns a line for the user."""
    winreg, settings = _winreg(), environment.variables({})
    _require_nameable()
    unregister()
    try:
        # The settings come first: they tell `unregister` what to remove, whatever happens next.
        with winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, _SETTINGS) as key:
            for name, value in settings.items():
                winreg.SetValueEx(key, name, 0, winreg.REG_SZ, value)
        with winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, _LAYERS) as key:
            winreg.SetValueEx(key, settings[_LIBRARY], 0, winreg.REG_DWORD, 0)
    except PermissionError:
        raise _needs_administrator() from None
    return rf"Listed {settings[_LIBRARY]} under HKLM\{_LAYERS}, with its settings under HKLM\{_SETTINGS}."


def unregister() -> str:
    """Remove what `register` wrote, for whichever installation. Returns a line for the user."""
    winreg = _winreg()
    root, library = winreg.HKEY_LOCAL_MACHINE, _registered().get(_LIBRARY)
    if library is None:
        return "The layer is not registered."
    try:
        with suppress(FileNotFoundError), winreg.OpenKey(root, _LAYERS, access=winreg.KEY_ALL_ACCESS) as key:
            winreg.DeleteValue(key, library)
            if winreg.QueryInfoKey(key)[:2] == (0, 0):
                winreg.DeleteKey(root, _LAYERS)
        winreg.DeleteKey(root, _SETTINGS)
    except PermissionError:
        raise _needs_administrator() from None
    return f"Removed {library} and its settings from the registry."

"""MuJoCo itself, or what to install, and what differs between its versions."""

from typing import Any

try:
    import mujoco
except ModuleNotFoundError as cause:
    raise ModuleNotFoundError(
        f"gfxbridge.mujoco needs MuJoCo, which does not import ({cause}). Run: pip install mujoco", name=cause.name
    ) from cause

__all__ = ["SKY_NEEDS_A_MATERIAL", "TRACKING_LAGS", "mujoco", "present"]

# Before 3.3.6, MuJoCo draws a white sky for a model with no materials.
SKY_NEEDS_A_MATERIAL = mujoco.mj_version() < 336
# Before 3.3.7, a tracking camera goes a fifth of the way to its body in each picture, so it would mix the worlds.
TRACKING_LAGS = mujoco.mj_version() < 337


def present(kind: Any, names: str) -> list[str]:
    """Those of the fields `names` that this version's `kind` of struct has."""
    return [name for name in names.split() if hasattr(kind, name)]

"""MuJoCo itself, or what to install."""

try:
    import mujoco
except ModuleNotFoundError as cause:
    raise ModuleNotFoundError(
        f"gfxbridge.mujoco needs MuJoCo, which does not import ({cause}). Run: pip install mujoco", name=cause.name
    ) from cause

__all__ = ["mujoco"]

"""Render many MuJoCo worlds into one batch of arrays on the compute device. Importing this imports MuJoCo."""

from gfxbridge.mujoco._renderer import Batch, BatchRenderer

__all__ = ["Batch", "BatchRenderer"]

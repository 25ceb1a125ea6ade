"""Render many MuJoCo worlds into one batch of arrays on the compute device. Importing this imports MuJoCo."""

from typing import TYPE_CHECKING

from gfxbridge.mujoco._renderer import Batch, BatchRenderer

__all__ = ["Batch", "BatchRenderer", "PixelObservations"]

if TYPE_CHECKING:
    from gfxbridge.mujoco._observations import PixelObservations
else:

    def __getattr__(name: str) -> object:
        if name != "PixelObservations":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        # It derives from a class of Gymnasium's, which the renderer does without.
        from gfxbridge.mujoco._observations import PixelObservations

        return PixelObservations

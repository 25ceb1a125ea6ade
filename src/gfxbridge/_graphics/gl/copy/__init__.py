"""The ways to move texels: compute shaders, pixel transfers, image copies and blits."""

"""Contents for specimens. The odd sizes show up padded rows."""

import numpy as np

WIDTH, HEIGHT = 13, 7
COLOURS = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8)
FLOATS = np.random.default_rng(1).random((HEIGHT, WIDTH, 4), np.float32)

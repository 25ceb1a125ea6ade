import io

import numpy as np
from PIL import Image


def screenshot(element):
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB"))

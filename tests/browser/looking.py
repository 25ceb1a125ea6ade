import io
import re

import numpy as np
from PIL import Image
from support.desktop import ROOT


def screenshot(element):
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB"))


def first_program():
    """The README's, as a reader would paste it."""
    return re.search(r"```python.*?\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]

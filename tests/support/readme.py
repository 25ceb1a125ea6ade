import re

from support.desktop import ROOT


def first_program():
    """The README's, as a reader would paste it."""
    return re.search(r"```python.*?\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]

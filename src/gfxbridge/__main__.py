"""`python -m gfxbridge` is the `gfxbridge` command."""

import sys

from gfxbridge._cli import main

if __name__ == "__main__":
    sys.exit(main())

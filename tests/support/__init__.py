"""What the tests share. GL is reached here with none of gfxbridge's code, so it can serve as the oracle."""

"""GL's objects as `Resource`s, each of which chooses among the ways to copy."""

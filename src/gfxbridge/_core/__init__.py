"""Formats, identities, errors and the contracts between the two sides. Nothing here calls a driver."""

"""The three Direct3D sharing extensions."""

"""Direct3D 9, 10 and 11."""

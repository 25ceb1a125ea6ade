"""PyCUDA's GL names, on the Python API."""

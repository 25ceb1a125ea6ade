"""A window that shows image arrays."""

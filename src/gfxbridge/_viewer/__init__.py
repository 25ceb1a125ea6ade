"""Showing image arrays: in a window, a browser, a notebook or a video file."""

"""OpenCL, called through a function table so that it runs on the loader and inside a layer alike."""

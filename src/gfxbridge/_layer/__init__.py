"""The OpenCL layer: `layer.c` catches a few calls, and these modules translate them to `_khronos`."""

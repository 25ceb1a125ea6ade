"""PyOpenCL's GL names, on the Khronos calls."""

"""A stand-in for the little of a PyCUDA without GL that the tests use, on the stand-in for libcuda.

PyCUDA is built from source against NVIDIA's toolkit, so the real one runs only with `--gpu`.
"""

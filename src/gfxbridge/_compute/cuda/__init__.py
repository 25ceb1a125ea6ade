"""CUDA, through NVIDIA's own bindings, in the primary context that torch, CuPy and JAX use."""

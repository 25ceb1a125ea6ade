"""CUDA, through NVIDIA's own bindings, in the context that the program is using."""

"""The rows of `cuda_peers.py`, whose shaders `beside_release.py` uses too."""

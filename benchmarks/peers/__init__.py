"""The rows of `cuda_peers.py`."""

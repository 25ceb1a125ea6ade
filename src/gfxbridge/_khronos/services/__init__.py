"""Memory and queues for all of a context's devices."""

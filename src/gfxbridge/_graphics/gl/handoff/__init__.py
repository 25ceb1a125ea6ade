"""GL's half of a hand-off on the device: checks, the plan of copies, and semaphores."""

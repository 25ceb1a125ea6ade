"""Other libraries' objects, recognised without importing those libraries."""

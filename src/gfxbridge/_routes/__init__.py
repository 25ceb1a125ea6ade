"""The four routes, the choice between them, and who owns each resource."""

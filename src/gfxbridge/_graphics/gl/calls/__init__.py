"""GL's functions, constants, features, errors and queries."""

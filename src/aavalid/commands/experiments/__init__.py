"""A catalog's real experiments: which to check, and reading them from the warehouse."""

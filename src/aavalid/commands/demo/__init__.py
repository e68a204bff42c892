"""A small generated shop, whose metrics fail in the ways that real ones do."""

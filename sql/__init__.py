"""History migrations and queries."""

"""Statistics of a real experiment: its arms redrawn, and tests of how they were assigned."""

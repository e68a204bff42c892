"""The data rules that fail a whole source, or a filter."""

"""Stored results, and the changes derived from them."""

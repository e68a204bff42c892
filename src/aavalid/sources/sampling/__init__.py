"""Reads a weighted sample of a large source, so that most of its rows stay in the warehouse."""

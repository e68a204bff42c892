"""Reads the files that analysts have into Arrow tables, and never guesses silently."""

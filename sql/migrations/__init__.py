"""Numbered changes to the history's tables. A released one is never edited."""

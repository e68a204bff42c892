"""Tells each owner what is new since their channel was last told."""

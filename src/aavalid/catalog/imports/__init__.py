"""Compiles metrics that are defined elsewhere into ordinary sources and metrics."""

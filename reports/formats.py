"""Dates and numbers as the report prints them."""

from datetime import date


def day(value: date) -> str:
    return f"{value.day} {value:%b %Y}"


def compact(value: float) -> str:
    """For an axis: 25k, 1.5M."""
    for unit, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if unit <= abs(value) < 1000 * unit:
            return f"{value / unit:.4g}{letter}"
    return f"{value + 0.0:.4g}"

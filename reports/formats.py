"""Dates and numbers as the report prints them."""

from collections.abc import Mapping
from datetime import date
from io import StringIO

from ruamel.yaml import YAML


def day(value: date) -> str:
    return f"{value.day} {value:%b %Y}"


def capitalized(text: str) -> str:
    """Jinja's own filter would put the rest, such as a column's name, in lower case."""
    return text[:1].upper() + text[1:]


def compact(value: float) -> str:
    """For an axis: 25k, 1.5M."""
    for unit, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if unit <= abs(value) < 1000 * unit:
            return f"{value / unit:.4g}{letter}"
    return f"{value + 0.0:.4g}"


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


class _Writer(YAML):
    def official_plug_ins(self) -> list[str]:
        """Each new writer would search the disk for them."""
        return []


def yaml(settings: Mapping[str, object]) -> str:
    writer, text = _Writer(typ="safe"), StringIO()
    writer.default_flow_style = False
    writer.dump(dict(settings), text)
    return text.getvalue().strip()

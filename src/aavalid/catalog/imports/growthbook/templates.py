"""Fills in the Handlebars templates of GrowthBook's SQL. Dates are left as binds, for each night to fill in."""

import re
from collections.abc import Callable

from sqlglot import exp

from aavalid.catalog.imports.compiled import UnsupportedError
from aavalid.sources.warehouse.date_text import date_text

_TEMPLATE = re.compile(r"\{\{\{?\s*(.*?)\s*\}?\}\}", re.DOTALL)
_ARGUMENT = re.compile(r""""([^"]*)"|'([^']*)'|(\S+)""")

# A template that is a whole value becomes an expression over a bind. A date may have its type written before it.
_WHOLE_DATE = re.compile(r"""(?i:\b(?:timestamp|datetime|date)\s+)?'\{\{\s*(start|end)Date(?:ISO)?\s*\}\}'""")
_WHOLE_FORMATTED = re.compile(
    r"""'\{\{\s*date\s+(start|end)Date(?:ISO)?\s+["'](?!yyyy-MM-dd)((?:yyyy|MM|dd|[/_-])+)["']\s*\}\}'"""
)
_WHOLE_SECONDS = re.compile(r"(?<![\w'])\{\{\s*(start|end)DateUnix\s*\}\}")

# Windows start and end at midnight in UTC.
_DATE_VARIABLES = {
    "Date": "%Y-%m-%d 00:00:00",
    "DateISO": "%Y-%m-%dT00:00:00.000Z",
    "DateUnix": "%s",
    "Year": "%Y",
    "Month": "%m",
    "Day": "%d",
}
_DATE_FIELDS = {
    "yyyy": "%Y",
    "yy": "%y",
    "MM": "%m",
    "dd": "%d",
    "t": "%s",
    "HH": "00",
    "mm": "00",
    "ss": "00",
    "SSS": "000",
}


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.lower())


_CASES: dict[str, Callable[[str], str]] = {
    "lowercase": str.lower,
    "uppercase": str.upper,
    "snakecase": lambda text: "_".join(_words(text)),
    "kebabcase": lambda text: "-".join(_words(text)),
    "dotcase": lambda text: ".".join(_words(text)),
    "pascalcase": lambda text: "".join(map(str.capitalize, _words(text))),
    "camelcase": lambda text: "".join([*_words(text)[:1], *map(str.capitalize, _words(text)[1:])]),
}


def rendered_sql(sql: str, dialect: str, event_name: str | None = None) -> str:
    """Raises UnsupportedError for a template whose value we can't know."""

    def formatted(match: re.Match[str]) -> str:
        day = exp.cast(exp.var(f":{match[1]}"), "date")
        return exp.TimeToStr(this=day, format=exp.Literal.string(_pattern(match[2]))).sql(dialect)

    def seconds(match: re.Match[str]) -> str:
        return exp.TimeToUnix(this=exp.cast(exp.var(f":{match[1]}"), "timestamptz")).sql(dialect)

    def text(match: re.Match[str]) -> str:
        if (value := _value(match[1], event_name, dialect)) is None:
            raise UnsupportedError(f"its SQL has the template {match[0]}, which aavalid can't fill in")
        return value

    sql = _WHOLE_SECONDS.sub(seconds, _WHOLE_FORMATTED.sub(formatted, _WHOLE_DATE.sub(r" :\1", sql)))
    return _TEMPLATE.sub(text, sql).strip().rstrip(";")


def _value(template: str, event_name: str | None, dialect: str) -> str | None:
    variables = {"eventName": event_name, "experimentId": "%"}  # as GrowthBook has it outside an experiment
    dates = {
        side + suffix: date_text(side, pattern)
        for side in ("start", "end")
        for suffix, pattern in _DATE_VARIABLES.items()
    }
    match ["".join(groups) for groups in _ARGUMENT.findall(template)]:
        case [name]:
            return (variables | dates).get(name)
        case ["date", "startDate" | "startDateISO" | "endDate" | "endDateISO" as name, written]:
            pattern = _pattern(written)
            return pattern and date_text(name.partition("Date")[0], pattern)
        case ["sqlstring", name] if value := (variables | dates).get(name):
            return exp.Literal.string(value).sql(dialect)
        case [helper, name] if helper in _CASES and (value := variables.get(name)):
            return _CASES[helper](value)
    return None


def _pattern(written: str) -> str | None:
    """strftime's pattern for one of date-fns, in which quoted letters stand for themselves."""
    parts = []
    for field in re.finditer(r"'(\w*)'|([A-Za-z])\2*|([ :./_-])|.", written):
        if (part := field[1] or field[3] or _DATE_FIELDS.get(field[0])) is None:
            return None
        parts.append(part)
    return "".join(parts) or None

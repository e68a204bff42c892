"""Dates that are written into SQL as text, such as {{start:%Y%m%d}}. Unlike a bind, one may stand inside a string."""

import re
from calendar import timegm
from collections.abc import Mapping
from datetime import date

from aavalid.errors import DataError

_DATE_TEXT = re.compile(r"\{\{(start|end):((?:%[Yymds]|[\w :./-])+)\}\}")


def date_text(name: str, pattern: str) -> str:
    """`name` is start or end. The pattern has %Y, %y, %m, %d, and %s for the seconds since 1970."""
    return f"{{{{{name}:{pattern}}}}}"


def dates_as_text(sql: str) -> set[str]:
    """Which of start and end the SQL takes as text."""
    return {match[1] for match in _DATE_TEXT.finditer(sql)}


def with_date_texts(sql: str, dates: Mapping[str, date]) -> str:
    def fill(match: re.Match[str]) -> str:
        if (day := dates.get(match[1])) is None:
            raise DataError("the SQL uses the window's start, so the source needs `window_days`")
        return day.strftime(match[2].replace("%s", str(timegm(day.timetuple()))))

    return _DATE_TEXT.sub(fill, sql)

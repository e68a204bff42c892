"""Finds the filters that can't be run, so that each fails only its own metrics."""

from collections.abc import Callable, Iterable, Mapping

from aavalid.errors import DataError
from aavalid.sources.query.conditions import Condition

Attempt = Callable[[list[str]], object]
"""Has the database try the SQL of some conditions."""


def usable_filters(
    written: Iterable[str], parse: Callable[[str], Condition], attempt: Attempt
) -> tuple[dict[str, Condition], dict[str, str]]:
    """The filters that can be parsed and pass the attempt, and the error of each other. The keys are as written."""
    parsed, errors = {}, {}
    for sql in sorted(written):
        try:
            parsed[sql] = parse(sql)
        except DataError as error:
            errors[sql] = str(error)
    errors |= failing_filters(parsed, attempt)
    return {sql: condition for sql, condition in parsed.items() if sql not in errors}, errors


def failing_filters(
    filters: Mapping[str, Condition], attempt: Attempt, errors: type[DataError] = DataError
) -> dict[str, str]:
    """The error of each filter on which `attempt` raises one of `errors`.

    They are tried together, and then in halves, so a few wrong filters among hundreds take few attempts.
    """
    if not filters:
        return {}
    try:
        attempt([condition.sql for condition in filters.values()])
    except errors as error:
        if len(filters) == 1:
            return {sql: condition.explained(str(error)) for sql, condition in filters.items()}
    else:
        return {}
    items, half = list(filters.items()), len(filters) // 2
    first, second = dict(items[:half]), dict(items[half:])
    return failing_filters(first, attempt, errors) | failing_filters(second, attempt, errors)

"""Finds the filters that can't be run, so that each fails only its own metrics."""

from collections.abc import Callable, Sequence

from aavalid.errors import DataError


def failing_filters(
    filters: Sequence[str], attempt: Callable[[Sequence[str]], object], errors: type[DataError] = DataError
) -> dict[str, str]:
    """The error of each filter on which `attempt` raises one of `errors`.

    They are tried together, and then in halves, so a few wrong filters among hundreds take few attempts.
    """
    if not filters:
        return {}
    try:
        attempt(filters)
    except errors as error:
        if len(filters) == 1:
            return {filters[0]: str(error)}
    else:
        return {}
    half = len(filters) // 2
    return failing_filters(filters[:half], attempt, errors) | failing_filters(filters[half:], attempt, errors)

"""Treatment arms of equal size have the same result, which a page shows once."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from aavalid.model.results import Result

_Item = TypeVar("_Item")


def with_equal_arms(items: Iterable[_Item], result_of: Callable[[_Item], Result | None]) -> list[list[_Item]]:
    groups: list[list[_Item]] = []
    candidates: dict[object, list[list[_Item]]] = {}
    for item in items:
        result = result_of(item)
        alike = candidates.setdefault((result.metric, result.key.comparison.split), []) if result else []
        group = next((group for group in alike if _differ_only_in_arm(result_of(group[0]), result)), None)
        if group is None:
            groups.append(group := [])
            alike.append(group)
        group.append(item)
    return groups


def results_with_equal_arms(results: Iterable[Result]) -> list[list[Result]]:
    return with_equal_arms(results, lambda result: result)


def _differ_only_in_arm(one: Result | None, other: Result | None) -> bool:
    return one is not None and other is not None and one.key != other.key and replace(one, key=other.key) == other

"""A real experiment's arms, and which of them is control."""

import re
import string

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aavalid.errors import DataError
from aavalid.messages.formats import counted
from aavalid.model.metric_data import Factor
from aavalid.model.splits import MAX_ARMS
from aavalid.sources.columns import factor, is_missing, kind_of, plain, ranks

# The words most likely to mean control come first, since an experiment may have a holdout beside its control.
_CONTROL_WORDS = (("control", "ctrl", "ctl"), ("baseline", "original", "placebo", "untreated"), ("holdout",))
# These mean control only as a whole name: "10% off" is a treatment.
_CONTROL_NAMES = ("false", "off", "no", "none", "old", "current", "default", "existing", "disabled")
_NEGATIONS = ("non", "not", "no")


def refuse_missing_arms(column: pa.ChunkedArray, name: str) -> None:
    column = plain(column)
    count = int(is_missing(column).sum())
    if kind_of(column.type) == "text":
        count += pc.sum(pc.match_substring_regex(column, r"^\s*$")).as_py() or 0
    if count:
        raise DataError(
            f"the arm column {name!r} is NULL in {counted(count, 'row')}; filter out the IDs that have no arm, "
            "and give an ID's arm on all its rows, any pre-period's included"
        )


def rows_in_several_arms(ids: pa.ChunkedArray, arms: pa.ChunkedArray) -> tuple[NDArray[np.bool_], int]:
    """Whether each row's ID is in several arms, and how many such IDs there are."""
    id_codes, arm_codes = ranks(ids), ranks(arms)
    one_arm = np.empty(id_codes.max() + 1, arm_codes.dtype)
    one_arm[id_codes] = arm_codes
    mixed = np.unique(id_codes[one_arm[id_codes] != arm_codes])
    return np.isin(id_codes, mixed), len(mixed)


def read_arms(column: pa.ChunkedArray, name: str, control: str | None, option: str = "--control (control=)") -> Factor:
    """Control comes first, and the other levels stay sorted."""
    arms = factor(column, name)
    if len(arms.levels) > MAX_ARMS:  # they may be IDs, so none is shown
        raise DataError(f"the arm column {name!r} has {len(arms.levels):,} levels, over the limit of {MAX_ARMS}")
    listed = ", ".join(map(repr, arms.levels))
    if len(arms.levels) == 1:
        raise DataError(f"the arm column {name!r} holds only {listed}; an experiment needs at least two arms")
    first = _plain_control(arms.levels, name) if control is None else _named(control, arms.levels)
    if first is None:
        problem = "it isn't plain which is control" if control is None else f"none is {control!r}"
        raise DataError(f"the arms in column {name!r} are {listed}, and {problem}; name one with {option}")
    levels = (first, *(level for level in arms.levels if level != first))
    return Factor(np.array([levels.index(level) for level in arms.levels], np.int32)[arms.codes], levels)


def _named(control: str, levels: tuple[str, ...]) -> str | None:
    def loosely(text: str) -> str:
        return text.strip().casefold().removesuffix(".0")

    return control if control in levels else _only([level for level in levels if loosely(level) == loosely(control)])


def _plain_control(levels: tuple[str, ...], column: str) -> str | None:
    words = {level: _words(level) for level in levels}
    for control_words in _CONTROL_WORDS:
        named = [level for level in levels if set(words[level]) & set(control_words)]
        if named := [level for level in named if not set(words[level]) & set(_NEGATIONS)]:
            return _only([level for level in named if len(words[level]) == 1] or named)
    if any(set(_words(column)) & set(control_words) for control_words in _CONTROL_WORDS):
        return None  # in `is_control`, false and 0 mean treatment
    names = {level.strip().casefold(): level for level in levels}
    if named := [level for name, level in names.items() if name in _CONTROL_NAMES]:
        return _only(named)
    if names.keys() == {"c", "t"}:
        return names["c"]
    # A, B, C or 0, 1, 2, after any prefix that they share, such as "variant_".
    prefix = min(names)[:-1]
    for series in (string.ascii_lowercase, string.digits):
        if not prefix[-1:].isdigit() and sorted(names) == [prefix + mark for mark in series[: len(levels)]]:
            return names[prefix + series[0]]
    return None


def _words(name: str) -> list[str]:
    return [word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _only(levels: list[str]) -> str | None:
    return levels[0] if len(levels) == 1 else None

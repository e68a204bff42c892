"""How many metrics were sound on each night."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from aavalid.history.snapshot import Series, Timeline
from aavalid.model.grouping import grouped

_ABSENT, _VALID, _BORDERLINE, _UNCHECKED, _BROKEN = range(5)


@dataclass(frozen=True)
class Health:
    """A metric counts once, at its worst split or segment. On a night that skipped it, it keeps its last state."""

    as_of: date
    valid: int
    borderline: int
    unchecked: int
    broken: int
    """A broken metric still counts as broken on a night when it could not be checked."""
    rejudged: int
    """The metrics whose verdict changed on this night only because aavalid was upgraded."""


def health(series: Iterable[Series]) -> list[Health]:
    """One for each night on which any of these was checked, oldest first."""
    by_metric = [[one.timeline for one in own] for own in grouped(series, lambda one: one.latest.key.metric).values()]
    if not by_metric:
        return []
    nights = np.unique(np.concatenate([timeline.as_of for own in by_metric for timeline in own]))
    states = np.array([np.max([_states(timeline, nights) for timeline in own], axis=0) for own in by_metric])
    rejudged = np.zeros(len(nights), dtype=np.int64)
    for own in by_metric:
        rejudged += np.isin(nights, np.concatenate([each.as_of[each.change == "rejudged"] for each in own]))
    counts = [(states == state).sum(axis=0).tolist() for state in (_VALID, _BORDERLINE, _UNCHECKED, _BROKEN)]
    return [Health(*night) for night in zip(nights.tolist(), *counts, rejudged.tolist(), strict=True)]


def _states(timeline: Timeline, nights: NDArray[np.datetime64]) -> NDArray[np.int64]:
    last_judged = np.maximum.accumulate(np.where(timeline.judged, np.arange(len(timeline.as_of)), 0))
    is_broken = ~np.isnat(timeline.broken_since[last_judged])
    own = np.select(
        [is_broken, ~timeline.judged, timeline.verdict == "borderline"], [_BROKEN, _UNCHECKED, _BORDERLINE], _VALID
    )
    return np.concatenate([[_ABSENT], own])[np.searchsorted(timeline.as_of, nights, side="right")]

"""Rows in one canonical order with equal ones collapsed, so that the order of the input can't affect a result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from aavalid.stats.arrays import Counts, Floats, Rows, dot


@dataclass(frozen=True)
class Sample:
    """Each row stands for `counts` IDs."""

    values: Floats
    counts: Counts
    denominators: Floats | None = None
    event_squares: Floats | None = None

    @cached_property
    def ids(self) -> int:
        return int(self.counts.sum())

    @property
    def has_level(self) -> bool:
        return self.denominators is None or dot(self.denominators, self.counts) != 0

    @cached_property
    def level(self) -> float:
        """The mean, or a ratio's value: what a relative lift is relative to."""
        total = self.ids if self.denominators is None else dot(self.denominators, self.counts)
        return dot(self.values, self.counts) / total

    def deviations(self, rows: Rows = slice(None)) -> Floats:
        """How far each row pulls the metric from its level; for a ratio, the delta method's linear term."""
        return self.values[rows] - self.level * (1 if self.denominators is None else self.denominators[rows])

    def at(self, rows: Rows) -> "Sample":
        optional = (None if column is None else column[rows] for column in (self.denominators, self.event_squares))
        return Sample(self.values[rows], self.counts[rows], *optional)


def collapse(columns: Sequence[Floats], counts: Counts | None = None) -> tuple[list[Floats], Counts]:
    """The distinct rows and how many IDs hold each. A single column comes back in ascending order."""
    if len(columns) == 1 and counts is None:
        columns = [np.sort(columns[0])]
        starts = _starts(columns)
    else:
        order, columns, starts = _sorted_rows(columns)
        counts = None if counts is None else counts[order]
    if starts.all():
        return list(columns), np.broadcast_to(np.int64(1), len(starts)) if counts is None else counts
    firsts = np.flatnonzero(starts)
    totals = np.diff(firsts, append=len(starts)) if counts is None else np.add.reduceat(counts, firsts)
    return [column[firsts] for column in columns], totals


def percentile(values: Floats, counts: Counts, share: float) -> float:
    """As `numpy.quantile` of the values repeated by their counts."""
    if (values[1:] < values[:-1]).any():
        (values,), counts = collapse([values], counts)
    ends = np.cumsum(counts)
    position = share * (ends[-1] - 1)
    below, above = values[np.searchsorted(ends, [math.floor(position), math.ceil(position)], side="right")]
    return float(below + (above - below) * (position % 1))


def _sorted_rows(columns: Sequence[Floats]) -> tuple[Counts, list[Floats], NDArray[np.bool_]]:
    # Sorting one blend of the columns is several times quicker than sorting by each in turn.
    blend = columns[0].copy()
    for position, column in enumerate(columns[1:], start=1):
        blend += column * math.pi**-position
    order = np.argsort(blend)
    ordered = [column[order] for column in columns]
    starts = _starts(ordered)
    if (starts != _starts([blend[order]])).any():  # Different rows blend to one number, so settle their order.
        order = np.lexsort([*columns, blend])
        ordered = [column[order] for column in columns]
        starts = _starts(ordered)
    return order, ordered, starts


def _starts(columns: Sequence[Floats]) -> NDArray[np.bool_]:
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts

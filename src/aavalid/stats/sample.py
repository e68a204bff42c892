"""Units as rows in one canonical order, with equal ones collapsed, so that the input's order can't affect a result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from aavalid.stats.arrays import Counts, Flags, Floats, Positions, Rows, dot

_TYPICAL_IDS = 101  # The median of this many IDs is typical enough, and avoids sorting them all.


@dataclass(frozen=True)
class Covariate:
    values: Floats
    levels: int = 0
    """The number of levels of a categorical covariate, whose values are codes. It is 0 for a numeric one."""


@dataclass(frozen=True)
class Sample:
    """Each row stands for `counts` IDs. A count of zero leaves the row out, as before its ID has entered."""

    values: Floats
    counts: Counts
    denominators: Floats | None = None
    event_squares: Floats | None = None
    covariates: tuple[Covariate, ...] = ()
    predictions: Floats | None = None
    """The CUPED prediction, which has been subtracted from the values."""
    strides: Counts | None = None
    """Only for a sample of the IDs: each row's IDs were sampled one in this many. `counts` includes that weight."""

    @cached_property
    def ids(self) -> int:
        return int(np.rint(self.counts.sum()))  # A lift's expected counts are fractions.

    @cached_property
    def exposure(self) -> float:
        """What the total is divided by: the number of IDs, or a ratio's denominator."""
        return self.ids if self.denominators is None else dot(self.denominators, self.counts)

    @property
    def has_level(self) -> bool:
        return self.exposure != 0

    @cached_property
    def level(self) -> float:
        """The mean, or a ratio's value: what a relative lift is relative to."""
        return dot(self.values, self.counts) / self.exposure

    @cached_property
    def centre(self) -> float:
        """A typical value to centre the sums on. The mean won't do: a huge outlier would cost the rest their digits."""
        if self.denominators is None:
            return typical(self.values, self.counts)
        rows = evenly_spread(self.counts * (self.denominators != 0))
        return float(np.sort(self.values[rows] / self.denominators[rows])[_TYPICAL_IDS // 2])

    def deviations(self, rows: Rows = slice(None), about: float | None = None) -> Floats:
        """How far each row pulls the metric from its level; for a ratio, the delta method's linear term."""
        level = self.level if about is None else about
        return self.values[rows] - level * (1 if self.denominators is None else self.denominators[rows])

    def at(self, rows: Rows) -> "Sample":
        def taken(column: Any) -> Any:
            return None if column is None else column[rows]

        covariates = tuple(replace(covariate, values=covariate.values[rows]) for covariate in self.covariates)
        return Sample(
            self.values[rows],
            self.counts[rows],
            taken(self.denominators),
            taken(self.event_squares),
            covariates,
            taken(self.predictions),
            taken(self.strides),
        )


def evenly_spread(counts: Counts) -> Positions:
    """The rows of 101 IDs, taken at even steps through the data."""
    is_uniform = counts.strides == (0,)
    ends = None if is_uniform else np.cumsum(counts)
    ids = (np.arange(_TYPICAL_IDS) + 0.5) / _TYPICAL_IDS * (len(counts) if ends is None else ends[-1])
    return ids.astype(np.intp) if ends is None else np.searchsorted(ends, ids, side="right")


def typical(values: Floats, counts: Counts) -> float:
    return float(np.sort(values[evenly_spread(counts)])[_TYPICAL_IDS // 2])


def collapse(values: Floats, counts: Counts | None = None) -> tuple[Floats, Counts]:
    """The distinct values in ascending order, and how many IDs hold each."""
    if counts is not None:
        if (values[1:] <= values[:-1]).any():
            rows, counts = distinct_rows([values], counts)
            values = values[rows]
        return (values, counts) if counts.all() else (values[counts > 0], counts[counts > 0])
    values = np.sort(values)
    starts = _starts([values])
    return values if starts.all() else values[starts], _totals(starts, None)


def distinct_rows(columns: Sequence[Floats], counts: Counts | None = None) -> tuple[Positions, Counts]:
    """One of each set of equal rows, in an order that their values alone decide, and how many IDs each stands for."""
    order, starts = _sorted_rows(columns)
    return order[starts], _totals(starts, None if counts is None else counts[order])


def _totals(starts: Flags, counts: Counts | None) -> Counts:
    if starts.all():
        return np.broadcast_to(np.int64(1), len(starts)) if counts is None else counts
    firsts = np.flatnonzero(starts)
    return np.diff(firsts, append=len(starts)) if counts is None else np.add.reduceat(counts, firsts)


def percentile(values: Floats, counts: Counts, share: float, nearest: bool = False) -> float:
    """What `numpy.quantile` would give if each value were repeated by its count."""
    values, counts = collapse(values, counts)
    ends = np.cumsum(counts)
    position = round(share * (ends[-1] - 1)) if nearest else share * (ends[-1] - 1)
    below, above = values[np.searchsorted(ends, [math.floor(position), math.ceil(position)], side="right")]
    return float(below + (above - below) * (position % 1))


def _sorted_rows(columns: Sequence[Floats]) -> tuple[Positions, Flags]:
    # Sorting by one linear combination of the columns is several times quicker than sorting by each in turn.
    blend = columns[0].copy()
    for position, column in enumerate(columns[1:], start=1):
        blend += column * math.pi**-position
    order = np.argsort(blend)
    starts = _starts([column[order] for column in columns])
    if (starts != _starts([blend[order]])).any():  # Different rows have the same blend, so break the ties.
        order = np.lexsort([*columns, blend])
        starts = _starts([column[order] for column in columns])
    return order, starts


def _starts(columns: Sequence[Floats]) -> Flags:
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts

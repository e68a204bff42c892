"""Order statistics of each arm under any design, of IDs' values or of their events.

The kernel counts what lies below a window of the sorted values, and the window is then read one value at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from aavalid.stats.arrays import Counts, Flags, Floats, Positions, dot
from aavalid.stats.designs.assignments import Assignments
from aavalid.stats.machine import compiled
from aavalid.stats.measurements import Measurements
from aavalid.stats.methods.smooth_values import SmoothValues
from aavalid.stats.sample import collapse, percentile

# The window reaches this many standard errors and IDs to each side. If a rank falls outside, it is doubled.
_WINDOW_ERRORS = 8
_WINDOW_IDS = 20


@dataclass(frozen=True)
class Searches:
    arms: Counts
    """An array of (search, arm), which says whether the search is among that arm's values."""
    ranks: Callable[[Floats], Counts]
    """Turns the arms' sizes into the ranks to find, as an array of (search, replicate)."""
    counted: tuple[int, int]
    """For each arm, the search whose result is the threshold for counting `above`."""


@dataclass(frozen=True)
class OrderStatistics:
    """Arrays of (arm, look, replicate), or for `values` (search, look, replicate)."""

    sizes: Floats
    above: Floats
    ids: Floats
    share_variances: Floats
    """The variance of `above / sizes`, by the delta method over IDs."""
    values: Floats

    @classmethod
    def unpacked(cls, table: Floats) -> Self:
        return cls(table[0:2], table[2:4], table[4:6], table[6:8], table[8:])


class _Window(NamedTuple):
    below: Floats
    """For each row, how many of its values lie below the window."""
    rows: Positions
    values: Floats
    """The window's values, in ascending order."""
    increments: Floats
    """What each value adds to its row's count below, to the square of that, and to its product with the row's size."""


class SortedValues:
    """One look's values. For a quantile of IDs, each ID is treated as having one event."""

    def __init__(self, data: Measurements, look: int, quantile: float) -> None:
        sample, self._quantile = data.seen(look), quantile
        self._counts = sample.counts
        self._windows: dict[float, _Window] = {}
        if data.events is None:
            self._rows = np.flatnonzero(sample.counts)
            self._values = sample.values[self._rows]
        else:
            events, day = data.events, data.look_days[look]
            known = (sample.counts[events.rows] > 0) & (True if events.days is None else events.days <= day)
            self._rows = events.rows[known]
            self._values = events.values[known]
        self.distinct, self.distinct_counts = collapse(self._values, sample.counts[self._rows])
        self.quantile = percentile(self.distinct, self.distinct_counts, quantile) if len(self._rows) else 0.0

    @cached_property
    def smooth(self) -> SmoothValues | None:
        if not len(self.distinct):
            return None
        return SmoothValues.fitted(self.distinct, self.distinct_counts, self._quantile, 1, max(1, self.design_effect))

    def influence(self) -> Floats:
        """For each row, its number of events above the quantile, minus the number expected of a row of its size."""
        return self._per_row(self._values > self.quantile) - self._share_above * self.events

    @cached_property
    def design_effect(self) -> float:
        """The true variance of the share above the quantile, over that of independent events."""
        influence, share = self.influence(), self._share_above
        return dot(influence, influence, self._counts) / (
            float(self.distinct_counts.sum()) * share * (1 - share) or np.inf
        )

    def find(self, drawn: Assignments, searches: Searches, smallest_share: float) -> Floats:
        """The table that `OrderStatistics` unpacks, at this look."""
        total, share = self.distinct_counts.sum(), min(smallest_share, 1)
        error = np.sqrt(total * self._quantile * (1 - self._quantile) * max(1, self.design_effect) / share)
        reach = _WINDOW_ERRORS * error + _WINDOW_IDS / share
        while (found := self._scan(drawn, searches, self._window(reach))) is None:
            reach *= 2
        return found

    @cached_property
    def _share_above(self) -> float:
        return float(self.distinct_counts[self.distinct > self.quantile].sum() / max(1, self.distinct_counts.sum()))

    @cached_property
    def events(self) -> Floats:
        """Each row's number of values."""
        return self._per_row(np.ones(len(self._rows), bool))

    def _per_row(self, chosen: Flags) -> Floats:
        return np.bincount(self._rows[chosen], minlength=len(self._counts)).astype(float)

    def _window(self, reach: float) -> _Window:
        if reach not in self._windows:
            self._windows[reach] = self._cut_window(reach)
        return self._windows[reach]

    def _cut_window(self, reach: float) -> _Window:
        ends = np.cumsum(self.distinct_counts)
        places = np.searchsorted(ends, self._quantile * ends[-1:].sum() + np.array([-reach, reach]))
        low, high = np.r_[-np.inf, self.distinct[1:], np.inf][places]
        below, inside = (
            self._per_row(self._values < low),
            np.flatnonzero((self._values >= low) & (self._values <= high)),
        )
        inside = inside[np.argsort(self._values[inside], kind="stable")]
        rows = self._rows[inside]
        increments = np.stack([np.ones(len(rows)), 2 * (below[rows] + _earlier_in_row(rows)) + 1, self.events[rows]])
        return _Window(below, rows, self._values[inside], increments)

    @np.errstate(divide="ignore", invalid="ignore")
    def _scan(self, drawn: Assignments, searches: Searches, window: _Window) -> Floats | None:
        """None if a replicate's rank lies outside the window."""
        below, rows, values, increments = window
        sums = drawn.sums(lambda part: share_columns(below[part], self.events[part]))[:2, 1:]
        sizes, ids = sums[:, 3], sums[:, 5]
        ranks = searches.ranks(sizes)

        running, places = sums[:, 0].astype(np.int64), np.zeros(ranks.shape, np.int64)
        exists = (ranks >= 0) & (ranks < np.einsum("sa,ar->sr", searches.arms, sizes))
        is_below = ranks < searches.arms @ running
        for step in drawn.steps(len(rows)):
            _count_up_to(drawn.counts(rows[step]), -searches.arms, ranks, running, places)
        if (exists & (is_below | (places == len(rows)))).any():
            return None
        found = np.where(exists, np.append(values, np.nan)[places], np.nan)

        ends = np.searchsorted(values, found[list(searches.counted)], side="right")
        for step in drawn.steps(min(len(rows), int(ends.max()))):
            _add_before(drawn.counts(rows[step]), increments[:, step].copy(), ends - step.start, sums)
        return np.vstack([sizes, sizes - sums[:, 0], ids, share_variances(sums), found])


def share_columns(below: Floats, events: Floats) -> Floats:
    """From each row's number of values below a threshold and its number of values, what `share_variances` needs."""
    return np.stack([below, below * below, below * events, events, events * events, events > 0])


@np.errstate(divide="ignore", invalid="ignore")
def share_variances(sums: Floats) -> Floats:
    """The variance of each arm's share of values below the threshold, by the delta method over IDs."""
    below, below_squares, products, sizes, squares, ids = sums.swapaxes(0, 1)
    share = below / sizes
    return np.asarray((below_squares - 2 * share * products + share**2 * squares).clip(0) / sizes**2 * ids / (ids - 1))


def _earlier_in_row(rows: Positions) -> Positions:
    """For each entry, how many before it have the same row."""
    order, earlier = np.argsort(rows, kind="stable"), np.empty_like(rows)
    earlier[order] = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    return earlier


@compiled
def _count_up_to(counts: Counts, selectors: Counts, ranks: Counts, running: Counts, places: Counts) -> None:
    """Adds to `places` the entries that come before each rank. A selector is all ones for an arm that counts."""
    controls, treated = running[0], running[1]
    for entry in range(counts.shape[1]):
        for replicate in range(len(controls)):
            controls[replicate] += counts[0, entry, replicate]
            treated[replicate] += counts[1, entry, replicate]
        for search in range(len(ranks)):
            of_control, of_treatment, sought, found = (
                selectors[search, 0],
                selectors[search, 1],
                ranks[search],
                places[search],
            )
            for replicate in range(len(controls)):
                passed = (controls[replicate] & of_control) + (treated[replicate] & of_treatment)
                found[replicate] += passed <= sought[replicate]


@compiled
def _add_before(counts: Counts, increments: Floats, ends: Counts, sums: Floats) -> None:
    for arm in range(2):
        for entry in range(counts.shape[1]):
            for column in range(len(increments)):
                increment, total = increments[column, entry], sums[arm, column]
                for replicate in range(len(total)):
                    total[replicate] += increment * counts[arm, entry, replicate] * (entry < ends[arm, replicate])

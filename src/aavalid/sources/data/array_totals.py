"""The totals of events that are already in memory. They equal those of `totals_sql`, in a fraction of DuckDB's time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from aavalid.sources.data.totals_sql import LIMB, SMALLEST_SCALE
from aavalid.sources.data.units import Floats

Places = NDArray[np.intp]

_MOST_SLOTS_PER_KEY = 16
"""Keys that lie this close together are numbered through a table, which is several times faster than sorting them."""


class ArrayTotals:
    """Gives a row per unit. With `splits`, which are whole numbers for each event, it gives a row per step instead.

    A step is a unit's events that agree on all of those, and holds the unit's totals so far. NaN is no value.
    """

    def __init__(self, units: Places, unit_count: int, splits: list[NDArray[Any]] | None = None) -> None:
        self._units, self._unit_count, self._is_split = units, unit_count, bool(splits)
        self._groups, self._count = units, unit_count
        for split in splits or ():
            offsets = split - split.min()
            self._groups, self._count = dense(self._groups * (int(offsets.max()) + 1) + offsets)
        if splits:
            self.step_units: Places = self.shared(units)
            self._first_steps = np.flatnonzero(np.diff(self.step_units, prepend=-1))[self.step_units]

    def shared(self, values: NDArray[Any]) -> NDArray[Any]:
        """A value that all the events of a row have."""
        found = np.empty(self._count, values.dtype)
        found[self._groups] = values
        return found

    def whole_sum(self, values: NDArray[Any]) -> Floats:
        """Exact for whole numbers that add up to less than 2^53."""
        if values.dtype == np.bool_ and not values.any():
            return np.zeros(self._count)
        return self._so_far(np.bincount(self._groups, values, self._count))

    def float_sum(self, values: Floats, bounds: Floats | None = None) -> Floats:
        """The same in any order. `bounds` is at least the size of each unit's largest value."""
        values = np.where(np.isnan(values), 0.0, values)
        if bounds is None:
            bounds = _extremes(np.fmax, np.abs(values), self._units, self._unit_count)
        scales = np.exp2(np.ceil(np.log(np.fmax(bounds, SMALLEST_SCALE)) / np.log(2)) - np.log2(LIMB))
        values /= scales[self._units]
        total: Floats = np.zeros(self._count)
        limbs: list[Floats] = []
        while len(limbs) < 3 and values.any():
            whole = np.rint(values)
            limbs.append(self.whole_sum(whole))
            values -= whole
            values *= LIMB
        for limb in reversed(limbs):
            total = total / LIMB + limb
        return np.asarray(total * (scales[self.step_units] if self._is_split else scales))

    def squares(self, values: Floats) -> Floats:
        """The squared distances of the values from their mean."""
        least, greatest = (_extremes(each, values, self._units, self._unit_count) for each in (np.fmin, np.fmax))
        distances, spans = values - least[self._units], greatest - least
        total, count = self.float_sum(distances, spans), self.whole_sum(~np.isnan(values))
        return self.float_sum(distances * distances, spans * spans) - total / np.maximum(count, 1) * total

    def greatest(self, values: Floats) -> Floats:
        """Zero where there is no value."""
        greatest = _extremes(np.fmax, values, self._groups, self._count)
        if self._is_split:
            # Ranks that rise from unit to unit let one running maximum serve them all.
            distinct, ranks = np.unique(np.fmax(greatest, -np.inf), return_inverse=True)
            floors = self.step_units * len(distinct)
            greatest = distinct[np.maximum.accumulate(ranks + floors) - floors]
        return np.where(np.isfinite(greatest), greatest, 0.0)

    def distinct(self, codes: NDArray[Any], counted: NDArray[np.bool_]) -> Floats:
        """Each code counts in the first row that has it."""
        rows = np.flatnonzero(counted)
        pairs, count = dense(self._units[rows] * (int(codes.max(initial=0)) + 1) + codes[rows])
        first_groups = np.full(count, self._count)
        np.minimum.at(first_groups, pairs, self._groups[rows])
        return self._so_far(np.bincount(first_groups, minlength=self._count))

    def _so_far(self, sums: NDArray[Any]) -> Floats:
        sums = sums.astype(np.float64, copy=False)
        if not self._is_split:
            return sums
        running = np.cumsum(sums)
        return np.asarray(running - (running - sums)[self._first_steps])


def dense(keys: NDArray[Any]) -> tuple[Places, int]:
    """Each whole number's place among the distinct ones, and how many those are."""
    if len(keys) and int(keys.max()) - int(keys.min()) < _MOST_SLOTS_PER_KEY * len(keys):
        offsets = keys.astype(np.intp, copy=False) - keys.min().astype(np.intp)
        is_used = np.zeros(int(offsets.max()) + 1, np.bool_)
        is_used[offsets] = True
        used = np.flatnonzero(is_used)
        places = np.empty(len(is_used), np.int32)
        places[used] = np.arange(len(used))
        return places[offsets].astype(np.intp), len(used)
    distinct, inverse = np.unique(keys, return_inverse=True)
    return inverse, len(distinct)


def _extremes(function: np.ufunc, values: Floats, groups: Places, count: int) -> Floats:
    found = np.full(count, np.nan)
    function.at(found, groups, values)
    return found

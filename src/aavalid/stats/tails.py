"""Percentile caps taken from each replicate's own enrolled units, as an experiment takes them.

Only a tail of the rows can be capped, so only those are drawn one by one. The tail is so long that the chance of a
replicate's cap lying outside it is under 1e-17.
"""

import math
from dataclasses import dataclass

import numpy as np

from aavalid.stats.arrays import Counts, Flags, Floats, Positions, Rows
from aavalid.stats.designs.assignments import Entries
from aavalid.stats.machine import compiled
from aavalid.stats.measurements import Measurements
from aavalid.stats.sample import Sample, percentile

_SIGMAS = 9  # Chernoff's bound at this distance is exp(-40).


@dataclass(frozen=True)
class _Tail:
    column: int
    side: int
    percentile: float
    edge: float
    """The first value that is not in the tail, signed so that the tail lies above it."""


class Tails:
    def __init__(self, data: Measurements, enrolled: float) -> None:
        self._data, is_listed = data, np.zeros(len(data.raw.counts), bool)
        self._tails: list[list[_Tail]] = []
        for look in range(data.looks):
            known = data.known(look)
            self._tails.append(_find_tails(data, known, enrolled))
            for tail in self._tails[-1]:
                is_listed |= self._in_tail(tail, known)
        self.rows: Positions = np.flatnonzero(is_listed)
        self._descending = {
            (look, tail): self._from_the_top(tail, data.known(look, self.rows))
            for look, tails in enumerate(self._tails)
            for tail in tails
        }

    def counting_columns(self, known: Sample) -> Floats:
        """For each capped column, whether a row counts towards its percentile."""
        caps = self._data.caps
        return np.stack([caps.counted(column, known.counts) > 0 for column in caps.columns(known)]).astype(float)

    def counted(self, look: int, rows: Rows) -> Floats:
        return self.counting_columns(self._data.known(look, rows))

    def bounds(self, look: int, entries: Entries, counted: Floats) -> Floats:
        """An array of (column, side, replicate), given each replicate's counted IDs as (column, replicate)."""
        bounds = np.repeat(self._data.caps.number_bounds()[..., None], counted.shape[1], axis=-1)
        starts, weights = entries.starts(len(self.rows)), entries.counts.sum(axis=0)
        for tail in self._tails[look]:
            ids = np.rint(counted[tail.column])
            position = tail.percentile * (ids - 1)
            ranks = np.stack([np.floor(position), np.ceil(position)])
            ranks = (ids - 1 - ranks if tail.side else ranks).astype(np.int64)
            found = np.full(ranks.shape, tail.edge)
            _find_ranks(*self._descending[look, tail], starts, entries.replicates, weights, ranks, found)
            below, above = _signed(found, tail.side)
            with np.errstate(invalid="ignore"):
                np.copyto(bounds[tail.column, tail.side], below + (above - below) * (position % 1), where=ids > 0)
        return bounds

    def _from_the_top(self, tail: _Tail, listed: Sample) -> tuple[Positions, Floats]:
        """The tail's places among the listed rows, and their signed values."""
        values = _signed(self._data.caps.columns(listed)[tail.column], tail.side)
        rows = np.flatnonzero(self._in_tail(tail, listed))
        rows = rows[np.argsort(-values[rows])]
        return rows, values[rows]

    def _in_tail(self, tail: _Tail, known: Sample) -> Flags:
        column = self._data.caps.columns(known)[tail.column]
        return (_signed(column, tail.side) > tail.edge) & (self._data.caps.counted(column, known.counts) > 0)


def _find_tails(data: Measurements, known: Sample, enrolled: float) -> list[_Tail]:
    tails = []
    for place, column in enumerate(data.caps.columns(known)):
        counts = data.caps.counted(column, known.counts)
        ids = int(counts.sum())
        for side, percent in enumerate(data.caps.percentiles):
            if percent is None:
                continue
            share = 1 - percent if side else percent
            most_capped = share * (enrolled * ids + _SIGMAS * math.sqrt(enrolled * ids) + _SIGMAS**2) + 2
            needed = math.ceil((_SIGMAS / 2 + math.sqrt(_SIGMAS**2 / 4 + most_capped)) ** 2 / enrolled)
            edge = -math.inf
            if needed < ids - 1:
                edge = _value_at(column, counts, ids - 1 - needed) if side else -_value_at(column, counts, needed)
            tails.append(_Tail(place, side, percent, edge))
    return tails


def _value_at(column: Floats, counts: Counts, rank: int) -> float:
    return percentile(column, counts, rank / (counts.sum() - 1), nearest=True)


def _signed(values: Floats, side: int) -> Floats:
    return values if side else -values


@compiled
def _find_ranks(
    descending: Positions,
    values: Floats,
    starts: Positions,
    replicates: Positions,
    weights: Counts,
    ranks: Counts,
    found: Floats,
) -> None:
    """Sets `found` to the values at each replicate's two ranks from the top, where the listed rows reach them."""
    passed = np.zeros(ranks.shape[1], np.int64)
    for place, row in enumerate(descending):
        for entry in range(starts[row], starts[row + 1]):
            replicate = replicates[entry]
            for which in range(2):
                if passed[replicate] <= ranks[which, replicate] < passed[replicate] + weights[entry]:
                    found[which, replicate] = values[place]
            passed[replicate] += weights[entry]

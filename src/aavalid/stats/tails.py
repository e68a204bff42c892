"""Percentile caps taken from each replicate's own enrolled units, as an experiment takes them.

Only the rows in a tail of the values can be capped, so only those are listed and drawn one by one. The tail is long
enough that a replicate's cap falls outside it with a chance under 1e-7, and it is then set at the tail's edge. The
outermost rows are capped just as surely, so only their number is drawn.
"""

import math
from dataclasses import dataclass

import numpy as np

from aavalid.stats.arrays import Counts, Flags, Floats, Positions, Rows
from aavalid.stats.designs.assignments import Entries
from aavalid.stats.machine import compiled
from aavalid.stats.measurements import Measurements
from aavalid.stats.sample import Sample, percentile

_SIGMAS = 6  # Chernoff's bound at this distance is exp(-18).


@dataclass(frozen=True)
class _Tail:
    column: int
    side: int
    percentile: float
    edge: float
    """The first value that is not in the tail, signed so that the tail lies above it."""
    outer_edge: float
    """The values above it are capped in every replicate."""


class Tails:
    def __init__(self, data: Measurements, enrolled: float) -> None:
        self._data, is_listed = data, np.zeros(len(data.raw.counts), bool)
        self._tails: list[list[_Tail]] = []
        for look in range(data.looks):
            known = data.known(look)
            self._tails.append(_find_tails(data, known, enrolled))
            for tail in self._tails[-1]:
                is_listed |= self._in_tail(tail, known)
                for place in data.caps.covariates[tail.column : tail.column + 1]:
                    is_listed |= _signed(known.covariates[place].values, tail.side) > tail.edge
        self.rows: Positions = np.flatnonzero(is_listed)
        self._descending = {
            (look, tail): self._from_the_top(tail, data.known(look, self.rows))
            for look, tails in enumerate(self._tails)
            for tail in tails
        }

    def always_capped(self) -> list[Positions]:
        """Sets of places among the listed rows that every replicate's caps make equal."""
        data = self._data
        if data.looks > 1 or data.raw.denominators is not None or data.raw.covariates:
            return []
        is_member, sets = data.of_members(data.raw.at(self.rows), self.rows).counts > 0, []
        for (_, tail), (places, values) in self._descending.items():
            beyond = places[values > tail.outer_edge]
            sets += [beyond[is_member[beyond]], beyond[~is_member[beyond]]]
        return [places for places in sets if len(places)]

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
            fewest_capped = share * (enrolled * ids - _SIGMAS * math.sqrt(enrolled * ids)) - 2
            # By Bernstein's inequality, a replicate enrols fewer than `fewest_capped` of this many IDs.
            outermost = max(0, math.sqrt(max(0, fewest_capped - _SIGMAS**2 / 12)) - _SIGMAS / 2) ** 2 / enrolled
            edge = _from_the_end(column, counts, side, needed) if needed < ids - 1 else -math.inf
            outer_edge = _from_the_end(column, counts, side, int(outermost)) if outermost >= 2 else math.inf
            tails.append(_Tail(place, side, percent, edge, outer_edge))
    return tails


def _from_the_end(column: Floats, counts: Counts, side: int, rank: int) -> float:
    """The signed value that has `rank` IDs beyond it."""
    share = rank / (counts.sum() - 1)
    return (
        percentile(column, counts, 1 - share, nearest=True)
        if side
        else -percentile(column, counts, share, nearest=True)
    )


def _signed(values: Floats, side: int) -> Floats:
    """Negated for the lower side (0), so that both tails lie at the top."""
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

"""A batch of drawn assignments: how many of each row's units are in each arm, in each replicate.

Arms come in the order control, treatment, and then any others that the experiment enrols.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from aavalid.stats.arrays import Counts, Flags, Floats, Positions, Rows, Words
from aavalid.stats.engine.kernel import masked_sums
from aavalid.stats.engine.weighted import weighted_sums
from aavalid.stats.machine import compiled

Columns = Callable[[Rows], Floats]
"""Gives an array of (column, row). Callers ask for a block of rows at a time, which bounds the memory."""

_COUNTS_PER_STEP = 65_536
VALUES_PER_STEP = 4_000_000  # 32 MB of float64


class Entries(NamedTuple):
    """An entry per row and replicate in which any of the row's units is enrolled, sorted by row."""

    rows: Positions
    """Places in the list of rows that was asked for."""
    replicates: Positions
    counts: Counts
    """An array of (arm, entry)."""

    @classmethod
    def of(cls, counts: Counts, rows: Positions) -> Self:
        """From counts of (arm, row, replicate)."""
        is_held = counts.any(axis=0)
        held, places = np.flatnonzero(is_held), np.repeat(np.arange(len(rows)), np.count_nonzero(is_held, axis=1))
        return cls(
            rows[places], held - places * counts.shape[2], counts.reshape(len(counts), is_held.size).take(held, axis=1)
        )

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        if len(parts := [part for part in parts if len(part.rows)] or parts[:1]) == 1:
            return parts[0]
        rows, replicates, counts = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        if (rows[1:] >= rows[:-1]).all():
            return cls(rows, replicates, counts)
        order = np.argsort(rows, kind="stable")
        return cls(rows[order], replicates[order], counts.take(order, axis=1))

    def among(self, is_kept: Flags) -> Self:
        """The entries of the flagged rows."""
        kept = np.flatnonzero(is_kept[self.rows])
        return type(self)(self.rows[kept], self.replicates[kept], self.counts.take(kept, axis=1))

    def starts(self, rows: int) -> Positions:
        """Where each row's entries start, and where the last one's end."""
        return np.searchsorted(self.rows, np.arange(rows + 1))

    def add(self, column: Floats, sums: Floats) -> None:
        """Adds a value per entry to sums of (arm, replicate)."""
        _add_entries(column, self.replicates, self.counts, sums)


@dataclass(frozen=True)
class Flipped:
    """Which units have their own bit in the masks. For the other rows, only each arm's count is drawn."""

    per_row: Counts

    @cached_property
    def units(self) -> int:
        return int(self.per_row.sum())

    @cached_property
    def firsts(self) -> Counts:
        return np.cumsum(self.per_row) - self.per_row

    @cached_property
    def counted_rows(self) -> Positions:
        return np.flatnonzero(self.per_row == 0)

    def rows(self, units: slice) -> Rows:
        return units if self._unit_rows is None else self._unit_rows[units]

    @cached_property
    def _unit_rows(self) -> Positions | None:
        return None if (self.per_row == 1).all() else np.repeat(np.arange(len(self.per_row)), self.per_row)


@dataclass(frozen=True)
class Assignments:
    flipped: Flipped
    masks: Words
    """An array of (word, layer, replicate). The layers are those of `nested_shares`."""
    counted: Counts
    """An array of (arm, counted row, replicate)."""

    @classmethod
    def of_counts(cls, counts: Counts) -> Self:
        """From counts of (arm, row, replicate)."""
        return cls(Flipped(np.zeros(counts.shape[1], np.int64)), np.empty((0, 0, 0), np.uint64), counts)

    @property
    def arms(self) -> int:
        return len(self.counted)

    @property
    def replicates(self) -> int:
        return int(self.counted.shape[2])

    def sums(self, columns: Columns) -> Floats:
        """An array of (arm, 1 + column, replicate), whose first column counts the units."""
        width, counted = len(columns(slice(1))), self.flipped.counted_rows
        sums, step = np.zeros((self.arms, 1 + width, self.replicates)), rows_per_step(width)
        for first in range(0, self.flipped.units, step):
            block = columns(self.flipped.rows(slice(first, first + step)))
            layers = masked_sums(block, self.masks[first // 64 : (first + step) // 64], self.replicates)
            sums += arms_of(layers, column_totals(block), self.arms)
        for first in range(0, len(counted), step):
            sums += weighted_sums(columns(counted[first : first + step]), self.counted[:, first : first + step])
        return sums

    def counts(self, rows: Positions, replicates: slice = slice(None)) -> Counts:
        """An array of (arm, row, replicate)."""
        counted, per_row = self.counted[:, :, replicates], self.flipped.per_row[rows]
        if not self.flipped.units:
            return counted[:, rows]
        counts = np.zeros((self.arms, len(rows), counted.shape[2]), np.int64)
        _count_units(self.masks, self.flipped.firsts[rows], per_row, replicates.start or 0, counts)
        if not per_row.all():
            counts[:, per_row == 0] = counted[:, np.searchsorted(self.flipped.counted_rows, rows[per_row == 0])]
        return counts

    def steps(self, length: int, across: int | None = None) -> list[slice]:
        """Slices of rows whose `counts` fit in cache. With `across`, slices of replicates, for that many rows."""
        step = max(1, _COUNTS_PER_STEP // (across or self.replicates))
        return [slice(first, first + step) for first in range(0, length, step)]

    def entries(self, rows: Positions) -> Entries:
        places = np.arange(len(rows))
        parts = [Entries.of(self.counts(rows[step]), places[step]) for step in self.steps(len(rows)) or [slice(0)]]
        return Entries.joined(parts)


def rows_per_step(width: int) -> int:
    return 64 * max(1, min(1_024, VALUES_PER_STEP // max(1, width) // 64))


def column_totals(columns: Floats) -> Floats:
    return np.append(columns.shape[1], columns.sum(axis=1))[:, None]


def nested_shares(shares: tuple[float, ...]) -> Floats:
    """The share of units in each layer: in any arm, then in the two that are compared, then in treatment."""
    control, treatment, *others = shares
    return np.cumsum([treatment, control, *others])[::-1]


def chances_of(shares: Floats) -> Floats:
    """For each layer, the chance that a unit of the previous layer is in it."""
    return np.asarray(shares / np.append(1, shares[:-1]))


def arms_of(layers: NDArray[Any], everyone: NDArray[Any], arms: int) -> NDArray[Any]:
    """Each arm's sum, from the sums over the layers. `everyone` replaces a first layer that holds all the units."""
    *outer, pair, treatment = [everyone, *layers][-arms:]
    sums = np.empty((arms, *treatment.shape), treatment.dtype)
    np.subtract(pair, treatment, out=sums[0])
    sums[1:] = treatment
    if outer:
        np.subtract(outer[0], pair, out=sums[2])
    return sums


@compiled
def _add_entries(column: Floats, replicates: Positions, counts: Counts, sums: Floats) -> None:
    for arm in range(len(counts)):
        for entry, replicate in enumerate(replicates):
            sums[arm, np.uint64(replicate)] += column[entry] * counts[arm, entry]


@compiled
def _count_units(masks: Words, firsts: Counts, per_row: Counts, start: int, counts: Counts) -> None:
    arms, layers = len(counts), masks.shape[1]
    for row in range(len(firsts)):
        for unit in range(firsts[row], firsts[row] + per_row[row]):
            bit = np.uint64(unit % 64)
            for depth in range(arms):  # From the innermost layer out: treatment, control, the others.
                held = counts[1 - depth if depth < 2 else depth, row]
                inner = masks[unit // 64, layers - max(1, depth), start:]
                outer = masks[unit // 64, max(0, layers - 1 - depth), start:]
                everyone, excluded = np.uint64(-(depth == layers)), np.uint64(-(depth > 0))
                for replicate in range(len(held)):
                    members = (outer[replicate] | everyone) & ~(inner[replicate] & excluded)
                    held[replicate] += np.int64(members >> bit & np.uint64(1))

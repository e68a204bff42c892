"""A coin flip per unit, as an experiment platform's hash gives. Above the data's size, units get Poisson weights."""

import math
import operator
from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from aavalid.stats.arrays import Counts, Floats, Positions
from aavalid.stats.designs.assignments import (
    Assignments,
    Columns,
    Entries,
    Flipped,
    arms_of,
    chances_of,
    column_totals,
    nested_shares,
    rows_per_step,
)
from aavalid.stats.designs.base import Design, OfListed
from aavalid.stats.designs.normal_limit import EFFECTIVE_DRAWS, bulk_rows, normal_sums, sums_of_products
from aavalid.stats.engine.coins import nested_masks
from aavalid.stats.engine.gaps import enrolled_places
from aavalid.stats.engine.kernel import nested_sums
from aavalid.stats.engine.picks import MAX_UNITS, picked_sums
from aavalid.stats.engine.poisson import LARGEST_MEAN, poisson_counts, poisson_sums
from aavalid.stats.engine.seeds import Batch, generator
from aavalid.stats.engine.weighted import weighted_sums
from aavalid.stats.machine import map_on_threads

# Each block has its own seed, and a size that depends only on the data, so results don't depend on the threads.
_FEWEST_UNITS_PER_BLOCK = 8_192
_COUNTED_ROWS_PER_BLOCK = 16
_ENTRIES_PER_STEP = 32_768  # This many fit in cache.
BULK_STREAM = 3
_MOST_VALUES_AT_ONCE = 50_000_000
_FEWEST_BULK_ROWS = 1_000  # Fewer are quick to draw exactly.
_PICKED_BELOW = 0.05  # For a smaller share of the units, picking them is quicker than flipping a coin for each.
_FEWEST_WEIGHED_AS_ONE = 8  # Above the data's size, a row of this many equal units draws one Poisson count for all.

# Costs, in fair coin flips of the kernel
_FLIPS_PER_PICK = 40
_FLIPS_PER_WEIGHT = 16  # A Poisson draw from a table
_FLIPS_PER_COUNT = 1_000  # A binomial or Poisson draw by NumPy
_USUAL_KURTOSIS, _USUAL_EXTREMES = 20, 0.02  # To reach this kurtosis, about this share of the rows leaves the bulk.


class Coin(Design):
    redraws_gaps = True

    def draw(self, batch: Batch) -> Assignments:
        rng, flipped = generator(batch.seed), self._drawn
        masks = nested_masks(flipped.units, self._chances, batch.size, rng)
        return Assignments(flipped, masks, self._draw_counts(self.units.counts[flipped.counted_rows], batch.size, rng))

    def arm_sums(self, columns: Columns, batch: Batch) -> Floats:
        if not self._may_have_bulk(len(columns(slice(1)))):
            return self.exact_sums(columns, batch)
        table, counts, shares = columns(slice(None)), self.units.counts, self.allocation.shares
        is_bulk = bulk_rows(table, counts, min(shares))
        products = sums_of_products(table, counts * is_bulk)
        sums = normal_sums(products, shares, batch.size, generator(batch.seed, BULK_STREAM))
        if len(rest := np.flatnonzero(~is_bulk)):
            sums += Coin(self.units.at(rest), self.allocation).exact_sums(lambda rows: table[:, rest[rows]], batch)
        return sums

    def exact_sums(self, columns: Columns, batch: Batch) -> Floats:
        """Coins are independent, so each block of units is flipped and summed on its own, and no masks are kept."""
        flipped, counted = self._summed, self._summed.counted_rows

        def block_sums(block: tuple[bool, slice]) -> Floats:
            is_counted, part = block
            rng = generator(batch.seed, is_counted, part.start)
            if not is_counted:
                return self._flipped_sums(columns(flipped.rows(part)), batch.size, rng)
            rows = counted[part]
            return weighted_sums(columns(rows), self._draw_counts(self.units.counts[rows], batch.size, rng))

        step = _COUNTED_ROWS_PER_BLOCK
        parts = unit_blocks(flipped.units, len(columns(slice(1))), self._picked_share < _PICKED_BELOW)
        blocks = [(False, part) for part in parts]
        blocks += [(True, slice(first, first + step)) for first in range(0, len(counted), step)]
        return reduce(operator.iadd, map_on_threads(block_sums, blocks))

    def map_listed(
        self, function: OfListed, columns: Columns, listed: Positions, batch: Batch, alike: Sequence[Positions] = ()
    ) -> Floats:
        rest, counts = np.delete(np.arange(len(self.units.counts)), listed), self.units.counts[listed]
        for places in alike:
            counts[places] = np.append(counts[places].sum(), np.zeros(len(places) - 1, int))
        sums = np.zeros((len(self.allocation.shares), len(columns(slice(1))), batch.size))
        if len(rest):
            others = type(self)(self.units.at(rest), self.allocation)
            sums = others.arm_sums(lambda rows: columns(rest[rows]), batch)[:, 1:]

        def apply(part: Batch) -> Floats:
            first = part.first - batch.first
            return function(sums[..., first : first + part.size], self.draw_entries(listed, counts, part))

        per_replicate = np.minimum(counts * self.allocation.enrolled, 1).sum()
        per_step = max(_ENTRIES_PER_STEP, len(listed))  # A step also passes over every listed row.
        parts = list(batch.parts(max(1, int(per_step / (1 + per_replicate)))))
        return np.concatenate(list(map_on_threads(apply, parts)), axis=-1)

    def arm_sizes(self, batch: Batch) -> Counts:
        return self._draw_counts(np.array([self.units.total]), batch.size, generator(batch.seed))[:, 0]

    def cost(self) -> float:
        return self._flips_per_unit * self._summed.units + self._counting_cost(self._summed)

    def sums_cost(self, columns: int) -> float:
        has_bulk = self._may_have_bulk(columns) and self._smallest_draws >= _USUAL_KURTOSIS * EFFECTIVE_DRAWS
        return self.cost() * (_USUAL_EXTREMES if has_bulk else 1)

    def draw_cost(self) -> float:
        return 4 * self._drawn.units + self._counting_cost(self._drawn)

    def replicates_per_draw(self) -> int:
        return self._fitting(self._drawn.units, len(self._drawn.counted_rows))

    def _counting_cost(self, flipped: Flipped) -> float:
        """The cost of drawing a count per arm for each row that is not flipped."""
        allocation, counts = self.allocation, self.units.counts[flipped.counted_rows]
        from_tables = int((counts * max(allocation.shares) <= LARGEST_MEAN).sum()) if allocation.resampled else 0
        stored = _FEWEST_WEIGHED_AS_ONE * _FLIPS_PER_WEIGHT  # The count is stored and read back, which takes longer.
        return len(allocation.shares) * (stored * from_tables + _FLIPS_PER_COUNT * (len(counts) - from_tables))

    @property
    def _smallest_draws(self) -> float:
        return min(self.allocation.shares) * len(self.units.counts)

    def _may_have_bulk(self, columns: int) -> bool:
        fits = _FEWEST_BULK_ROWS <= len(self.units.counts) <= _MOST_VALUES_AT_ONCE / max(1, columns)
        return self.allocation.resampled and fits and self._smallest_draws >= EFFECTIVE_DRAWS

    @property
    def _picked_share(self) -> float:
        """With everyone in one of two arms, only the smaller needs drawing."""
        return min(self.allocation.shares) if self.allocation.takes_everyone else self.allocation.enrolled

    @cached_property
    def _flips_per_unit(self) -> float:
        allocation = self.allocation
        if allocation.resampled:
            return _FLIPS_PER_WEIGHT * len(allocation.shares)
        if self._picked_share < _PICKED_BELOW:
            return _FLIPS_PER_PICK * self._picked_share
        return (1 if allocation.shares[0] == allocation.shares[1] else 2) + (0 if allocation.takes_everyone else 2)

    @cached_property
    def _summed(self) -> Flipped:
        """The units that get a coin each. A row of many equal units draws one count instead."""
        if not self.allocation.resampled:
            fewest = _FLIPS_PER_COUNT / max(1, self._flips_per_unit / 3)
        else:
            fewest = _FEWEST_WEIGHED_AS_ONE if max(self.allocation.shares) <= LARGEST_MEAN else 0
        counts = self.units.counts
        return Flipped(counts if counts.max() < fewest else np.where(counts < fewest, counts, 0))

    @cached_property
    def _drawn(self) -> Flipped:
        return Flipped(np.zeros_like(self.units.counts)) if self.allocation.resampled else self._summed

    @cached_property
    def _chances(self) -> Floats:
        shares = nested_shares(self.allocation.shares)
        return chances_of(shares[int(self.allocation.takes_everyone) :])

    def _flipped_sums(self, columns: Floats, replicates: int, rng: np.random.Generator) -> Floats:
        shares = self.allocation.shares
        if self.allocation.resampled:
            return np.stack([poisson_sums(columns, share, replicates, rng) for share in shares])
        if self._picked_share < _PICKED_BELOW:
            sizes = self._draw_counts(np.array([columns.shape[1]]), replicates, rng)[:, 0]
            if not self.allocation.takes_everyone:
                return picked_sums(columns, sizes, rng)
            (smaller,) = picked_sums(columns, sizes[None, np.argmin(shares)], rng)
            return np.stack([smaller, column_totals(columns) - smaller])[:: 1 if shares[0] < shares[1] else -1]
        layers = nested_sums(columns, self._chances, replicates, rng)
        return arms_of(layers, column_totals(columns), len(shares))

    def _draw_counts(self, counts: Counts, replicates: int, rng: np.random.Generator) -> Counts:
        """An array of (arm, row, replicate)."""
        if self.allocation.resampled:
            means = np.outer(self.allocation.shares, counts)
            return poisson_counts(means.ravel(), replicates, rng).reshape(*means.shape, replicates)
        everyone, shape = counts[:, None], (len(counts), replicates)
        layers = [everyone]
        for chance in self._chances:
            layers.append(rng.binomial(layers[-1], min(chance, 1), shape))
        return arms_of(np.stack(layers[1:]), everyone, len(self.allocation.shares))

    def draw_entries(self, listed: Positions, counts: Counts, batch: Batch) -> Entries:
        """For the listed rows, with these counts. Rows that are seldom enrolled are found by drawing the gaps."""
        rng, allocation = generator(batch.seed), self.allocation
        is_dense = counts > 0 if allocation.resampled else counts * allocation.enrolled >= 1
        dense = Entries.of(self._draw_counts(counts[is_dense], batch.size, rng), np.flatnonzero(is_dense))
        if not len(unit_rows := np.repeat(np.arange(len(counts)), np.where(is_dense, 0, counts))):
            return dense
        return Entries.joined([dense, Entries(*enrolled_places(unit_rows, allocation.shares, batch.size, rng))])


def unit_blocks(units: int, width: int, are_picked: bool = False) -> list[slice]:
    """Splits the units into an even number of equal blocks, so that threads finish together."""
    most = rows_per_step(width)
    pairs = max(1, math.ceil(units / (2 * most)))
    size = max(min(most, _FEWEST_UNITS_PER_BLOCK), 64 * math.ceil(units / (2 * pairs) / 64))
    size = min(most, MAX_UNITS) if are_picked else size
    return [slice(first, first + size) for first in range(0, units, size)]

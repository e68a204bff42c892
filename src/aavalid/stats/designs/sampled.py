"""Coin flips on a weighted sample of the IDs, at a cost that doesn't depend on how many IDs it stands for.

A row's stride is the number of IDs that it was sampled from. Most rows are summed through their normal limit. The rest
are drawn stride by stride: rows of stride 20 are a population a twentieth as large, with 20 times the arms' shares.
Extreme IDs have stride 1, so they get the same coins as they do without sampling.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from aavalid.errors import DataError
from aavalid.stats.arrays import Counts, Floats, Positions
from aavalid.stats.designs.assignments import VALUES_PER_STEP, Assignments, Columns, Entries
from aavalid.stats.designs.base import Allocation, Design, OfListed, Units
from aavalid.stats.designs.coin import BULK_STREAM, Coin
from aavalid.stats.designs.normal_limit import bulk_rows, normal_sums, sums_of_products
from aavalid.stats.engine.seeds import Batch, generator

# The bulk's skewness is then at most 1 / sqrt(2,500). That moves a tail of 2.5% by under 0.06 points.
_EFFECTIVE_DRAWS = 2_500
_MOST_NORMAL_COLUMNS = 1_000  # Their covariance matrix grows with the square of this.
_USUAL_EXACT_DRAWS = 4 * _EFFECTIVE_DRAWS  # For costing: with more in the smaller arm, nearly all rows are bulk.


def coin(units: Units, allocation: Allocation) -> Design:
    return (Coin if units.strides is None else SampledCoin)(units, allocation)


class SampledCoin(Coin):
    def draw(self, batch: Batch) -> Assignments:
        raise DataError("this test reads each ID's own row, so it can't run on a sample; remove `sample_ids`")

    def replicates_per_draw(self) -> int:
        return 1

    def arm_sums(self, columns: Columns, batch: Batch) -> Floats:
        counts, shares, width = self.units.counts, self.allocation.shares, len(columns(slice(1)))
        is_bulk, sums = np.zeros(len(counts), bool), np.zeros((len(shares), 1 + width, batch.size))
        if width <= _MOST_NORMAL_COLUMNS:
            # Blocks of every n-th row are alike, so each needs only its share of the effective draws.
            blocks, products = math.ceil(len(counts) * width / VALUES_PER_STEP), np.zeros((1 + width, 1 + width))
            for block in (slice(first, None, blocks) for first in range(blocks)):
                table = columns(block)
                is_bulk[block] = bulk_rows(table, counts[block], min(shares), _EFFECTIVE_DRAWS / blocks)
                products += sums_of_products(table, counts[block] * is_bulk[block])
            sums += normal_sums(products, shares, batch.size, generator(batch.seed, BULK_STREAM))
        for rows, design, own in self._by_stride(np.flatnonzero(~is_bulk), batch):
            sums += design.exact_sums(lambda part, rows=rows: columns(rows[part]), own)  # type: ignore[misc]
        return sums

    def map_listed(
        self, function: OfListed, columns: Columns, listed: Positions, batch: Batch, alike: Sequence[Positions] = ()
    ) -> Floats:
        return super().map_listed(function, columns, listed, batch)  # Rows of different strides can't be merged.

    def arm_sizes(self, batch: Batch) -> Counts:
        return Coin(Units(self.units.counts), self.allocation).arm_sizes(batch)

    def cost(self) -> float:
        rows = np.arange(len(self.units.counts))
        exact = sum(design.cost() for _, design, _ in self._by_stride(rows, Batch(0, ())))
        return exact * min(1, _USUAL_EXACT_DRAWS / (min(self.allocation.shares) * self.units.total)) + len(rows)

    def sums_cost(self, columns: int) -> float:
        return self.cost()

    def draw_cost(self) -> float:
        return self.cost()

    def draw_entries(self, listed: Positions, counts: Counts, batch: Batch) -> Entries:
        parts = []
        for rows, design, own in self._by_stride(listed, batch):
            entries = design.draw_entries(rows, design.units.counts, own)
            parts.append(entries._replace(rows=np.searchsorted(listed, rows)[entries.rows]))
        return Entries.joined(parts) if parts else super().draw_entries(listed, counts, batch)

    def _by_stride(self, rows: Positions, batch: Batch) -> Iterator[tuple[Positions, Coin, Batch]]:
        """For each stride: its rows among those given, their design, and a batch with a random stream of its own."""
        assert self.units.strides is not None
        counts, allocation = self.units.counts, self.allocation
        strides = np.where(counts[rows] == 1, 1, self.units.strides[rows])  # Diagnosis adds single IDs.
        for stride in np.unique(strides).tolist():
            own = rows[strides == stride]
            units = Units(np.maximum(1, np.rint(counts[own] / stride).astype(np.int64)))
            scaled = Allocation(tuple(share * stride for share in allocation.shares), allocation.scale * stride)
            yield own, Coin(units, scaled), batch._replace(seed=(*batch.seed, BULK_STREAM, stride))

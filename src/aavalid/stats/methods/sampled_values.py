"""Order statistics of each arm, where the rows are a sample of a larger population.

That is so with `sample_ids`, and for an experiment that is larger than the data.

The design draws how many of each arm's values lie below the overall quantile. That carries what matters of clustering
and of the correlation between looks. Each rank is then found among the values on its side, as if they were independent.
"""

from collections.abc import Sequence

import numpy as np

from aavalid.stats.arrays import Counts, Floats, Rows, dot
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import Batch
from aavalid.stats.measurements import Measurements
from aavalid.stats.methods.smooth_values import filled_in
from aavalid.stats.methods.sorted_values import SortedValues, share_columns
from aavalid.stats.sample import percentile

_COPIES_PER_ID = 2**16  # Data that is read whole stands for so large a population that its values can be spread out.


class SampledValues(SortedValues):
    """`distinct` and `distinct_counts` describe the whole population."""

    def __init__(self, data: Measurements, look: int, quantile: float) -> None:
        super().__init__(data, look, quantile)
        self.below = self._per_row(self._values <= self.quantile)
        self._copies = _COPIES_PER_ID if data.raw.strides is None else 1
        if len(self._rows):
            counts = self._counts[self._rows]
            strides = np.ones_like(counts) if data.raw.strides is None else data.raw.strides[self._rows]
            times_sampled = np.bincount(np.searchsorted(self.distinct, self._values), counts / strides)
            weight = self._copies * dot(counts, strides.astype(float)) / counts.sum()
            all_counts = self._copies * self.distinct_counts
            population = filled_in(self.distinct, all_counts, times_sampled > 1.5, quantile, weight)
            self.distinct, self.distinct_counts = population
            self.quantile = percentile(*population, quantile)

    def cut(self, sizes: Counts, below: Floats) -> tuple[int, Counts] | None:
        """The place in `distinct` that parts the values as `below` does, and each arm's values before it."""
        ends, in_sample = np.cumsum(self.distinct_counts), self._copies * dot(self.below, self._counts)
        place = int(np.abs(ends - in_sample).argmin())
        if place == len(ends) - 1:
            return None
        shifted = below + sizes * (ends[place] - in_sample) / ends[-1]
        return place + 1, np.rint(shifted).astype(np.int64).clip(0, sizes)


def share_sums(looks: Sequence[SampledValues], design: Design, batch: Batch) -> Floats:
    """Control's and treatment's sums of `share_columns`, as an array of (arm, look, column, replicate)."""

    def changes(rows: Rows) -> Floats:
        """Most IDs don't change from one look to the next, and the design skips zeros."""
        table = np.stack([share_columns(each.below[rows], each.events[rows]) for each in looks])
        return np.diff(table, axis=0, prepend=0).reshape(-1, table.shape[-1])

    return design.arm_sums(changes, batch)[:2, 1:].reshape(2, len(looks), -1, batch.size).cumsum(axis=1)

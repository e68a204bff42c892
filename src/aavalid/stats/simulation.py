"""Runs A/A splits in rounds, until the question asked of them is answered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from aavalid.stats.arrays import Floats
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import Batch, Seed
from aavalid.stats.limits import Alternative, Limits
from aavalid.stats.methods.base import Replicates, Test
from aavalid.stats.verdict import Judgement, judge

# Keeps the kernel's running sums in cache, and memory the same for any number of splits.
_MAX_BATCH = 12_800


@dataclass(frozen=True)
class Simulation:
    """The arrays leave out splits with no defined p-value."""

    judgement: Judgement
    p_values: Floats
    differences: Floats
    first_batch: Replicates


@dataclass(frozen=True)
class Experiment:
    test: Test
    design: Design
    alpha: float
    alternative: Alternative
    limits: Limits

    @property
    def cost(self) -> float:
        return self.test.cost(self.design)

    def run(
        self, rounds: Sequence[int], seed: Seed, is_done: Callable[[Judgement], bool] = lambda found: found.is_settled
    ) -> Simulation:
        """Each round is a number of fresh splits."""
        first_batch, p_values, differences, is_loss = None, np.empty(0), np.empty(0), np.empty(0, bool)
        for splits in rounds:
            for done in range(0, splits, _MAX_BATCH):
                batch = self.test.simulate(self.design, Batch(min(_MAX_BATCH, splits - done), (*seed, len(p_values))))
                first_batch, estimates = first_batch or batch, batch.estimates()
                p_values = np.append(p_values, estimates.p_values())
                differences = np.append(differences, estimates.differences)
                is_loss = np.append(is_loss, estimates.is_loss)
            judgement = judge(p_values, is_loss, self.alpha, self.alternative, self.limits)
            if is_done(judgement):
                break
        assert first_batch is not None
        defined = ~np.isnan(p_values)
        return Simulation(judgement, p_values[defined], differences[defined], first_batch)

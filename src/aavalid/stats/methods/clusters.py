"""Cluster-robust tests of the mean event."""

from dataclasses import replace

import numpy as np

from aavalid.stats.arm_sums import drawn_sums
from aavalid.stats.arrays import Counts, Floats
from aavalid.stats.designs.assignments import Assignments
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import Batch
from aavalid.stats.lifts import Arm
from aavalid.stats.machine import compiled
from aavalid.stats.measurements import Measurements
from aavalid.stats.methods import arms
from aavalid.stats.methods.arms import ArmReplicates
from aavalid.stats.methods.base import Options
from aavalid.stats.methods.means import MeanTest
from aavalid.stats.sample import Sample

_FLIPS_PER_CLUSTER = 60


class ClusterRobustTest(MeanTest):
    """CR1. A cluster with no events is assigned with the others, but a regression on the events never sees it."""

    def __init__(self, data: Measurements, options: Options) -> None:
        assert data.raw.denominators is not None
        if not (has_events := data.raw.denominators > 0).all():
            data = replace(data, members=has_events if data.members is None else has_events & data.members)
        super().__init__(data, options, "cluster_robust")


class JackknifeTest(ClusterRobustTest):
    """CR3: the variance from leaving out one cluster at a time, against t.

    A cluster's weight depends on its arm's size, so sums don't suffice, and each replicate's clusters are read.
    """

    def simulate(self, design: Design, batch: Batch) -> ArmReplicates:
        control, treatment = (
            Arm(size, self.centre, offset, variance * size, events)
            for size, offset, events, variance in design.map(self._figures, batch)
        )
        return self.compared(control, treatment, _against_t, batch)

    def cost(self, design: Design) -> float:
        return design.draw_cost() + _FLIPS_PER_CLUSTER * len(self.data.raw.counts) * self.data.looks

    def _totals(self, sample: Sample, look: int) -> list[Floats]:
        assert sample.denominators is not None
        return [sample.deviations(about=self.centre), sample.denominators]

    @np.errstate(divide="ignore", invalid="ignore")
    def _figures(self, drawn: Assignments) -> Floats:
        """An array of (arm, figure, look, replicate): the size, the offset, the events and the variance."""
        size, total, events = drawn_sums(self.data, self._totals, drawn)[:2].swapaxes(0, 1)
        offset, variance = total / events, np.zeros_like(total)
        for look in range(self.data.looks):
            sample = self.data.seen(look)
            rows = np.flatnonzero(sample.counts)
            totals, sizes = self._totals(sample.at(rows), look)
            for step in drawn.steps(len(rows)):
                for arm, counts in enumerate(drawn.counts(rows[step])[:2]):
                    _add_squares(
                        counts, totals[step], sizes[step], offset[arm, look], events[arm, look], variance[arm, look]
                    )
        return np.stack([size, offset, events, variance], axis=1)


def _against_t(control: Arm, treatment: Arm) -> tuple[Floats, Floats, Floats]:
    return *arms.normal(control, treatment)[:2], control.size + treatment.size - 1


@compiled
def _add_squares(
    counts: Counts, totals: Floats, sizes: Floats, offset: Floats, events: Floats, variance: Floats
) -> None:
    """Adds the square of how far the arm's mean moves without each of its clusters."""
    for row in range(len(counts)):
        for replicate in range(counts.shape[1]):
            move = (totals[row] - offset[replicate] * sizes[row]) / (events[replicate] - sizes[row])
            variance[replicate] += counts[row, replicate] * move * move if counts[row, replicate] else 0.0

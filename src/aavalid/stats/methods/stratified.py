"""Welch's test after adjusting for the strata, which cost a degree of freedom each. On pairs it is the paired t."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from aavalid.stats.arrays import Floats
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import Batch
from aavalid.stats.lifts import Arm
from aavalid.stats.methods.arms import ArmReplicates, welch
from aavalid.stats.methods.means import MeanTest
from aavalid.stats.methods.moments import Moments, Refit


class StratifiedTest(MeanTest):
    """The strata are its last covariate. An ID that is alone in its stratum gives no information."""

    def from_sums(self, sums: Floats, design: Design, batch: Batch) -> ArmReplicates:
        enrolled, counted, strata = self._counts(sums, design)
        freedom_left = np.where(counted - strata > 1, counted - strata - 1, np.nan)
        plain, counted_share = self.from_moments(self.moments(sums, design), batch), counted / enrolled

        def formula(control: Arm, treatment: Arm) -> tuple[Floats, Floats, Floats]:
            of_control, of_treatment, freedom = welch(control, treatment)
            widening = (counted - 2) / freedom_left / counted_share**2
            return of_control * widening, of_treatment * widening, freedom * freedom_left / (enrolled - 2)

        offset = plain.control.offset + (plain.treatment.offset - plain.control.offset) / counted_share
        return replace(plain, treatment=replace(plain.treatment, offset=offset), formula=formula)

    def refit(self, design: Design) -> Refit | None:
        """If strata are enrolled whole, their means are the same in every replicate, and need no new fit."""
        return None if design.keeps_strata_whole and len(self.data.raw.covariates) == 1 else super().refit(design)

    def _counts(self, sums: Floats, design: Design) -> Floats:
        """The enrolled IDs, those that share a stratum, and the strata that those are in."""
        refit, allocation = self.refit(design), design.allocation
        if refit and not design.keeps_strata_whole and refit.levels == self.data.raw.covariates[-1].levels > 1:
            return _shared(refit.by_level(Moments.of(sums, refit.variables), sums)[..., 0].sum(axis=0))
        everyone = self._of_everyone[..., None]
        if allocation.enrols_everyone:
            return everyone
        enrolled = sums[:, 0].sum(axis=0)
        scaled = everyone * enrolled / everyone[0]
        return (
            scaled if design.keeps_strata_whole else np.stack([enrolled, enrolled, np.minimum(everyone[2], enrolled)])
        )

    @cached_property
    def _of_everyone(self) -> Floats:
        samples, levels = map(self.data.seen, range(self.data.looks)), self.data.raw.covariates[-1].levels
        return _shared(
            np.stack([np.bincount(each.covariates[-1].values.astype(int), each.counts, levels) for each in samples])
        )


def _shared(sizes: Floats) -> Floats:
    return np.stack([sizes.sum(axis=-1), (sizes * (sizes > 1)).sum(axis=-1), (sizes > 1).sum(axis=-1)])

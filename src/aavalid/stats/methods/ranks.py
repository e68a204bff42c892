"""The Mann-Whitney test, with the tie and continuity corrections of SciPy's asymptotic method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aavalid.stats.arm_sums import arm_sums, drawn_bounds, has_own_caps
from aavalid.stats.arrays import Floats, Positions, dot
from aavalid.stats.designs.assignments import Assignments
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import Batch
from aavalid.stats.lifts import SMALL_LIFT, lift_on_raw, treated_population
from aavalid.stats.limits import Effect
from aavalid.stats.measurements import LAST, Measurements
from aavalid.stats.methods.base import Estimates, Options, Test
from aavalid.stats.methods.means import without_rounding
from aavalid.stats.methods.rank_sums import rank_sums
from aavalid.stats.sample import Sample, collapse
from aavalid.stats.tails import Tails

_FLIPS_PER_RANKED_ROW = 20


@dataclass(frozen=True)
class RankReplicates:
    """Ranks are centred on zero. The difference is the chance that a treated ID outranks a control, less a half."""

    control_size: Floats
    treatment_size: Floats
    treatment_ranks: Floats
    squared_ranks: Floats
    effect: Callable[[float], Floats]

    @np.errstate(divide="ignore", invalid="ignore")
    def estimates(self, lift: float = 0.0, effect: Effect = "absolute") -> Estimates:
        pairs, size = self.control_size * self.treatment_size, self.control_size + self.treatment_size
        excess = self.treatment_ranks + (pairs * self.effect(lift) if lift else 0)
        deviation = np.sqrt(pairs / (size * (size - 1)) * self.squared_ranks)
        deviation[deviation == 0] = np.nan
        sizes = self.control_size, self.treatment_size
        return Estimates(excess / pairs, excess / deviation, sizes, continuity=0.5 / deviation)

    def estimates_of_truth(self, lift: float, effect: Effect) -> Estimates:
        """The interval comes from inverting the test, and removing the true lift gives back the A/A test."""
        return self.estimates()


def _compares_everyone(design: Design) -> bool:
    """Whether control and treatment hold all the IDs, so that ranks are the same in every replicate."""
    return design.allocation.takes_everyone and len(design.allocation.shares) == 2


class RankTest(Test):
    def __init__(self, data: Measurements, options: Options) -> None:
        super().__init__(data, options)
        self._lift = lift_on_raw(data)
        self._ranked = []
        for sample in map(data.seen, range(data.looks)):
            values, counts = collapse(sample.values, sample.counts)
            self._ranked.append((values, counts, np.cumsum(counts) - (counts + counts.sum()) / 2))

    @property
    def baseline(self) -> float:
        return float(self._effect(SMALL_LIFT)[LAST, 0] / SMALL_LIFT)

    def simulate(self, design: Design, batch: Batch) -> RankReplicates:
        if self.data.raw.strides is not None:
            return self._from_overall_ranks(design, batch)
        if _compares_everyone(design):
            (control_size, _), (treatment_size, ranks) = arm_sums(self.data, self._columns, design, batch)
            squares = np.array([[dot(ranks, ranks, counts)] for _, counts, ranks in self._ranked])
            return RankReplicates(control_size, treatment_size, ranks, squares, self._effect)
        # Ranks among everyone would give the wrong variance, so the enrolled are ranked afresh in each replicate.
        tails = Tails(self.data, design.allocation.enrolled) if has_own_caps(self.data, design) else None
        control_size, treatment_size, ranks, squares = design.map(lambda drawn: self._rank(drawn, tails), batch)
        return RankReplicates(control_size, treatment_size, ranks, squares, self._effect)

    def width(self, design: Design) -> int:
        return 2

    def cost(self, design: Design) -> float:
        if _compares_everyone(design) or self.data.raw.strides is not None:
            return super().cost(design)
        return design.draw_cost() + _FLIPS_PER_RANKED_ROW * len(self.data.raw.counts) * self.data.looks

    def influence(self, look: int) -> Floats:
        sample = self.data.seen(look)
        return self._ranks_of(sample.values, look) * (sample.counts > 0)

    @np.errstate(divide="ignore", invalid="ignore")
    def _from_overall_ranks(self, design: Design, batch: Batch) -> RankReplicates:
        """For a sample of the IDs. A rank among the enrolled is taken as that among all, centred and scaled down."""

        def columns(sample: Sample, look: int) -> list[Floats]:
            ranks = self._ranks_of(sample.values, look)
            return [ranks, ranks * ranks]

        control, treatment = arm_sums(self.data, columns, design, batch)[:2]
        size, total, squares = control + treatment
        scale = size / np.array([[counts.sum()] for _, counts, _ in self._ranked])
        excess, spread = (
            treatment[1] - total * treatment[0] / size,
            without_rounding(squares - total**2 / size, squares),
        )
        return RankReplicates(control[0], treatment[0], excess * scale, spread * scale**2, self._effect)

    def _columns(self, sample: Sample, look: int) -> list[Floats]:
        return [self._ranks_of(sample.values, look)]

    def _ranks_of(self, values: Floats, look: int) -> Floats:
        """Ranks are interpolated between the observed values, so that a tiny lift has a tiny effect on ties."""
        observed, _, ranks = self._ranked[look]
        return np.interp(values, observed, ranks) if len(observed) else np.zeros(len(values))

    def _effect(self, lift: float) -> Floats:
        effects = np.zeros((self.data.looks, 1))
        for look in range(self.data.looks):
            if (treated := treated_population(self.data, self._lift, look, lift)).ids:
                effects[look] = dot(self._ranks_of(treated.values, look), treated.counts) / treated.ids**2
        return effects

    @cached_property
    def _ascending(self) -> list[tuple[Positions, Floats]]:
        """At each look, the rows in the analysis and their raw values."""
        found = []
        for sample in (self.data.of_members(self.data.known(look)) for look in range(self.data.looks)):
            rows = np.flatnonzero(sample.counts)
            rows = rows[np.argsort(sample.values[rows], kind="stable")]
            found.append((rows, sample.values[rows]))
        return found

    def _rank(self, drawn: Assignments, tails: Tails | None) -> Floats:
        data, sums = self.data, []
        bounds = drawn_bounds(tails, data.looks, drawn) if tails else [each[..., None] for each in data.bounds]
        for (rows, values), (sides, _) in zip(self._ascending, bounds, strict=True):
            sums.append(rank_sums(drawn, rows, values, np.broadcast_to(sides, (2, drawn.replicates)), data.caps))
        return np.stack(sums, axis=1)

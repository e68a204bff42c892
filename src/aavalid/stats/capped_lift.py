"""A lift that acts on the raw values, before caps and logs change them.

Simulating every trial lift afresh would cost several more runs. Instead, each unit's value under the lift, and its
square, are regressed on its value without the lift and that value's square, over all the data. The regressions turn an
arm's mean and variance in an A/A replicate into those under the lift. What they leave unexplained is added as noise.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from aavalid.stats.adjustment import solve
from aavalid.stats.arrays import Floats, dot
from aavalid.stats.lifts import SMALL_LIFT, Arm, Lift, lift_on_raw
from aavalid.stats.measurements import LAST, Measurements
from aavalid.stats.sample import Sample

_MOST_ROWS = 10_000  # Regressions on a weighted sample of this size give the detectable lift to about 1%.


def lift_on_tested(data: Measurements) -> Lift:
    """How a treatment acts on the values that the test sees."""
    acting = lift_on_raw(data)
    return CappedLift(data, acting) if data.caps or data.takes_logs else acting


class _Response(NamedTuple):
    """How one arm changes. Each field has an entry per look, as a column."""

    change: Floats
    unexplained: Floats
    """The variance, per unit, that the regression of the new values leaves."""
    mean_terms: tuple[Floats, ...]
    """The coefficients of 1, the old deviation and its square, for the new deviation."""
    square_terms: tuple[Floats, ...]
    """The same, for the square of the new deviation."""

    def applied(self, arm: Arm, level: Floats, scale: Floats) -> Arm:
        """Deviations are taken from `level`, and are `scale` times as large as in the regressions."""
        mean = (arm.level - level) / scale
        square = arm.variance / scale**2 + mean * mean
        new_mean, new_square = (a + b * mean + c * square for a, b, c in (self.mean_terms, self.square_terms))
        variance = np.maximum(new_square - new_mean**2, 0) * scale**2
        return replace(arm, offset=arm.offset + (self.change + new_mean - mean) * scale, variance=variance)


class _Population(NamedTuple):
    """The rows in the analysis at one look."""

    raw: Sample
    tested: Sample
    """The same rows as the test sees them with no lift."""
    level: float
    variance: float


@dataclass
class CappedLift(Lift):
    data: Measurements
    acting: Lift

    def __post_init__(self) -> None:
        self._populations: dict[int, _Population] = {}

    def treated_arms(self, control: Arm, treatment: Arm, lift: float, noise: Floats) -> tuple[Arm, Arm]:
        """Control changes too, because the treated IDs move a percentile cap that both arms share."""
        treated_share = float(treatment.size[LAST].sum() / (control.size + treatment.size)[LAST].sum())
        table = np.stack([self._responses(look, lift, treated_share) for look in range(self.data.looks)], axis=-1)
        first, second = (_Response(rows[0], rows[1], tuple(rows[2:5]), tuple(rows[5:])) for rows in table[..., None])
        level, scale = self._level_and_scale(control, treatment)
        control, treatment = first.applied(control, level, scale), second.applied(treatment, level, scale)
        noise = noise * scale * np.sqrt(first.unexplained / control.size + second.unexplained / treatment.size)
        return control, replace(treatment, offset=treatment.offset + noise)

    def baseline(self, level: float) -> float:
        control, treatment = self._responses(self.data.looks - 1, SMALL_LIFT, 0.0)[:, 0]
        return float((treatment - control) / SMALL_LIFT)

    @property
    def _moves_caps(self) -> bool:
        """A segment's caps come from all the IDs, so a lift in the segment leaves them alone."""
        return self.data.caps.has_percentile and not self.data.given_bounds and self.data.members is None

    def _level_and_scale(self, *arms: Arm) -> tuple[Floats, Floats]:
        """A replicate whose own IDs set a high cap has more spread. It is treated as the data in larger units."""
        looks = [self._population(look) for look in range(self.data.looks)]
        level, variance = np.array([(each.level, each.variance) for each in looks]).T[..., None]
        if not self._moves_caps or self.data.takes_logs:
            return level, np.ones(1)
        size = arms[0].size + arms[1].size
        level = np.asarray(sum(arm.level * arm.size for arm in arms) / size)
        own = sum((arm.variance + (arm.level - level) ** 2) * arm.size for arm in arms) / size
        return level, np.sqrt(own / variance)

    @np.errstate(divide="ignore", invalid="ignore")
    def _responses(self, look: int, lift: float, treated_share: float) -> Floats:
        """An array of (arm, number), with the numbers of a _Response in order."""
        raw, before, *_ = self._population(look)
        if not before.has_level:
            return np.array([[0, 0, 0, 1, 0, 0, 0, 1.0]] * 2)  # Nothing changes.
        bounds = self._bounds(look, raw, lift, treated_share)
        control = self.data.unadjusted(raw, bounds)
        distinct, places = np.unique(raw.values, return_inverse=True)
        outcomes, chances = self.acting.outcomes(distinct, raw.level, lift)
        outcomes = self.data.unadjusted(Sample(outcomes, raw.counts), bounds).values
        means = (chances * outcomes).sum(axis=0)
        by_chance = (chances * (outcomes - means) ** 2).sum(axis=0)[places]
        treated = replace(control, values=means[places])

        predictions = np.zeros(len(places))
        if before.predictions is not None and before.predictions.any():
            # The covariates are fitted on both arms together, so their slope follows the lift.
            pooled = (1 - treated_share) * control.deviations() + treated_share * treated.deviations()
            predictions = before.predictions - dot(before.predictions, raw.counts) / raw.counts.sum()
            predictions *= dot(pooled, predictions, raw.counts) / dot(predictions, predictions, raw.counts)
        return np.array(
            [
                [arm.level - before.level, *_regress(before, arm.deviations() - predictions, variance, arm)]
                for arm, variance in ((control, np.zeros(len(places))), (treated, by_chance))
            ]
        )

    def _bounds(self, look: int, raw: Sample, lift: float, treated_share: float) -> Floats:
        """The caps of both arms together."""
        data = self.data
        if not self._moves_caps:
            return data.bounds[look]
        treated = self.acting.treated_population(raw, lift) if lift else raw
        pooled = Sample(
            np.append(raw.values, treated.values),
            np.append(raw.counts * (1 - treated_share), treated.counts * treated_share),
        )
        return np.stack([data.caps.bounds(pooled)[0], data.bounds[look][1]])

    def _population(self, look: int) -> _Population:
        if look not in self._populations:
            data = self.data
            raw, seen = data.of_members(data.known(look)), data.seen(look)
            weights: Any = _thinned(seen) if len(seen.values) > _MOST_ROWS and seen.has_level else seen.counts
            rows = np.flatnonzero(weights)
            raw = replace(raw.at(rows), counts=weights[rows], covariates=())
            before = data.unadjusted(raw, self._bounds(look, raw, 0.0, 0.0))
            if seen.predictions is not None and len(rows):
                predictions = seen.predictions[rows] - dot(seen.predictions[rows], raw.counts) / raw.counts.sum()
                before = replace(before, values=before.values - predictions, predictions=predictions)
            level, variance = 0.0, 1.0
            if before.has_level:
                deviations = before.deviations() * (before.ids / before.exposure)
                level, variance = seen.level, dot(deviations, deviations, before.counts) / before.ids
            self._populations[look] = _Population(raw, before, level, variance)
        return self._populations[look]


def _thinned(sample: Sample) -> Floats:
    """The weights of a systematic sample of the rows, which favours those that lie far out."""
    distances = np.abs(sample.deviations())
    shares = [sample.counts, sample.counts * distances, sample.counts * distances * distances]
    chances = np.minimum(1, sum(each * (_MOST_ROWS / len(shares) / (each.sum() or 1)) for each in shares))
    is_kept = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) > 0
    weights = np.divide(sample.counts, chances, out=np.zeros(len(chances)), where=is_kept)
    return np.asarray(weights * (sample.ids / weights.sum()))


def _regress(before: Sample, deviations: Floats, by_chance: Floats, after: Sample) -> Floats:
    """The unexplained variance, and then the terms of a _Response. `by_chance` is each new value's own variance."""
    weights = before.counts / before.counts.sum()
    old, scale = before.deviations() * (before.counts.sum() / before.exposure), before.counts.sum() / after.exposure
    new = deviations * scale
    terms = np.stack([np.ones(len(old)), old, old * old])
    gram = np.einsum("ir,jr->ij", terms * weights, terms)
    moments = np.einsum("tr,ir->ti", np.stack([new, new * new + by_chance * scale**2]) * weights, terms)
    coefficients = solve(gram, moments, gram.diagonal())
    return np.append(max(0.0, moments[1, 0] - dot(coefficients[0], moments[0])), coefficients)

"""Caps, taken from all arms pooled so that they treat the arms alike."""

from dataclasses import dataclass, replace

import numpy as np

from aavalid.stats.arrays import Counts, Floats
from aavalid.stats.sample import Sample, percentile

Sides = tuple[float | None, float | None]
"""The lower cap and the upper cap."""


@dataclass(frozen=True)
class Caps:
    """A ratio's denominator is capped at its own percentiles too. A fixed number caps the numerator only."""

    numbers: Sides = (None, None)
    percentiles: Sides = (None, None)
    """Each percentile is a share between 0 and 1."""
    among_nonzero: bool = False
    covariates: tuple[int, ...] = ()
    """The places of the covariates that are capped at the value's bounds and at the denominator's, in that order."""

    @property
    def has_percentile(self) -> bool:
        return self.percentiles != (None, None)

    def __bool__(self) -> bool:
        return self.has_percentile or self.numbers != (None, None)

    def columns(self, sample: Sample) -> list[Floats]:
        return [sample.values] if sample.denominators is None else [sample.values, sample.denominators]

    def counted(self, column: Floats, counts: Counts) -> Counts:
        """The IDs that a percentile is taken among."""
        return counts * (column != 0) if self.among_nonzero else counts

    def number_bounds(self) -> Floats:
        """An array of (column, side), which is infinite where there is no cap."""
        bounds = np.array([[-np.inf, np.inf]] * 2)
        bounds[0] = [own if number is None else number for number, own in zip(self.numbers, bounds[0], strict=True)]
        return bounds

    def bounds(self, sample: Sample) -> Floats:
        bounds = self.number_bounds()
        for place, column in enumerate(self.columns(sample)):
            for side, share in enumerate(self.percentiles):
                if share is not None and (counts := self.counted(column, sample.counts)).any():
                    bounds[place, side] = percentile(column, counts, share)
        return bounds

    def apply(self, sample: Sample, bounds: Floats) -> Sample:
        """`bounds` may have a last axis, with an entry for each row."""
        if not self:
            return sample
        values, *denominators = map(self.clip, self.columns(sample), bounds)
        covariates = list(sample.covariates)
        for place, sides in zip(self.covariates if covariates else (), bounds, strict=False):
            covariates[place] = replace(covariates[place], values=self.clip(covariates[place].values, sides))
        denominator = denominators[0] if denominators else None
        return replace(sample, values=values, denominators=denominator, covariates=tuple(covariates))

    def clip(self, column: Floats, sides: Floats) -> Floats:
        clipped: Floats = np.clip(column, *sides)
        # A lower cap that was taken among the non-zero values must not raise the zeros.
        return np.where(column == 0, 0, clipped) if self.among_nonzero else clipped

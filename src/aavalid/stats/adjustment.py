"""Regression adjustment on pre-experiment columns, with one least-squares fit over all arms (CUPED)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from aavalid.stats.arrays import Counts, Floats, dot
from aavalid.stats.sample import Covariate, Sample


@dataclass(frozen=True)
class _Term:
    """A block of the design matrix with one non-zero entry per row, so that no matrix of rows by levels is needed."""

    codes: Counts | None
    entries: Floats
    width: int = 1


@dataclass(frozen=True)
class Fit:
    """Predicts each row's deviation from the metric's level, so adjusting leaves the overall level unchanged."""

    scales: list[tuple[float, float]]
    """Each covariate's mean and spread, which keep the normal equations well conditioned."""
    coefficients: list[Floats]
    """The intercept's coefficient, and then each covariate's."""

    @classmethod
    def of(cls, sample: Sample) -> Self:
        weights = sample.counts.astype(float)
        scales = [_scale(covariate, weights) for covariate in sample.covariates]
        terms = _terms(sample, scales)
        # The widest term's block of the equations is diagonal, so it is eliminated first: it may have 100,000 levels.
        place = max(range(len(terms)), key=lambda each: terms[each].width)
        widest, others = terms[place], [*terms[:place], *terms[place + 1 :], _Term(None, sample.deviations())]
        sizes = np.maximum(_cross(widest, terms[0], weights), 1)
        crossed = np.hstack([_cross(widest, term, weights) for term in others])
        gross = np.block([[_cross(left, right, weights) for right in others] for left in others])
        within = gross - np.einsum("li,lj->ij", crossed / sizes, crossed)
        solution = solve(within[:-1, :-1], within[:-1, -1], gross.diagonal()[:-1])
        parts = np.split(solution, np.cumsum([term.width for term in others[:-2]]).astype(int))
        parts.insert(place, np.einsum("li,i->l", crossed / sizes, np.append(-solution, 1)))
        return cls(scales, parts)

    def adjusted(self, sample: Sample) -> Sample:
        predictions = np.zeros(len(sample.values))
        for term, part in zip(_terms(sample, self.scales), self.coefficients, strict=True):
            predictions += term.entries * (part[0] if term.codes is None else part[term.codes])
        return replace(sample, values=sample.values - predictions, predictions=predictions)


def solve(gram: Floats, moments: Floats, gross: Floats) -> Floats:
    """Solves normal equations along the last axes. A ridge just above rounding error handles collinear terms."""
    ridge = (1e-12 * gross + 1e-200)[..., None] * np.eye(gram.shape[-1])
    return np.asarray(np.linalg.solve(gram + ridge, moments[..., None])[..., 0], float)


def _scale(covariate: Covariate, weights: Floats) -> tuple[float, float]:
    if covariate.levels:
        return 0.0, 1.0
    mean = dot(covariate.values, weights) / weights.sum()
    centred = covariate.values - mean
    return mean, np.sqrt(dot(centred, centred, weights) / weights.sum()) or 1.0


def _terms(sample: Sample, scales: list[tuple[float, float]]) -> list[_Term]:
    ones = np.ones(len(sample.values))
    return [_Term(None, ones)] + [
        _Term(covariate.values.astype(np.int64), ones, covariate.levels)
        if covariate.levels
        else _Term(None, (covariate.values - mean) / spread)
        for covariate, (mean, spread) in zip(sample.covariates, scales, strict=True)
    ]


def _cross(left: _Term, right: _Term, weights: Floats) -> Floats:
    if left.codes is None and right.codes is None:
        return np.array([[dot(left.entries, right.entries, weights)]])
    cells = (0 if left.codes is None else left.codes * right.width) + (0 if right.codes is None else right.codes)
    totals = np.bincount(cells, left.entries * right.entries * weights, left.width * right.width)
    return np.asarray(totals, float).reshape(left.width, right.width)

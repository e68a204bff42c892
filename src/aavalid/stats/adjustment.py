"""Regression adjustment on pre-experiment columns, with one fit over both arms (CUPED)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aavalid.stats.arrays import Counts, Floats, dot
from aavalid.stats.sample import Sample


@dataclass(frozen=True)
class Covariate:
    """A value per row of a sample: a number, or a level's code."""

    values: Floats
    is_categorical: bool


def adjusted(sample: Sample, covariates: Sequence[Covariate]) -> Sample:
    """Takes from each value what the covariates predict of its deviation. The metric's level stays as it was."""
    deviations = sample.deviations()
    predicted = _least_squares(deviations, sample.counts, covariates)
    if np.abs(deviations - predicted).max() <= 1e-9 * np.abs(deviations).max():
        predicted = deviations  # A perfect fit leaves only rounding error, which must not pass for data.
    return replace(sample, values=sample.values - predicted)


def _least_squares(target: Floats, counts: Counts, covariates: Sequence[Covariate]) -> Floats:
    """Each term has one non-zero entry per row, so the normal equations need no matrix of rows by levels."""
    weights = counts.astype(float)
    terms = [_Term(None, np.ones(len(counts))), *(_term(covariate, weights) for covariate in covariates)]
    gram = np.block([[_cross(left, right, weights) for right in terms] for left in terms])
    moments = np.vstack([_cross(term, _Term(None, target), weights) for term in terms])
    solution = np.linalg.lstsq(gram, moments[:, 0], rcond=1e-13)[0]
    predicted = np.zeros(len(target))
    for term, part in zip(terms, np.split(solution, np.cumsum([term.width for term in terms])[:-1]), strict=True):
        predicted += term.entries * (part[0] if term.codes is None else part[term.codes])
    return predicted


@dataclass(frozen=True)
class _Term:
    codes: Counts | None
    entries: Floats
    width: int = 1


def _term(covariate: Covariate, weights: Floats) -> _Term:
    if covariate.is_categorical:
        codes = covariate.values.astype(np.int64)
        return _Term(codes, np.ones(len(codes)), int(codes.max()) + 1)
    centred = covariate.values - dot(covariate.values, weights) / weights.sum()
    return _Term(None, centred / (np.sqrt(dot(centred, centred, weights) / weights.sum()) or 1))


def _cross(left: _Term, right: _Term, weights: Floats) -> Floats:
    if left.codes is None and right.codes is None:
        return np.array([[dot(left.entries, right.entries, weights)]])
    cells = (0 if left.codes is None else left.codes * right.width) + (0 if right.codes is None else right.codes)
    totals = np.bincount(cells, left.entries * right.entries * weights, left.width * right.width)
    return np.asarray(totals, float).reshape(left.width, right.width)

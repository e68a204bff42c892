"""The shape of a metric's values."""

import numpy as np
from numpy.typing import NDArray

from aavalid.results import Evidence
from aavalid.stats.arrays import Floats, dot
from aavalid.stats.sample import Sample
from aavalid.subject import Subject

HANDFUL = 5


def describe(subject: Subject) -> Evidence:
    """Values are as observed; variance and skewness are those that the test sees."""
    observed, counts, ids = subject.observed, subject.observed.counts, subject.observed.ids
    nonzero = ids - int(counts[observed.values == 0].sum())
    mean, skewness, top_values, top_shares = float(dot(observed.values, counts) / ids), 0.0, [], []
    if not subject.untestable_reason:
        deviations = subject.tested.deviations()
        weighted_squares = deviations * deviations * counts
        if spread := weighted_squares.sum():
            skewness = float(dot(weighted_squares, deviations) / ids / (spread / ids) ** 1.5)
            rows = extreme_rows(deviations, HANDFUL)
            rows = np.repeat(rows, np.minimum(counts[rows], HANDFUL))[:HANDFUL]
            top_values, top_shares = observed.values[rows].tolist(), (deviations[rows] ** 2 / spread).tolist()
        mean = observed.level
    return Evidence(
        mean=mean,
        largest_value=float(observed.values.max()),
        skewness=skewness,
        zero_share=1 - nonzero / ids,
        nonzero_ids=nonzero,
        top_values=tuple(top_values),
        top_variance_shares=tuple(top_shares),
    )


def extreme_rows(deviations: Floats, count: int) -> NDArray[np.intp]:
    """The rows that are furthest out, furthest first."""
    distances = np.abs(deviations)
    # Any subset's leaders bound the true ones from below, and the ends of sorted values hold them.
    ends = distances if len(distances) < 2 * count else np.append(distances[:count], distances[-count:])
    rows = np.flatnonzero(distances >= np.sort(ends)[-min(count, len(ends))])
    return rows[np.argsort(-distances[rows], kind="stable")[:count]]


def explained_variance(subject: Subject) -> dict[str, float]:
    """The share of the variance that adjusting for each further pre-experiment column would remove."""
    shares = {}
    for name in subject.data.pre_experiment:
        if name not in subject.settings.covariates:
            try:
                adjusted = subject.changed(covariates=[*subject.settings.covariates, name])
            except ValueError:  # This test takes no covariates.
                continue
            shares[name] = max(0.0, 1 - _spread(adjusted.tested) / _spread(subject.tested))
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _spread(sample: Sample) -> float:
    deviations = sample.deviations()
    return dot(deviations, deviations, sample.counts)

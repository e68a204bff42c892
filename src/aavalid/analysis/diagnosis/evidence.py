"""The shape of a metric's values."""

import numpy as np

from aavalid.analysis.prepared import PreparedMetric
from aavalid.model.results import Evidence
from aavalid.stats.shape import Shape

HANDFUL = 5


def describe(metric: PreparedMetric) -> Evidence:
    """Values are as observed; variance and skewness are those that the test sees."""
    observed, counts, ids = metric.observed, metric.observed.counts, metric.observed.ids
    nonzero = ids - int(counts[np.flatnonzero(observed.values == 0)].sum())
    skewness, top, top_shares = 0.0, observed.at(slice(0)), []
    if not metric.untestable_reason and (shape := Shape.of(metric.tested, HANDFUL)).spread:
        skewness, repeats = shape.skewness, np.minimum(counts[shape.extreme_rows], HANDFUL)
        top = observed.at(np.repeat(shape.extreme_rows, repeats)[:HANDFUL])
        top_shares = np.repeat(shape.variance_shares, repeats)[:HANDFUL].tolist()
    return Evidence(
        mean=observed.level if observed.has_level else 0.0,
        largest_value=float(observed.values.max()),
        skewness=skewness,
        zero_share=1 - nonzero / ids,
        nonzero_ids=nonzero,
        top_values=tuple(top.values.tolist()),
        top_denominators=None if top.denominators is None else tuple(top.denominators.tolist()),
        top_variance_shares=tuple(top_shares),
    )


def explained_variance(metric: PreparedMetric) -> dict[str, float]:
    """The share of the variance that adjusting for each further pre-experiment column would remove."""
    shares = {}
    for name in metric.data.pre_experiment:
        if name not in metric.settings.covariates:
            try:
                adjusted = metric.changed(covariates=[*metric.settings.covariates, name])
            except ValueError:  # This test takes no covariates.
                continue
            shares[name] = max(0.0, 1 - Shape.of(adjusted.tested).spread / Shape.of(metric.tested).spread)
    return dict(sorted(shares.items(), key=lambda item: -item[1]))

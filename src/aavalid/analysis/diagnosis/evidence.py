"""The shape of a metric's values."""

import numpy as np

from aavalid.analysis.prepared import PreparedMetric
from aavalid.model.results import Evidence, rounded
from aavalid.stats.sample import Sample, percentile
from aavalid.stats.shape import Shape

HANDFUL = 5
_FEWEST_MIXED = 2  # The mean of fewer different values gives them away.


def evidence_of(metric: PreparedMetric) -> Evidence:
    """Variance and skewness are those that the test sees. A single ID's value is rounded, since it may identify it."""
    observed, raw = metric.observed, metric.measurements.raw
    counts, ids = raw.counts, raw.ids
    nonzero = ids - int(counts[np.flatnonzero(raw.values == 0)].sum())
    skewness, top, top_shares = 0.0, observed.at(slice(0)), []
    if not metric.untestable_reason and (shape := Shape.of(metric.tested, HANDFUL)).spread:
        skewness = shape.skewness
        if metric.settings.compares_means:  # How far out a value lies means nothing to ranks and quantiles.
            repeats = np.minimum(counts[shape.extreme_rows], HANDFUL)
            top = observed.at(np.repeat(shape.extreme_rows, repeats)[:HANDFUL])
            top_shares = np.repeat(shape.variance_shares, repeats)[:HANDFUL].tolist()
    is_as_tested = not (metric.settings.is_capped or metric.settings.transform or raw.covariates)

    def mean(sample: Sample) -> float:
        level = sample.level if sample.has_level else 0.0
        return level if min(nonzero, len(counts)) > _FEWEST_MIXED or metric.is_binary else rounded(level)

    return Evidence(
        mean=mean(observed),
        raw_mean=mean(raw),
        largest_value=rounded(raw.values.max()),
        skewness=skewness,
        raw_skewness=skewness if is_as_tested or not raw.has_level else Shape.of(raw).skewness,
        zero_share=1 - nonzero / ids,
        nonzero_ids=nonzero,
        top_values=tuple(map(rounded, top.values)),
        quantile_value=_quantile_value(metric),
        top_denominators=None if top.denominators is None else tuple(map(rounded, top.denominators)),
        top_variance_shares=tuple(top_shares),
    )


def _quantile_value(metric: PreparedMetric) -> float | None:
    share, sample, events = metric.settings.quantile, metric.observed, metric.measurements.events
    if share is None or not sample.has_level:
        return None
    values, counts = (events.values, sample.counts[events.rows]) if events else (sample.values, sample.counts)
    return rounded(percentile(values, counts, share))


def explained_variance(metric: PreparedMetric) -> dict[str, float]:
    """The share of the variance that adjusting for each further pre-experiment column would remove."""
    shares = {}
    for name in metric.data.pre_experiment:
        if name not in metric.settings.covariate_names:
            try:
                adjusted = metric.changed(covariates=[*metric.settings.covariates, name])
            except ValueError:  # This test takes no covariates.
                continue
            shares[name] = max(0.0, 1 - Shape.of(adjusted.tested).spread / Shape.of(metric.tested).spread)
    return dict(sorted(shares.items(), key=lambda item: -item[1]))

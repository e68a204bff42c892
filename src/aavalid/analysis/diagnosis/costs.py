"""What a remedy takes from a metric, and what it asks of the experiment."""

from dataclasses import dataclass, replace

import numpy as np

from aavalid.analysis.diagnosis.outliers import leading_extremes
from aavalid.analysis.prepared import PreparedMetric
from aavalid.model.remedies import EXAMPLE_LIFT
from aavalid.model.splits import Comparison
from aavalid.stats.arrays import Floats, dot
from aavalid.stats.lifts import lift_on_raw
from aavalid.stats.measurements import LAST
from aavalid.stats.sample import Sample

# Under another cause, such as skew, IDs that lie so many times as far out as the next are outliers all the same.
_PLAIN_GAP = 8


@dataclass(frozen=True)
class CapCost:
    """All fields except `distortion` are copied to the Remedy."""

    distortion: float = 0.0
    """The share of the values' absolute total that the cap moves, with the named outliers left out."""
    removed_share: float | None = None
    removed_negative_share: float | None = None
    hidden_lift_share: float | None = None
    capped_share: float | None = None
    ratio_change: float | None = None


def cap_cost(before: PreparedMetric, after: PreparedMetric, comparison: Comparison, outliers: int | None) -> CapCost:
    """`outliers` is the number of IDs that the cause names."""
    old, data = before.observed, after.measurements
    new = data.caps.apply(replace(before.measurements.raw, counts=old.counts), data.bounds[LAST])
    others = np.array(old.counts)
    for extremes in leading_extremes(before):
        if extremes.ids == outliers or (not outliers and extremes.gap >= _PLAIN_GAP):
            others[extremes.rows] = 0
    distortions = [
        dot(np.abs(was - now), others) / (dot(np.abs(was), others) or 1)
        for was, now in zip(data.caps.columns(old), data.caps.columns(new), strict=True)
    ]

    def removed(was: Floats, now: Floats) -> float | None:
        total = dot(was, old.counts)
        return 1 - dot(now, old.counts) / total if total else None

    return CapCost(
        distortion=max(distortions),
        removed_share=removed(old.values, new.values),
        removed_negative_share=removed(np.minimum(old.values, 0), np.minimum(new.values, 0)) or None,
        hidden_lift_share=_hidden_lift(after, comparison),
        capped_share=int(old.counts[new.values < old.values].sum()) / old.ids or None,
        ratio_change=(new.level - old.level) / abs(old.level) if before.settings.is_ratio and old.level else None,
    )


def _hidden_lift(metric: PreparedMetric, comparison: Comparison) -> float | None:
    """A treatment acts before the cap, and a percentile is then taken from both arms pooled."""
    data = metric.measurements
    control = replace(data.raw, covariates=())
    treated = lift_on_raw(data).treated_population(control, EXAMPLE_LIFT)
    bounds = data.bounds[LAST]
    if data.caps.has_percentile and data.given_bounds is None:
        share = comparison.treatment / (comparison.control + comparison.treatment)
        pooled = Sample(
            np.append(control.values, treated.values),
            np.append(control.counts * (1 - share), treated.counts * share),
            None if control.denominators is None else np.tile(control.denominators, 2),
        )
        bounds = data.caps.bounds(pooled)
    level, lifted = (data.caps.apply(arm, bounds).level for arm in (control, treated))
    return 1 - (lifted / level - 1) / EXAMPLE_LIFT if level else None


def growth_in_ids(
    before: PreparedMetric, old: Comparison, after: PreparedMetric, new: Comparison
) -> tuple[float | None, float | None]:
    """The relative changes in the number of treated IDs and in that of all IDs. None is no change."""
    traffic = after.planned_size(new) / before.planned_size(old)
    exposure = traffic * (1 - new.control / new.all_arms) / (1 - old.control / old.all_arms)
    return round(exposure - 1, 2) or None, round(traffic - 1, 2) or None

"""The sizes and splits at which a metric is valid. Validity is not monotone in size, so a grid is scanned."""

import math
from itertools import takewhile

from aavalid.analysis.diagnosis.causes import IDS_PER_SQUARED_SKEWNESS
from aavalid.analysis.diagnosis.other_data import at_size
from aavalid.analysis.diagnosis.probes import is_affordable, probe
from aavalid.analysis.judging import rates
from aavalid.analysis.prepared import PreparedMetric
from aavalid.model.design import MAX_SIZE
from aavalid.model.results import Evidence, SafeRange, SizePoint
from aavalid.model.splits import Comparison, Split
from aavalid.stats.verdict import Judgement

_SIZES = [step * 10**power for power in range(2, 11) for step in (1, 3) if step * 10**power <= MAX_SIZE]
_SMALLER_ARMS = (50, 40, 30, 20, 10, 5, 2, 1)
_REACH = 120  # Sizes go from about a hundredth of the planned one to a hundred times the data's.
_SAME_SIZE = 0.2  # In logs: a size on the grid this near to the planned one would tell nothing new.


def safe_range(
    metric: PreparedMetric, comparison: Comparison, found: Judgement, evidence: Evidence, thorough: bool
) -> SafeRange:
    curve = _curve(metric, comparison, found, thorough)
    valid_tail = list(takewhile(lambda point: point.verdict == "valid", reversed(curve)))
    smaller_share = min(comparison.control, comparison.treatment) / comparison.all_arms
    rule_applies = (
        metric.settings.compares_means
        and metric.test.design_effect() is None
        and metric.experiment(comparison).promise.is_uniform
    )
    rule_of_thumb = math.ceil(IDS_PER_SQUARED_SKEWNESS * evidence.skewness**2 / smaller_share)
    return SafeRange(
        curve=tuple(curve),
        valid_from=valid_tail[-1].size if valid_tail else None,
        most_uneven_split=_most_uneven_split(metric, comparison, found, thorough),
        rule_of_thumb_size=rule_of_thumb if rule_applies else None,
    )


def _curve(metric: PreparedMetric, comparison: Comparison, found: Judgement, thorough: bool) -> list[SizePoint]:
    planned, ids = max(1, round(metric.planned_size(comparison))), metric.ids
    reference = metric.experiment(comparison).cost
    # The data's own size is the last that needs no resampling, and where an outlier tells most.
    anchors = {planned, ids} if ids > planned else {planned}
    grid = [size for size in _SIZES if all(abs(math.log(size / anchor)) > _SAME_SIZE for anchor in anchors)]
    curve: list[SizePoint] = []
    for size in sorted({*grid, *anchors}):
        if size > max(anchors) and len(curve) > 1 and all(point.verdict == "valid" for point in curve[-2:]):
            break
        if size == planned:
            curve.append(_point(size, found, size > ids))
        elif planned / _REACH <= size <= max(anchors) * _REACH and (
            probed := _probe_size(metric, comparison, size, reference, thorough)
        ):
            curve.append(_point(size, probed, size > ids))
    return curve


def _probe_size(
    metric: PreparedMetric, comparison: Comparison, size: int, reference: float, thorough: bool
) -> Judgement | None:
    """Above the data's size, both a resample and a population of that size must be valid. None if it costs too much."""
    if not is_affordable(metric, comparison, size, reference, thorough):
        return None
    found = probe(metric, comparison, size, thorough)
    larger = at_size(metric, size) if size > metric.ids and found.verdict == "valid" else None
    return _probe_size(larger, comparison, larger.ids, reference, thorough) if larger else found


def _point(size: int, found: Judgement, extrapolated: bool) -> SizePoint:
    return SizePoint(size=size, extrapolated=extrapolated, **vars(rates(found)))


def _most_uneven_split(metric: PreparedMetric, comparison: Comparison, found: Judgement, thorough: bool) -> str | None:
    """Of the IDs in these two arms, with the same arm the smaller; every evener split that is tried is valid too."""
    both, best = comparison.control + comparison.treatment, None
    others = [share for arm, share in enumerate(comparison.split.shares) if arm not in (0, comparison.arm)]
    for smaller in _SMALLER_ARMS:
        control = 100 - smaller if comparison.control >= comparison.treatment else smaller
        tried = Comparison(Split((both * control / 100, both * (1 - control / 100), *others)))
        is_known = math.isclose(tried.control, comparison.control)
        if (found if is_known else probe(metric, tried, None, thorough)).verdict != "valid":
            break
        best = f"{control}/{100 - control}"
    return best

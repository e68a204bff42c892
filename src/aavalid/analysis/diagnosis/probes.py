"""The simulations that diagnosis runs, each no longer than its question needs."""

import numpy as np

from aavalid.analysis.prepared import PreparedMetric, Purpose
from aavalid.errors import DataError
from aavalid.model.splits import Comparison
from aavalid.stats.simulation import Simulation
from aavalid.stats.verdict import Judgement, judge

# In coin flips, so that results don't depend on the machine: about a tenth of a second.
_PROBE_BUDGET = 4e9
_THOROUGH_BUDGET = 2e11
_FLIPS_PER_P_VALUE = 25_000


def probe(
    metric: PreparedMetric, comparison: Comparison, purpose: Purpose, size: int | None = None, thorough: bool = False
) -> Judgement:
    """A verdict from as many splits as it takes to settle it, or as the budget allows."""
    experiment, rounds = metric.experiment(comparison, size), [_full_run(metric) // 5]
    affordable = (_THOROUGH_BUDGET if thorough else _PROBE_BUDGET) / (experiment.cost + _FLIPS_PER_P_VALUE)
    while 2 * sum(rounds) <= min(affordable, 4 * _full_run(metric)):
        rounds.append(sum(rounds))
    try:
        return experiment.run(rounds, metric.seed(purpose, size or 0)).judgement
    except DataError:  # A team's own test may raise on a small sample, which must not cost the metric its verdict.
        undefined = np.full(rounds[0], np.nan)
        return judge(undefined, undefined < 0, experiment.alpha, experiment.alternative, experiment.limits)


def is_affordable(
    metric: PreparedMetric, comparison: Comparison, size: int | None, reference: float, thorough: bool
) -> bool:
    """Whether the shortest probe fits the budget, or costs about a full run at `reference` flips per split."""
    flips = metric.experiment(comparison, size).cost * _full_run(metric) / 5
    return flips <= max(_THOROUGH_BUDGET if thorough else _PROBE_BUDGET, reference * _full_run(metric))


def prove(metric: PreparedMetric, comparison: Comparison) -> Simulation | None:
    """Screens a remedy, then wants every interval wholly in the valid band on fresh splits, so that it holds again."""
    experiment, splits = metric.experiment(comparison), _full_run(metric)

    def is_decided(found: Judgement) -> bool:
        return found.is_surely_valid or found.is_surely_not_valid

    screening = experiment.run(
        [splits // 10, splits // 10, splits // 5],
        metric.seed(Purpose.SEARCH),
        lambda found: found.is_surely_not_valid or (found.verdict == "valid" and found.simulations >= splits // 5),
    )
    if screening.judgement.verdict != "valid":
        return None
    confirmation = experiment.run([splits] * 4, metric.seed(Purpose.CONFIRMATION), is_decided)
    return confirmation if confirmation.judgement.is_surely_valid else None


def _full_run(metric: PreparedMetric) -> int:
    """Fewer splits than this could prove nothing, so a lower `simulations` counts only for a slow test of one's own."""
    settings = metric.settings
    return max(settings.planned_simulations, round((200 if settings.has_custom_test else 500) / settings.alpha))

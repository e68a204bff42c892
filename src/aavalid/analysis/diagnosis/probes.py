"""The simulations that diagnosis runs, each no longer than its question needs."""

import numpy as np

from aavalid.analysis.prepared import PreparedMetric, Purpose
from aavalid.errors import DataError
from aavalid.model.settings import EXPECTED_FALSE_POSITIVES
from aavalid.model.splits import Comparison
from aavalid.stats.simulation import Simulation
from aavalid.stats.verdict import Judgement, Promise, judge

# In coin flips, so that results don't depend on the machine: about a tenth of a second.
_PROBE_BUDGET = 4e9
_THOROUGH_BUDGET = 2e11
_ROUNDS = 4
_FALSE_POSITIVES_OF_CUSTOM = 200
_PROBE_PARTS = 5  # A probe starts with a fifth of a full run.


def probe(
    metric: PreparedMetric, comparison: Comparison, purpose: Purpose, size: int | None = None, thorough: bool = False
) -> Judgement:
    """A verdict from as many replicates as it takes to settle it, or as the budget allows."""
    rounds = [_full_run(metric) // _PROBE_PARTS]
    try:
        experiment = metric.experiment(comparison, size)
        affordable = (_THOROUGH_BUDGET if thorough else _PROBE_BUDGET) / experiment.cost
        while 2 * sum(rounds) <= min(affordable, _ROUNDS * _full_run(metric)):
            rounds.append(sum(rounds))
        return experiment.run(rounds, metric.seed(purpose, size or 0)).judgement
    except DataError:  # A custom test may raise on a small sample, which must not cost the metric its verdict.
        undefined = np.full(rounds[0], np.nan)
        return judge(undefined, undefined < 0, Promise(metric.settings.alpha), metric.settings.limits)


def is_affordable(
    metric: PreparedMetric, comparison: Comparison, size: int | None, reference: float, thorough: bool
) -> bool:
    """Whether the shortest probe fits the budget, or costs about a full run at `reference` flips per replicate."""
    flips = metric.experiment(comparison, size).cost * _full_run(metric) / _PROBE_PARTS
    return flips <= max(_THOROUGH_BUDGET if thorough else _PROBE_BUDGET, reference * _full_run(metric))


def prove(metric: PreparedMetric, comparison: Comparison) -> Simulation | None:
    """Screens a remedy, then wants every interval wholly in the valid band on fresh replicates."""
    experiment, replicates = metric.experiment(comparison), _full_run(metric)

    def is_decided(found: Judgement) -> bool:
        return found.is_surely_valid or found.is_surely_not_valid

    screening = experiment.run(
        [replicates // 10, replicates // 10, replicates // 5],
        metric.seed(Purpose.SEARCH),
        lambda found: found.is_surely_not_valid or (found.verdict == "valid" and found.simulations >= replicates // 5),
    )
    if screening.judgement.verdict != "valid":
        return None
    confirmation = experiment.run([replicates] * _ROUNDS, metric.seed(Purpose.CONFIRMATION), is_decided)
    return confirmation if confirmation.judgement.is_surely_valid else None


def _full_run(metric: PreparedMetric) -> int:
    """Fewer replicates than this could prove nothing, so a lower `simulations` counts only for a slow custom test."""
    settings = metric.settings
    expected = _FALSE_POSITIVES_OF_CUSTOM if settings.has_custom_test else EXPECTED_FALSE_POSITIVES
    return max(settings.planned_simulations, round(expected / settings.alpha))

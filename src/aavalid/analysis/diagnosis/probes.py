"""The simulations that diagnosis runs, each no longer than its question needs."""

import numpy as np

from aavalid.analysis.prepared import PreparedMetric, Purpose
from aavalid.errors import DataError
from aavalid.model.results import BROKEN_VERDICTS
from aavalid.model.settings import EXPECTED_FALSE_POSITIVES
from aavalid.model.splits import Comparison
from aavalid.stats.simulation import IsDone, Simulation
from aavalid.stats.verdict import Judgement, Promise, judge

# In coin flips, so that results don't depend on the machine: about a tenth of a second.
_PROBE_BUDGET = 4e9
_THOROUGH_BUDGET = 2e11
_ROUNDS = 4
_FALSE_POSITIVES_OF_CUSTOM = 200
_PROBE_PARTS = 5  # A probe starts with a fifth of a full run.
_SCREENING_PARTS = (20, 20, 10, 5)  # Its rounds are a twentieth of a full run, and so on.
_DOUBLING_PARTS = (8, 8, 4, 2)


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


def is_valid(metric: PreparedMetric, comparison: Comparison) -> bool:
    return _run(metric, comparison, None, _is_decided).verdict == "valid"


def is_sound(metric: PreparedMetric, comparison: Comparison, size: int | None = None, surely: bool = False) -> bool:
    """Whether it is valid or borderline. With `surely`, one at the very edge of invalid doesn't count."""
    found = _run(metric, comparison, size, lambda found: not found.may_be_invalid)
    return found.verdict not in BROKEN_VERDICTS and not (surely and found.may_be_invalid)


def screen(metric: PreparedMetric, comparison: Comparison) -> bool:
    """A short run that rules out most changes that don't work."""
    replicates = _full_run(metric)
    screening = metric.experiment(comparison).run(
        [replicates // part for part in _SCREENING_PARTS],
        metric.seed(Purpose.SEARCH),
        lambda found: found.is_surely_not_valid or (found.verdict == "valid" and found.simulations >= replicates // 5),
    )
    return screening.judgement.verdict == "valid"


def confirm(metric: PreparedMetric, comparison: Comparison, surely: bool) -> Simulation | None:
    """On replicates that had no part in the choice. `surely` wants every interval wholly in the valid band."""
    rounds = [_full_run(metric)] * _ROUNDS
    simulation = metric.experiment(comparison).run(rounds, metric.seed(Purpose.CONFIRMATION), _is_decided)
    found = simulation.judgement
    return simulation if found.is_surely_valid or (found.verdict == "valid" and not surely) else None


def full_run_cost(metric: PreparedMetric, comparison: Comparison) -> float:
    return metric.experiment(comparison).cost * _full_run(metric)


def _is_decided(found: Judgement) -> bool:
    return found.is_surely_valid or found.is_surely_not_valid


def _run(metric: PreparedMetric, comparison: Comparison, size: int | None, is_done: IsDone) -> Judgement:
    """In rounds that double, up to a full run."""
    rounds = [_full_run(metric) // part for part in _DOUBLING_PARTS]
    return metric.experiment(comparison, size).run(rounds, metric.seed(Purpose.SEARCH, 1), is_done).judgement


def _full_run(metric: PreparedMetric) -> int:
    """Fewer replicates than this could prove nothing, so a lower `simulations` counts only for a slow custom test."""
    settings = metric.settings
    expected = _FALSE_POSITIVES_OF_CUSTOM if settings.has_custom_test else EXPECTED_FALSE_POSITIVES
    return max(settings.planned_simulations, round(expected / settings.alpha))

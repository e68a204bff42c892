"""The simulations that diagnosis runs, each no longer than its question needs."""

import math
from collections.abc import Sequence

import numpy as np

from aavalid.analysis.diagnosis.candidates import MIN_CAPPED_IDS
from aavalid.analysis.prepared import PreparedMetric, Purpose
from aavalid.errors import DataError
from aavalid.model.rates import BROKEN_VERDICTS
from aavalid.model.settings import EXPECTED_FALSE_POSITIVES
from aavalid.model.splits import Comparison
from aavalid.stats.sensitivity import sensitivity
from aavalid.stats.simulation import Experiment, IsDone, Simulation
from aavalid.stats.summaries import Sensitivity
from aavalid.stats.verdict import Judgement, Promise, judge

# In coin flips, so that results don't depend on the machine: about a tenth of a second.
_PROBE_BUDGET = 4e9
_THOROUGH_BUDGET = 2e11
_FALSE_POSITIVES_OF_CUSTOM = 200

# The rounds of each kind of simulation, in full runs. Each stops as soon as its question is answered.
_PROBE_ROUNDS = (0.125, 0.125, 0.25, 0.5, 1)
_CAREFUL_ROUNDS = (0.125, 0.125, 0.25, 0.5)
_SCREENING_ROUNDS = (0.1, 0.1, 0.2, 0.4)
_SETTLING_ROUNDS = (0.25, 0.25, 0.5, 1, 2)


def probe(metric: PreparedMetric, comparison: Comparison, size: int | None, thorough: bool) -> Judgement:
    """A verdict for one size or split of the safe range. A thorough one is settled, as far as the budget allows."""
    purpose = Purpose.SAFE_RANGE
    if thorough:
        return _within_budget(metric, comparison, purpose, size, _SETTLING_ROUNDS, _THOROUGH_BUDGET, _is_settled)
    enough = sum(_rounds(metric, _PROBE_ROUNDS)[:2])

    def is_done(found: Judgement) -> bool:
        # A short run is called valid only if it also rules out invalid, so a wrong answer is never far wrong.
        return (
            found.verdict == "valid" or found.is_settled or (found.simulations > enough and found.is_likely_not_valid)
        )

    return _within_budget(metric, comparison, purpose, size, _PROBE_ROUNDS, _PROBE_BUDGET, is_done)


def probe_cause(metric: PreparedMetric, comparison: Comparison) -> Judgement:
    return _within_budget(metric, comparison, Purpose.CAUSE, None, _SETTLING_ROUNDS, _PROBE_BUDGET, _is_settled)


def is_affordable(
    metric: PreparedMetric, comparison: Comparison, size: int | None, reference: float, thorough: bool
) -> bool:
    """Whether the shortest probe fits the budget, or costs about a full run at `reference` flips per replicate."""
    try:
        flips = metric.experiment(comparison, size).cost * _full_run(metric) * _SETTLING_ROUNDS[0]
    except DataError:  # Not every design can be drawn at every size.
        return False
    return flips <= max(_THOROUGH_BUDGET if thorough else _PROBE_BUDGET, reference * _full_run(metric))


def is_valid(metric: PreparedMetric, comparison: Comparison) -> bool:
    return (
        _run(metric, comparison, None, lambda found: found.verdict == "valid" or found.is_surely_not_valid).verdict
        == "valid"
    )


def is_sound(metric: PreparedMetric, comparison: Comparison, size: int | None = None, surely: bool = False) -> bool:
    """Whether it is valid or borderline. With `surely`, one at the very edge of invalid doesn't count."""
    found = _run(metric, comparison, size, lambda found: not found.may_be_invalid)
    return found.verdict not in BROKEN_VERDICTS and not (surely and found.may_be_invalid)


def screen(metric: PreparedMetric, comparison: Comparison) -> bool:
    """A short run that rules out most changes that don't work."""
    rounds = _rounds(metric, _SCREENING_ROUNDS)

    def is_done(found: Judgement) -> bool:
        return found.verdict == "valid" or _is_hopeless(found, sum(rounds[:2]))

    return (
        rough_experiment(metric, comparison).run(rounds, metric.seed(Purpose.SEARCH), is_done).judgement.verdict
        == "valid"
    )


def confirm(metric: PreparedMetric, comparison: Comparison, surely: bool) -> Simulation | None:
    """On replicates that had no part in the choice. `surely` wants every interval wholly in the valid band."""
    rounds = _rounds(metric, _SETTLING_ROUNDS)

    def is_done(found: Judgement) -> bool:
        return _is_decided(found) or (surely and _is_hopeless(found, rounds[0]))

    simulation = metric.experiment(comparison).run(rounds, metric.seed(Purpose.CONFIRMATION), is_done)
    found = simulation.judgement
    return simulation if found.is_surely_valid or (found.verdict == "valid" and not surely) else None


def quick_sensitivity(metric: PreparedMetric, comparison: Comparison) -> Sensitivity:
    experiment, replicates = metric.experiment(comparison), _rounds(metric, _SETTLING_ROUNDS)[0]
    return sensitivity(experiment, experiment.run([replicates], metric.seed(Purpose.CONFIRMATION)))


def full_run_cost(metric: PreparedMetric, comparison: Comparison, is_rough: bool = False) -> float:
    experiment = rough_experiment(metric, comparison) if is_rough else metric.experiment(comparison)
    return experiment.cost * _full_run(metric)


def _is_decided(found: Judgement) -> bool:
    return found.is_surely_valid or found.is_surely_not_valid


def _is_settled(found: Judgement) -> bool:
    return found.is_settled


def _is_hopeless(found: Judgement, enough: int) -> bool:
    """An estimate that lies well outside the valid band after enough replicates will hardly end up surely inside it."""
    return found.is_surely_not_valid or (found.simulations >= enough and found.is_likely_not_valid)


def _run(metric: PreparedMetric, comparison: Comparison, size: int | None, is_done: IsDone) -> Judgement:
    rounds = _rounds(metric, _CAREFUL_ROUNDS)
    return rough_experiment(metric, comparison, size).run(rounds, metric.seed(Purpose.SEARCH, 1), is_done).judgement


def rough_experiment(metric: PreparedMetric, comparison: Comparison, size: int | None = None) -> Experiment:
    """Taking a percentile cap from each replicate's own IDs costs ten times as much, so only a proof does that.

    Where several enrolled IDs lie beyond the cap, the cap of all the IDs tames the same outliers.
    """
    settings, whole = metric.settings, metric.population[0] if metric.population else metric
    enrolled = (size or metric.planned_size(comparison)) / metric.ids
    varies = settings.has_percentile_cap and settings.design.is_independent and not math.isclose(enrolled, 1)
    is_steady = varies and whole.measurements.ids_beyond_cap(enrolled) >= MIN_CAPPED_IDS
    return (metric.under_fixed_caps if is_steady else metric).experiment(comparison, size)


def _within_budget(
    metric: PreparedMetric,
    comparison: Comparison,
    purpose: Purpose,
    size: int | None,
    full_runs: Sequence[float],
    budget: float,
    is_done: IsDone,
) -> Judgement:
    rounds = _rounds(metric, full_runs)
    try:
        experiment = metric.experiment(comparison, size)
        while sum(rounds) * experiment.cost > budget and sum(rounds) > _SETTLING_ROUNDS[0] * _full_run(metric) + 1:
            rounds.pop()
        return experiment.run(rounds, metric.seed(purpose, size or 0), is_done).judgement
    except DataError:  # A custom test may raise on a small sample, which must not cost the metric its verdict.
        undefined, calls = np.full(rounds[0], np.nan), np.zeros(rounds[0], np.int8)
        return judge(undefined, calls, Promise(metric.settings.alpha), metric.settings.limits)


def _rounds(metric: PreparedMetric, full_runs: Sequence[float]) -> list[int]:
    return [round(share * _full_run(metric)) for share in full_runs]


def _full_run(metric: PreparedMetric) -> int:
    """Fewer replicates than this could prove nothing, so a lower `simulations` counts only for a slow custom test."""
    settings = metric.settings
    expected = _FALSE_POSITIVES_OF_CUSTOM if settings.has_custom_test else EXPECTED_FALSE_POSITIVES
    return max(settings.planned_simulations, round(expected / settings.alpha))

"""Whether the arms differed before they entered, or differ in how many values they lost."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aavalid.analysis.experiments.measured import MeasuredMetric
from aavalid.messages import problems
from aavalid.model.enrolment import Enrolment
from aavalid.model.experiment_results import Problem
from aavalid.model.metric_data import Factor
from aavalid.stats.arrays import Floats
from aavalid.stats.experiments.balance import cross_table, levels_p_value, values_p_value
from aavalid.stats.experiments.p_values import bonferroni_significant


@dataclass(frozen=True)
class Imbalance:
    """A column from before the experiment on which the arms differ."""

    problem: Problem
    metric: MeasuredMetric
    column: Floats | Factor
    """With a row for each of the metric's."""
    is_adjusted_for: bool


def find_imbalance(enrolment: Enrolment, metrics: Sequence[MeasuredMetric], level: float) -> Imbalance | None:
    """Numbers are compared by their ranks, so that a few huge values neither hide a difference nor make one."""
    columns: dict[str, tuple[MeasuredMetric, Floats | Factor, bool]] = {}
    for metric in (each for each in metrics if not _keeps_only_active_ids(each)):
        for name, column in (metric.data.candidate_covariates | metric.before | metric.data.covariates).items():
            is_own = name in metric.settings.pre_period_names
            label = f"the pre-period's {metric.name}" if is_own and len(metric.settings.measures) == 1 else name
            columns.setdefault(label, (metric, column, name in metric.data.covariates))
    arms = enrolment.arms
    p_values = {name: _p_value(column, arms.at(metric.units)) for name, (metric, column, _) in columns.items()}
    unequal = bonferroni_significant(p_values, level)
    if not unequal:
        return None
    worst, (metric, column, is_adjusted_for) = unequal[0], columns[unequal[0]]
    if isinstance(column, Factor):
        sentence = problems.unequal_levels(worst, p_values[worst])
    else:
        codes = arms.codes[metric.units]
        means = {arm: float(column[codes == code].mean()) for code, arm in enumerate(arms.levels) if code in codes}
        sentence = problems.unequal_means(worst, means, p_values[worst])
    sentence = f"{sentence} {problems.others_too(unequal[1:])}".strip()
    problem = Problem(kind="unequal_before", sentence=sentence, p_value=p_values[worst])
    return Imbalance(problem, metric, column, is_adjusted_for)


def _keeps_only_active_ids(metric: MeasuredMetric) -> bool:
    """A mean of orders has only the buyers. If the treatment changes who buys, they differ with no fault."""
    settings = metric.settings
    needs_events = settings.per == "event" or any(each.aggregate in ("mean", "max") for each in settings.measures)
    return needs_events and metric.data.dropped_ids > 0


def _p_value(column: Floats | Factor, arms: Factor) -> float:
    if isinstance(column, Factor):
        return levels_p_value(cross_table(arms.codes, len(arms.levels), column.codes, len(column.levels)))
    return values_p_value(column, arms.codes, len(arms.levels), by_ranks=True)


def missing_values_problem(enrolment: Enrolment, metrics: Sequence[MeasuredMetric], level: float) -> Problem | None:
    """Only NULLs count. An ID with no events may be the treatment's true effect, as when fewer people buy."""
    arms, count = enrolment.arms, len(enrolment.arms.levels)
    nulls = {metric.name: metric.nulls for metric in metrics if metric.nulls and metric.nulls[0].any()}
    p_values = {}
    for name, (missing, expected) in nulls.items():
        # Each unit's distance from the common rate, since the values of one unit are not independent.
        residuals, has_values = missing - expected * missing.sum() / expected.sum(), expected > 0
        p_values[name] = values_p_value(residuals[has_values], arms.codes[has_values], count, by_ranks=False)
    unequal = bonferroni_significant(p_values, level)
    if not unequal:
        return None
    worst = unequal[0]
    lost, due = (np.bincount(arms.codes, each, count) for each in nulls[worst])
    by_arm = {arm: (int(lost[code]), int(due[code])) for code, arm in enumerate(arms.levels)}
    sentence = f"{problems.missing_values(worst, by_arm, p_values[worst])} {problems.others_too(unequal[1:])}"
    return Problem(kind="missing_values", sentence=sentence.strip(), p_value=p_values[worst])

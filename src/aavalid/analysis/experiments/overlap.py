"""Whether an experiment's arms follow another's, as when two share a seed or a weak hash."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from aavalid.analysis.experiments.levels import RARE_FAULT
from aavalid.messages import problems
from aavalid.model.experiment_results import Problem
from aavalid.model.metric_data import Factor
from aavalid.stats.arrays import Positions
from aavalid.stats.experiments.balance import cross_table, levels_p_value
from aavalid.stats.experiments.p_values import bonferroni_significant


@dataclass(frozen=True)
class Assigned:
    arms: Factor
    people: Positions
    """A number for each unit, which the same ID has in every experiment."""


def shared_assignment_problem(own: Assigned, others: Mapping[str, Assigned], level: float) -> Problem | None:
    arms = own.arms.levels
    arm_of_person = np.full(1 + max(each.people.max(initial=0) for each in (own, *others.values())), len(arms))
    arm_of_person[own.people] = own.arms.codes
    tables = {}
    for name, other in others.items():
        table = cross_table(arm_of_person[other.people], len(arms) + 1, other.arms.codes, len(other.arms.levels))[:-1]
        if table.any():
            tables[name] = table
    p_values = {name: levels_p_value(table) for name, table in tables.items()}
    followed = bonferroni_significant(p_values, level * RARE_FAULT)
    if not followed:
        return None
    worst, table = followed[0], tables[followed[0]]
    present = np.flatnonzero(table.any(axis=1))
    shares = table[present] / table[present].sum(axis=1, keepdims=True)
    # Of two arms, both differ as much, and the treatment is the one to name.
    widest = len(shares.T) - 1 - int(np.ptp(shares, axis=0).round(9)[::-1].argmax())
    by_arm = {arms[code]: float(share) for code, share in zip(present, shares[:, widest], strict=True)}
    other_arm = others[worst].arms.levels[widest]
    sentence = problems.shared_assignment(worst, int(table.sum()), other_arm, by_arm, p_values[worst])
    sentence = f"{sentence} {problems.others_too(followed[1:])}".strip()
    return Problem(kind="shared_assignment", sentence=sentence, p_value=p_values[worst])

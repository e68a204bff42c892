"""Whether the arms follow a column or blocks of time, so that IDs are not the unit that was randomised."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aavalid.analysis.experiments.levels import RARE_FAULT
from aavalid.messages import problems
from aavalid.model.enrolment import NO_GROUP, Enrolment, Grouping
from aavalid.model.metric_data import Factor
from aavalid.sources.query.timeline import DAY
from aavalid.stats.arrays import Counts, Positions
from aavalid.stats.experiments.balance import Agreement, agreement, cross_table

# The first three are values of kappa, which is 0 for independent arms and 1 for groups that have one arm each.
_STRONG = 0.5  # A split that differs between days or segments stays below this. That is a sample-ratio mismatch.
_NEARLY_PURE = 0.95  # A column of numbers may be an outcome, which a large effect also ties to the arm.
_WITHIN_DAYS = 0.02  # Neighbours within a day have no reason to share an arm, so even a small kappa is a fault.
_FEWEST_GROUPS = 3  # In each of two arms. With fewer, the column may be the arm under another name.


@dataclass(frozen=True)
class Clustering:
    sentence: str
    groups: str
    """What the clusters are called."""
    clusters: Positions
    """A number for each unit. The units of a cluster share an arm."""
    agreement: Agreement
    is_strong: bool
    """So strong that no test which takes the IDs as independent says anything."""


def find_clustering(enrolment: Enrolment, level: float) -> Clustering | None:
    """Of several, the one with the fewest clusters: arms that follow villages follow their households too."""
    arms = enrolment.arms
    found = [each for name, grouping in enrolment.groupings.items() for each in _by_column(arms, name, grouping)]
    found += [each for name, times in enrolment.times.items() for each in _by_time(arms, name, times)]
    tried = len(enrolment.groupings) + 2 * len(enrolment.times)
    found = [each for each in found if each.agreement.p_value * tried < level * RARE_FAULT]
    return min(found, key=lambda each: (not each.is_strong, len(np.unique(each.clusters))), default=None)


def _by_column(arms: Factor, name: str, grouping: Grouping) -> Iterator[Clustering]:
    is_known = grouping.codes != NO_GROUP
    table = cross_table(arms.codes[is_known], len(arms.levels), grouping.codes[is_known], grouping.codes.max() + 1)
    several = table[:, table.sum(axis=0) > 1]
    if (np.bincount(several.argmax(axis=0)) >= _FEWEST_GROUPS).sum() < 2:
        return
    found = agreement(several, several.sum(axis=1, keepdims=True))
    if found.kappa >= (_NEARLY_PURE if grouping.is_numeric else _STRONG):
        groups = np.where(is_known, grouping.codes, table.shape[1] + np.arange(len(is_known)))
        sentence = problems.follows_column(name, int(table.any(axis=0).sum()), found.share, found.by_chance)
        yield Clustering(sentence, "groups", groups * len(arms.levels) + arms.codes, found, True)


def _by_time(arms: Factor, name: str, times: Counts) -> Iterator[Clustering]:
    # Units with the same time are in no order, so they go into one group, and are sorted by arm to form whole runs.
    order = np.lexsort((arms.codes, times))
    times, codes, count = times[order], arms.codes[order], len(arms.levels)
    neighbours = np.searchsorted(times, times) // 2
    table = cross_table(codes, count, neighbours, neighbours[-1] + 1)
    day_of_unit = np.unique(times // DAY, return_inverse=True)[1]
    by_day = cross_table(codes, count, day_of_unit, day_of_unit[-1] + 1)
    day_of_group = day_of_unit[np.searchsorted(neighbours, np.arange(table.shape[1]))]
    overall, within_days = agreement(table, table.sum(axis=1, keepdims=True)), agreement(table, by_day[:, day_of_group])
    is_strong = overall.kappa >= _STRONG
    if is_strong or within_days.kappa >= _WITHIN_DAYS:
        found = overall if is_strong else within_days
        runs = np.empty(len(order), np.intp)
        runs[order] = np.cumsum(np.diff(codes, prepend=codes[0]) != 0)
        yield Clustering(problems.follows_time(name, found.share, found.by_chance), "blocks", runs, found, is_strong)

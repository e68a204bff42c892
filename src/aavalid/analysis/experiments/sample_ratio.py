"""Whether the arms' sizes fit the plan, and if not, in which segment or days the mismatch lies."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aavalid.analysis.experiments.levels import LOCATING
from aavalid.errors import DataError
from aavalid.messages import problems
from aavalid.model.enrolment import Enrolment
from aavalid.model.experiment_results import Problem
from aavalid.model.settings import MIN_SEGMENT_IDS
from aavalid.model.splits import Split
from aavalid.sources.query.timeline import DAY, date_of
from aavalid.stats.arrays import Counts, Floats
from aavalid.stats.experiments.balance import cross_table, levels_p_value, pearson_p_value, share_p_values

_PEARSON_FROM = 200  # IDs expected in the smallest arm. With fewer, the far tail of Pearson's test is too thin.
_MOST_STEPS = 100  # Every range of days is tried, so a longer experiment is tried in steps of several days.
_LEFTOVER = 0.9  # In units. Rounding leaves a balanced stratum less than one unit from its share.
_MOST_IMBALANCE = 0.25  # Of the variance that coins would give. A few dropouts stay far below it.


@dataclass(frozen=True)
class PlannedSplit:
    split: Split
    is_assumed: bool
    """No split was given, so the arms are taken to be equal."""
    is_exact: bool = False
    """Each arm gets its exact share, and not a coin for each ID."""

    @classmethod
    def of(cls, split: Split | None, arms: tuple[str, ...], is_exact: bool) -> "PlannedSplit":
        if split and len(split.shares) != len(arms):
            raise DataError(
                f"the split {split.label} has {len(split.shares)} arms, but the data has {len(arms)}; "
                f"give a share for each of {', '.join(arms)}, in that order"
            )
        return cls(split or Split.of([math.floor(10_000 / len(arms)) / 100] * len(arms)), split is None, is_exact)

    @property
    def shares(self) -> Floats:
        return np.asarray(np.divide(self.split.shares, sum(self.split.shares)))

    def pearson_p_value(self, sizes: Counts) -> float:
        return 0.0 if self._is_impossible(sizes) else pearson_p_value(sizes, self.shares)

    def p_value(self, sizes: Counts) -> float:
        if sizes.sum() * self.shares.min() >= _PEARSON_FROM or self._is_impossible(sizes):
            return self.pearson_p_value(sizes)
        return float(share_p_values(sizes[:, None], self.shares)[0])

    def _is_impossible(self, sizes: Counts) -> bool:
        expected = sizes.sum() * self.shares
        return self.is_exact and are_unbalanced(sizes - expected, expected * (1 - self.shares))


def are_unbalanced(gaps: Floats, variances_under_coins: Floats) -> bool:
    """Whether groups that should each have their exact share are as far from it as coins would leave them."""
    return bool((gaps[np.abs(gaps) > _LEFTOVER] ** 2).sum() > _MOST_IMBALANCE * variances_under_coins.sum())


@dataclass(frozen=True)
class _Part:
    """Some IDs whose arms don't fit the plan."""

    place: str
    sizes: Counts
    p_value: float
    """Allowing for the number of parts that were tried."""
    tried: int


def sample_ratio_problem(enrolment: Enrolment, plan: PlannedSplit, level: float) -> Problem | None:
    arms, sizes, split = enrolment.arms.levels, enrolment.sizes, plan.split.label
    p_value = plan.p_value(sizes)
    is_off = p_value < level
    parts = [
        part
        for find in (_segments, _days)
        for part in find(enrolment, plan, LOCATING if is_off else level)
        if _differs_from_the_rest(part, sizes)
    ]
    if not is_off and not parts:
        return None
    located = [problems.mismatch_in(each.place, arms, each.sizes.tolist(), split, each.p_value) for each in parts]
    if is_off:
        opening = problems.sample_ratio(arms, sizes.tolist(), split, p_value, plan.is_assumed)
        sentences = [opening, *(located or [problems.sample_ratio_advice(plan.is_assumed)])]
    else:
        sentences = [*located, problems.total_sizes(arms, sizes.tolist())]
    least = min([p_value, *(part.p_value for part in parts)])
    return Problem(kind="sample_ratio", sentence=" ".join(filter(None, sentences)), p_value=least)


def _differs_from_the_rest(part: _Part, sizes: Counts) -> bool:
    """Under a wrong plan every large part is off, and none of them is to blame."""
    return levels_p_value(np.stack([part.sizes, sizes - part.sizes], axis=1)) * part.tried < LOCATING


def _segments(enrolment: Enrolment, plan: PlannedSplit, level: float) -> Iterator[_Part]:
    """Levels with few IDs are neither tested nor named, since a name could identify a person."""
    arms = enrolment.arms
    tables = {
        column: cross_table(arms.codes, len(arms.levels), segment.codes, len(segment.levels), enrolment.counts)
        for column, segment in enrolment.segments.items()
    }
    tried = sum(int((table.sum(axis=0) >= MIN_SEGMENT_IDS).sum()) for table in tables.values())
    for column, table in tables.items():
        p_values = np.where(table.sum(axis=0) >= MIN_SEGMENT_IDS, share_p_values(table, plan.shares) * tried, 1)
        off = [code for code in np.argsort(p_values, kind="stable") if p_values[code] < level]
        if not off:
            continue
        # Levels that are off in opposite directions would cancel out, so only those that lean as the worst are joined.
        gaps = table / np.maximum(1, table.sum(axis=0)) - plan.shares[:, None]
        off = [code for code in off if gaps[:, code] @ gaps[:, off[0]] > 0]
        place = problems.in_levels(column, [enrolment.segments[column].levels[code] for code in off])
        yield _Part(place, table[:, off].sum(axis=1), float(p_values[off[0]]), tried)


def _days(enrolment: Enrolment, plan: PlannedSplit, level: float) -> Iterator[_Part]:
    """The range of days of entry that fits the plan worst."""
    if enrolment.entry_times is None:
        return
    arms, entry_days = enrolment.arms, enrolment.entry_times // DAY
    days, day_of_unit = np.unique(entry_days, return_inverse=True)
    step = math.ceil(len(days) / _MOST_STEPS)
    table = cross_table(
        arms.codes, len(arms.levels), day_of_unit // step, math.ceil(len(days) / step), enrolment.counts
    )
    so_far = np.pad(table.cumsum(axis=1), ((0, 0), (1, 0)))
    firsts, ends = np.triu_indices(so_far.shape[1], 1)
    sizes = so_far[:, ends] - so_far[:, firsts]
    expected = np.outer(plan.shares, sizes.sum(axis=0))
    # P-values underflow to zero, so the ranges are ranked by Pearson's statistic.
    worst = int(((sizes - expected) ** 2 / expected).sum(axis=0).argmax())
    if (p_value := float(share_p_values(sizes[:, [worst]], plan.shares)[0]) * len(firsts)) < level:
        first, last = days[firsts[worst] * step], days[min(ends[worst] * step, len(days)) - 1]
        yield _Part(problems.in_days(date_of(int(first)), date_of(int(last))), sizes[:, worst], p_value, len(firsts))

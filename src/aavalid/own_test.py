"""A team's own test, called once per split with each arm's rows."""

import importlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aavalid.errors import DataError
from aavalid.stats.arrays import Counts, Floats
from aavalid.stats.assignment import Assignment, Seed, generator

MAX_ROWS = 20_000_000
_SPLITS_WITH_LIFT = 300


@dataclass(frozen=True)
class Reported:
    differences: Floats
    reported_p_values: Floats

    @property
    def is_loss(self) -> NDArray[np.bool_]:
        return self.differences < 0

    def p_values(self) -> Floats:
        return self.reported_p_values

    def significant(self, alpha: float) -> NDArray[np.bool_]:
        return self.reported_p_values < alpha


class OwnTest:
    """`columns` start with the metric's values, followed by its denominators if it is a ratio."""

    def __init__(self, name: str, columns: Mapping[str, NDArray[Any]], counts: Counts, is_ratio: bool, level: float):
        _refuse_above_limit(int(counts.sum()))
        self.name, self.function, self.is_ratio, self.baseline = name, load_test(name), is_ratio, level
        # Shuffled, since a test that buckets rows by position would otherwise see them sorted.
        rows = generator((0,)).permutation(np.repeat(np.arange(len(counts)), counts))
        self.rows = pd.DataFrame({column: values[rows] for column, values in columns.items()})

    def simulate(self, assignment: Assignment, splits: int, seed: Seed) -> "OwnSplits":
        _refuse_above_limit(round(len(self.rows) * assignment.enrolled))
        return OwnSplits(self, assignment, splits, seed)

    def flips_per_split(self, assignment: Assignment) -> float:
        return 2e7 + 2_000 * len(self.rows) * max(1, assignment.enrolled)

    def compare(self, control: pd.DataFrame, treatment: pd.DataFrame) -> tuple[float, float]:
        """The difference and the p-value, or NaN for a split that leaves an arm without two rows."""
        if min(len(control), len(treatment)) < 2:
            return math.nan, math.nan
        difference = self._level(treatment) - self._level(control)
        try:
            answer = self.function(control, treatment)
        except (Exception, SystemExit) as error:
            raise DataError(f"the test {self.name} raised {type(error).__name__}: {str(error)[:200]}") from None
        p_value = getattr(answer, "pvalue", answer)
        if isinstance(p_value, bool) or not isinstance(p_value, Real) or float(p_value) < 0 or float(p_value) > 1:
            shown = p_value if isinstance(p_value, Real) else f"a {type(p_value).__name__}"
            raise DataError(
                f"the test {self.name} returned {shown}; return a p-value, or an object with one as `pvalue`"
            )
        return difference, float(p_value) if math.isfinite(difference) else math.nan

    def _level(self, arm: pd.DataFrame) -> float:
        total = float(arm[arm.columns[1]].to_numpy().sum()) if self.is_ratio else len(arm)
        return float(arm[arm.columns[0]].to_numpy().sum()) / total if total else math.nan


@dataclass(frozen=True)
class OwnSplits:
    test: OwnTest
    assignment: Assignment
    splits: int
    seed: Seed

    def estimates(self, lift: float = 0.0) -> Reported:
        rng, rows = generator(self.seed), self.test.rows
        lifted = rows.assign(**{rows.columns[0]: rows[rows.columns[0]] * (1 + lift)})
        ones, positions = np.ones(len(rows), np.int64), np.arange(len(rows))
        outcomes = []
        for _ in range(min(self.splits, _SPLITS_WITH_LIFT) if lift else self.splits):
            control, treatment = (np.repeat(positions, arm[:, 0]) for arm in self.assignment.draw_counts(ones, 1, rng))
            outcomes.append(self.test.compare(rows.take(control), lifted.take(treatment)))
        differences, p_values = np.array(outcomes).T
        if not lift and np.isnan(p_values).all() and not np.isnan(differences).any():
            raise DataError(f"the test {self.test.name} returned NaN on every split")
        return Reported(differences, p_values)

    def coverage(self, lift: float, alpha: float) -> None:
        return None


def load_test(name: str) -> Callable[[pd.DataFrame, pd.DataFrame], object]:
    module, function = name.split(":")
    try:
        loaded: Callable[[pd.DataFrame, pd.DataFrame], object] = getattr(importlib.import_module(module), function)
    except (Exception, SystemExit) as error:
        raise DataError(f"the test {name} can't be imported: {type(error).__name__}: {error}") from None
    return loaded


def _refuse_above_limit(rows: int) -> None:
    if rows > MAX_ROWS:
        raise DataError(f"your own test can be given at most {MAX_ROWS:,} IDs, and this needs {rows:,}; set `size`")

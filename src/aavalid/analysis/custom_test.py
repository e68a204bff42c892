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
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import Batch, Seed, generator
from aavalid.stats.sample import Sample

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


class CustomTest:
    """`columns` start with the metric's values. Differences are of `tested`, where any covariates are adjusted for.

    `lifted` gives the values under a lift. Without it they are 0 or 1, and a lift converts IDs.
    """

    def __init__(
        self, name: str, columns: Mapping[str, NDArray[Any]], tested: Sample, lifted: Callable[[float], Sample] | None
    ) -> None:
        _refuse_above_limit(tested.ids)
        self.name, self.function, self.lifted = name, load_test(name), lifted
        # Shuffled, since a test that buckets rows by position would otherwise see them sorted.
        self.order: Counts = generator((0,)).permutation(np.repeat(np.arange(len(tested.counts)), tested.counts))
        self.rows = pd.DataFrame({column: values[self.order] for column, values in columns.items()})
        self.values: Floats = self.rows.iloc[:, 0].to_numpy()
        self.adjustments = tested.values[self.order] - self.values
        self.denominators = np.ones(tested.ids) if tested.denominators is None else tested.denominators[self.order]
        self.baseline = 100 * (lifted(0.01).level - lifted(0).level) if lifted else tested.level

    def simulate(self, design: Design, batch: Batch) -> "CustomReplicates":
        splits, seed, _ = batch
        _refuse_above_limit(round(len(self.rows) * design.allocation.enrolled))
        return CustomReplicates(self, design, splits, seed)

    def cost(self, design: Design) -> float:
        return 2e7 + 2_000 * len(self.rows) * max(1, design.allocation.enrolled)

    def treated_values(self, lift: float) -> Floats:
        if self.lifted:
            return self.lifted(lift).values[self.order]
        values: Floats = self.values.copy()
        converted = round(abs(lift) * np.count_nonzero(values))
        values[np.flatnonzero((values == 0) == (lift > 0))[:converted]] = values.max() * (lift > 0)
        return values

    def p_value(self, control: pd.DataFrame, treatment: pd.DataFrame) -> float:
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
        return float(p_value)

    def level(self, values: Floats, arm: Counts) -> float:
        """NaN for an arm that is too small to test."""
        total = self.denominators[arm].sum()
        return float((values[arm] + self.adjustments[arm]).sum() / total) if total and len(arm) > 1 else math.nan


@dataclass(frozen=True)
class CustomReplicates:
    test: CustomTest
    design: Design
    splits: int
    seed: Seed

    def estimates(self, lift: float = 0.0) -> Reported:
        test, rng, treated_values = self.test, generator(self.seed), self.test.treated_values(lift)
        treated_rows = test.rows.assign(**{test.rows.columns[0]: treated_values})
        ones, positions = np.ones(len(test.rows), np.int64), np.arange(len(test.rows))
        differences, p_values = np.full((2, min(self.splits, _SPLITS_WITH_LIFT) if lift else self.splits), np.nan)
        for split in range(len(p_values)):
            control, treatment = (np.repeat(positions, arm[:, 0]) for arm in self.design.draw_counts(ones, 1, rng))
            differences[split] = test.level(treated_values, treatment) - test.level(test.values, control)
            if math.isfinite(differences[split]):
                p_values[split] = test.p_value(test.rows.take(control), treated_rows.take(treatment))
        if not lift and np.isnan(p_values).all() and not np.isnan(differences).any():
            raise DataError(f"the test {test.name} returned NaN on every split")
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

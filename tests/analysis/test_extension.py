"""A new method, design or rule is one entry in its registry, and works with the others."""

import numpy as np
import pytest
from scipy import stats

import aavalid
from aavalid.stats.designs import DESIGNS, DesignEntry
from aavalid.stats.designs.assignments import Assignments
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import generator
from aavalid.stats.methods import METHODS, Method
from aavalid.stats.methods.means import MeanTest
from aavalid.stats.rules import RULES, RuleEntry
from aavalid.stats.rules.base import Rule


class Overconfident(MeanTest):
    """Forgets control's variance."""

    def __init__(self, data, options):
        super().__init__(data, options)
        self.formula = lambda control, treatment: (0 * control.size, treatment.variance / treatment.size, None)


class Neighbours(Design):
    """Pairs each row with the next in order, and flips a coin for each pair."""

    def draw(self, batch):
        coins = generator(batch.seed).integers(0, 2, (len(self.units.counts) // 2, batch.size))
        treated = np.stack([coins, 1 - coins], axis=1).reshape(-1, batch.size)
        return Assignments.of_counts(np.stack([1 - treated, treated]))


class Cautious(Rule):
    """Makes do with a fifth of alpha."""

    is_ceiling = True

    def p_values(self, estimates):
        return np.minimum(5 * super().p_values(estimates), 1)


@pytest.fixture
def check(monkeypatch):
    monkeypatch.setitem(METHODS, "toy", Method(title="a toy test", builders={"mean": Overconfident}, safer="welch"))
    monkeypatch.setitem(DESIGNS, "toy", DesignEntry(title="neighbours", build=Neighbours, collapses_equal_rows=False))
    monkeypatch.setitem(RULES, "toy", RuleEntry(title="cautious", build=Cautious))
    frame = {"x": np.random.default_rng(0).normal(50, 10, 600).round()}
    return lambda **keys: aavalid.validate(frame, **{"diagnose": False} | keys)[0]


def test_a_method(check):
    result = check(test="toy", diagnose=True)
    assert result.false_positive_rate == pytest.approx(2 * stats.norm.sf(1.96 / 2**0.5), abs=0.015)
    assert (result.analysis.test, result.remedies[0].settings) == ("toy", {"test": "welch"})


@pytest.mark.parametrize("keys", [{}, {"test": "mann_whitney"}, {"quantile": 0.5}])
def test_a_design(check, keys):
    result = check(assignment="toy", simulations=1_000, **keys)
    assert (result.analysis.assignment, result.failure, result.false_positive_rate) == ("toy", "conservative", 0)


def test_a_rule(check):
    result = check(inference="toy")
    assert (result.verdict, result.analysis.promise, result.ks_distance) == ("valid", "at_most_alpha", None)
    assert result.false_positive_rate == pytest.approx(0.01, abs=0.004)
    assert result.sensitivity.detectable_lift > 1.1 * check().sensitivity.detectable_lift
    assert check(inference="toy", test="toy").false_positive_rate == pytest.approx(0.069, abs=0.012)

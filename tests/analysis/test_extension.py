"""A new method, design or rule is one entry in its registry, and works with the others."""

import json
import subprocess
import sys
from pathlib import Path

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

REFERENCE = Path(__file__).parents[2] / "docs/reference.py"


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


# Keys are read from the registries when the package is imported, so this entry is made in a new process.
ONE_ENTRY = """
from aavalid.stats.registry import Option
from aavalid.stats.rules import RULES, RuleEntry
from aavalid.stats.rules.base import Rule

class Cautious(Rule):
    is_ceiling = True

    def __init__(self, options, caution):
        super().__init__(options)
        self.caution = caution

    def p_values(self, estimates):
        return (self.caution * super().p_values(estimates)).clip(max=1)

caution = Option(type=float, default=2, bounds={"ge": 1}, description="Divides alpha.", words="{:g} times as cautious")
RULES["toy"] = RuleEntry(title="cautious", build=Cautious, options={"caution": caution})
"""
USES = """
import json
import runpy
import sys
from pathlib import Path

from typer.testing import CliRunner

import aavalid
from aavalid.catalog.loading import load_catalog
from aavalid.catalog.schema import catalog_schema
from aavalid.cli.app import app
from aavalid.history.definitions import definition_of
from aavalid.messages.descriptions import describe

def check(*options):
    return CliRunner().invoke(app, ["check", "x.csv", "--no-diagnose", *options])

(result,) = aavalid.validate({"x": range(600)}, inference="toy", caution=5, diagnose=False)
print(json.dumps({
    "validate": [result.false_positive_rate, result.analysis.caution, describe(result)],
    "check": json.loads(check("--inference", "toy", "--caution", "5", "--json").stdout)["results"][0],
    "refused": [str(run.exception) + run.output for run in (check("--caution", "5"), check("--caution", "0"))],
    "catalog": definition_of(load_catalog(Path("aavalid.yaml")), "x").metric_keys,
    "schema": json.loads(catalog_schema())["$defs"]["Metric"]["properties"]["caution"],
    "manual": "".join(runpy.run_path(sys.argv[1])["current_texts"]().values()),
    "resets": load_catalog(Path("aavalid.yaml")).metrics["x"].rule_option_resets,
    "help": aavalid.validate.__doc__,
}))
"""


def test_a_rule_with_a_parameter_is_one_entry(tmp_path):
    (tmp_path / "x.csv").write_text("\n".join(["x", *map(str, range(600))]))
    (tmp_path / "aavalid.yaml").write_text(
        "warehouse: duckdb:///w.duckdb\nsources: {s: {query: select 1, id: id}}\ndefaults: {caution: 5}\n"
        "metrics: {x: {source: s, column: x, inference: toy}}"
    )
    run = subprocess.run(
        [sys.executable, "-c", ONE_ENTRY + USES, REFERENCE], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    seen = json.loads(run.stdout)
    rate, caution, words = seen["validate"]
    assert rate == pytest.approx(0.01, abs=0.004)
    assert (caution, words) == (5, "mean of x per ID, Welch's test, cautious, 5 times as cautious")
    assert (seen["check"]["false_positive_rate"], seen["check"]["analysis"]["caution"]) == (rate, 5)
    assert "caution needs inference: toy" in seen["refused"][0]
    assert "greater than or equal to 1" in seen["refused"][1]
    assert seen["catalog"] == {"column": "x", "inference": "toy", "caution": 5}
    assert (seen["schema"]["description"], seen["schema"]["minimum"]) == ("Divides alpha.", 1)
    assert "| `caution` | `2` | Divides alpha. |" in seen["manual"]
    assert "`--caution`" in seen["manual"]
    assert "caution: Divides alpha." in seen["help"]
    assert seen["resets"] == {"caution": 2}

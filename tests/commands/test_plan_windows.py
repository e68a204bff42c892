"""The search for an experiment's days passes over long windows with weekly looks, and ends on the daily answer."""

from datetime import date

import duckdb
import numpy as np
import pandas as pd
import pytest

from aavalid.catalog.loading import load_catalog
from aavalid.commands.plan import PlannedExperiment, make_plan
from aavalid.commands.plan_answers import answers
from aavalid.model.splits import parse_split

CATALOG = """
warehouse: duckdb:///shop.duckdb
sources:
  orders:
    query: SELECT * FROM orders WHERE time >= :start AND time < :end
    id: id
    grain: event
    event_time: time
    window_days: 28
metrics:
  revenue: {source: orders, column: x, aggregate: sum, KEYS}
"""


@pytest.fixture
def planned(tmp_path):
    rng, size, end = np.random.default_rng(0), 4_200, date(2026, 6, 1)
    times = pd.Timestamp(end) - pd.to_timedelta(1 + np.arange(size) % 84, "D")
    with duckdb.connect(tmp_path / "shop.duckdb") as warehouse:
        warehouse.from_df(pd.DataFrame({"id": range(size), "time": times, "x": rng.gamma(9, 5, size)})).create("orders")

    def plan(days, lift=None, keys="platform: eppo, looks: daily, diagnose: false"):
        (tmp_path / "aavalid.yaml").write_text(CATALOG.replace("KEYS", keys))
        experiment = PlannedExperiment(days=days, lift=lift, split=parse_split("50/50"), as_of=end)
        return make_plan(load_catalog(tmp_path / "aavalid.yaml"), experiment, [])

    return plan


def test_a_long_window_is_found_as_a_full_check_of_it_would_be(planned):
    in_full = planned(84).results[0].sensitivity.detectable_lift
    found = planned(7, 1.05 * in_full).durations["revenue"]
    assert (found.days_needed, found.result.analysis.looks) == (84, "daily")
    assert found.result.sensitivity.detectable_lift == pytest.approx(in_full, rel=0.03)


@pytest.mark.parametrize(("lift", "days"), [(0.06, 21), (0.2, 7)])
def test_a_remedy_of_one_look_has_one_look_in_every_window(planned, lift, days):
    found = planned(14, lift, "platform: statsig, looks: daily").durations["revenue"]
    assert found.remedy.description == "look only once, on day 14"
    assert (found.days_needed, found.result.verdict) == (days, "valid")


@pytest.mark.parametrize("lift", [0.05, 0.5])
def test_a_test_that_looks_for_drops_is_planned_for_a_drop(planned, lift):
    (answer,) = answers(planned(14, lift, "alternative: less"))
    assert answer.reason.lower().count("a drop of") == 2
    assert "lift" not in answer.reason

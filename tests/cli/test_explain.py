import json

import duckdb
import numpy as np
import pandas as pd
import pytest

CATALOG = """
warehouse: duckdb:///shop.duckdb
sources:
  users: {query: SELECT * FROM users, id: id}
metrics:
  spend: {source: users, column: spend, segments: [plan]}
  visits: {source: users, column: visits}
  absent: {source: users, column: nothing}
"""


@pytest.fixture(autouse=True)
def shop(aavalid, tmp_path):
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"id": 7_000_000.0 + np.arange(3_000), "spend": rng.gamma(2, 10, 3_000), "plan": "free"})
    users["visits"], users.loc[1_234, "spend"] = rng.poisson(3, 3_000), 99_000
    with duckdb.connect(tmp_path / "shop.duckdb") as warehouse:
        warehouse.from_df(users).create("users")
    (tmp_path / "aavalid.yaml").write_text(CATALOG)


@pytest.mark.parametrize("name", ["spend", "spend[plan=free]"])
def test_it_shows_the_diagnosis_and_the_extreme_id_and_stores_nothing(aavalid, tmp_path, name):
    outcome = aavalid(f"explain {name}")
    assert outcome.exit_code == 0
    for part in ("Cause: outliers", "cap: p99", "Safe range:", "Sensitivity:"):
        assert part in outcome.stdout
    assert ["7001234", "99,000", "99.9%"] in [line.split() for line in outcome.stdout.splitlines()]
    assert not (tmp_path / "history.duckdb").exists()


def test_a_valid_metric_gets_a_safe_range_and_json_has_no_ids(aavalid):
    (result,) = json.loads(aavalid("explain visits --json").stdout)["results"]
    assert result["verdict"] == "valid"
    assert result["safe_range"]["valid_from"] <= 3_000
    assert "7001234" not in aavalid("explain spend --json").stdout


def test_a_metric_that_cannot_be_read_exits_2(aavalid):
    assert aavalid("explain absent").exit_code == 2
    assert "did you mean spend" in aavalid("explain spnd").stderr

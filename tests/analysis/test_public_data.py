"""Real data against reference values from a brute-force simulation of 100,000 splits."""

import numpy as np
import pandas as pd
import pytest

import aavalid

REFERENCE_SPLITS = 100_000
SETTINGS = {
    "net capped at p99": {"column": "net", "cap": "p99"},
    "net per invoice": {"numerator": "net", "denominator": "invoices"},
    "net per line": {"column": "net", "per": "event", "test": "naive"},
}


@pytest.fixture(scope="module")
def lines(public_data):
    lines = pd.read_parquet(public_data / "online_retail.parquet").dropna(subset="customer_id")
    net = lines.quantity * lines.unit_price
    return lines.assign(net=net, gross=net.clip(lower=0))


@pytest.fixture(scope="module")
def players(public_data):
    return pd.read_csv(public_data / "cookie_cats.csv")


def customers(lines):
    return lines.groupby("customer_id").agg(net=("net", "sum"), gross=("gross", "sum"), invoices=("invoice", "nunique"))


def test_every_reference_row_is_matched(public_data, lines, players):
    reference = pd.read_csv(public_data / "reference.csv", parse_dates=["as_of"])
    assert set(reference.test) == {"welch", "delta", "naive"}
    for row in reference.itertuples():
        frame, id_column = players, "userid"
        if row.data == "online_retail":
            in_window = lines.invoiced_at.between(row.as_of - pd.Timedelta(days=30), row.as_of, inclusive="left")
            frame, id_column = lines if pd.isna(row.as_of) else lines[in_window], "customer_id"
            frame = frame if row.test == "naive" else customers(frame)
        metrics = {row.metric: SETTINGS.get(row.metric, {})}
        (result,) = aavalid.validate(frame, metrics, id=id_column, split=row.split, simulations=40_000, diagnose=False)
        both = np.sqrt(1 / REFERENCE_SPLITS + 1 / result.simulations)
        for name in ("false_positive_rate", "lower_rate", "higher_rate"):
            rate = getattr(row, name)
            assert getattr(result, name) == pytest.approx(rate, abs=4 * both * np.sqrt(rate * (1 - rate)) + 5e-5), row
        assert result.ks_distance == pytest.approx(row.ks_distance, abs=2 * both), row
        assert (result.ids, result.verdict) == (row.ids, row.verdict), row


def test_retail_advice(lines):
    (result,) = aavalid.validate(customers(lines), "net", split="90/10")
    assert (result.failure, result.cause) == ("inflated", "skew")
    assert result.evidence.top_variance_shares[0] == pytest.approx(0.26, abs=0.01)
    assert result.remedies[0].settings == {"split": "50/50"}
    assert result.remedies[1].settings.keys() == {"cap", "test"}
    assert "nearly all as losses" in str(result)


def test_cookie_cats_advice(players):
    even, uneven = aavalid.validate(players, "sum_gamerounds", split=["50/50", "90/10"])
    assert (even.failure, uneven.failure) == ("conservative", "lopsided")
    for result in (even, uneven):
        assert (result.verdict, result.cause, result.evidence.extreme_ids) == ("invalid", "outliers", 1)
        assert result.remedies[0].settings.keys() == {"cap"}
        assert result.remedies[0].removed_share < 0.02
    # Valid when small, where the outlier is seldom enrolled: a search by bisection would miss that.
    assert {point.size: point.verdict for point in even.safe_range.curve}[3_000] == "valid"
    assert even.safe_range.valid_from > even.ids

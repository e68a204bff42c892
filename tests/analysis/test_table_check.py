"""The unit, the metrics and the arms that `validate` and `check` find when they are not told."""

import numpy as np
import pandas as pd
import polars
import pytest

from aavalid import DataError, Results, SettingsError, validate

QUICK = {"simulations": 200, "diagnose": False}
ROWS = np.arange(120)
SPEND = np.random.default_rng(0).gamma(5, 2, len(ROWS))


def checked(columns, *metrics, **keys):
    return validate(pd.DataFrame(columns | {"spend": SPEND}), *metrics, **QUICK | keys)


def test_ids_arms_and_times_are_checked_only_when_named():
    columns = {"userId": ROWS, "store_id": ROWS % 6, "variant_id": 1, "week": ROWS % 4, "paid": ROWS % 2 == 0}
    results = checked(columns)
    assert [result.metric for result in results] == ["paid", "spend"]
    assert "store_id, variant_id, week" in results.notes[0]
    assert "userId is taken for the randomised unit" in results.notes[1]
    assert checked(columns, "week")[0].ids == 120


@pytest.mark.parametrize(
    ("columns", "unit", "others"),
    [
        ({"order_id": ROWS, "user_id": ROWS // 2}, "user_id", []),
        ({"region_id": ROWS % 3, "store_id": ROWS // 2}, "store_id", ["region_id"]),
        ({"user_id": ROWS, "account_id": ROWS // 2}, "account_id", []),
        ({"rider_id": [f"r{n // 2}" for n in ROWS]}, "rider_id", []),
    ],
)
def test_a_likely_unit_that_repeats_is_refused_with_options_that_work(columns, unit, others):
    with pytest.raises(SettingsError, match=rf"^{unit} repeats \(60 IDs in 120 rows\)") as refusal:
        checked(columns, "spend")
    for part in (f"id='{unit}'", "aggregate='sum'", "per='event'", "rows_are_units=True", *others):
        assert part in str(refusal.value)
    assert checked(columns, id=unit, aggregate="sum")[0].ids == checked(columns, id=unit, per="event")[0].ids == 60
    assert checked(columns, rows_are_units=True)[0].ids == 120


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        ({"order_id": ROWS}, {}),
        ({"student": np.where(ROWS % 2, "Yes", "No")}, {}),
        ({"market_id": 7}, {}),
        ({"region_id": ROWS % 2}, {"segments": "region_id"}),
    ],
)
def test_rows_are_the_units_where_nothing_speaks_against_it(columns, keys):
    results = checked(columns, **keys)
    assert (results[0].ids, results.notes[-1][:17]) == (120, "Each row is taken")


def test_a_column_whose_name_is_like_a_covariates_is_still_checked():
    assert [result.metric for result in checked({"x1": ROWS % 7, "x_1": ROWS}, covariates="x1")] == ["x_1", "spend"]


def test_events_are_split_by_the_one_persons_id():
    assert checked({"order_id": ROWS, "user_id": ROWS // 3}, aggregate="sum")[0].ids == 40
    with pytest.raises(SettingsError, match="id='user_id'"):
        checked({"user_id": ROWS // 3, "device_id": ROWS // 2}, aggregate="sum")


def test_a_count_of_events_may_have_any_name():
    users = ROWS**2 % 47
    (result,) = checked({"user_id": users}, {"large_orders": {"aggregate": "count", "filter": "spend > 10"}})
    assert result.evidence.mean == pytest.approx((SPEND > 10).sum() / len(set(users)))


def test_exact_copies_are_to_be_removed_and_not_added_up():
    frame = pd.DataFrame({"user_id": ROWS, "spend": SPEND}).iloc[[*ROWS, *ROWS[:50]]]
    with pytest.raises(SettingsError) as refusal:
        validate(frame)
    for reason in (str(refusal.value), validate(frame, id="user_id")[0].reason):
        assert "exact copies of other rows (50 of them)" in reason
        assert "aggregate" not in reason
    assert "aggregate" in validate(frame.assign(page=range(170)), "spend", id="user_id")[0].reason


def test_rows_with_no_id_are_refused_with_the_condition_that_leaves_them_out():
    columns = {"user_id": np.where(ROWS < 20, np.nan, ROWS)}
    assert "where='user_id IS NOT NULL'" in checked(columns)[0].reason
    assert checked(columns, where="user_id IS NOT NULL")[0].ids == checked(columns, where="user_id > 0")[0].ids == 100


def test_pooled_arms_are_a_warning():
    with pytest.warns(UserWarning, match="group looks like .* arms, which were pooled. If they .* arm='group'"):
        results = checked({"group": np.where(ROWS % 2, "control", "new")})
    assert "pooled" in results[:1]._repr_html_()


def test_the_warning_says_where_pooling_hides_that_control_is_broken():
    treated = np.arange(4000) % 2 == 1
    bought = np.random.default_rng(0).random(4000) < np.where(treated, 0.2, 0.003)
    frame = {"arm": np.where(treated, "treatment", "control"), "bought": bought}
    with pytest.warns(UserWarning, match="They differ so much .* control alone is invalid for bought at 90/10"):
        (pooled,) = validate(frame, split="90/10", diagnose=False)
    assert (pooled.verdict, pooled.observed) == ("valid", None)


def test_a_frame_with_no_measurement_says_so():
    with pytest.raises(DataError, match="no column is a measurement"):
        validate({"user_id": ROWS})


def test_a_missing_column_fails_only_the_metrics_that_need_it():
    results = checked({"land": "UK"}, {"spend": {}, "by_land": {"column": "spend", "segments": "lnd"}})
    assert (results[0].ids, results[1].verdict) == (120, "error")
    assert "did you mean 'land'" in results[1].reason


def test_polars_integers_of_128_bits_are_read_as_ids_or_values():
    wide = polars.Series([2**100 + n for n in range(120)], dtype=polars.Int128)
    frame = polars.DataFrame({"hash": wide, "spend": SPEND, "n": polars.Series(ROWS).cast(polars.Int128)})
    assert validate(frame, ["spend", "n"], id="hash", **QUICK) == checked({"n": ROWS}, ["spend", "n"])


def test_a_part_or_a_sum_of_results_is_still_results():
    results = checked({"n": ROWS})
    assert {type(part) for part in (results[:1], results + results, results.copy())} == {Results}
    assert [result.metric for result in results[1:] + results[:1]] == ["spend", "n"]

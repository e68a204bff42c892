"""Whatever an experiment computes from its own IDs, so far, must come out as if the data held only those."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import aavalid
from aavalid.stats.caps import Caps
from aavalid.stats.measurements import Measurements
from aavalid.stats.sample import Sample
from aavalid.stats.tails import Tails
from tests.stats.fits import RISK
from tests.stats.given_arms import OTHER_ARM, OUT, by_look, on_arms

RATIO = {"numerator": "x", "denominator": "orders"}
POOLED = [
    {"cap": "p99"},
    {"cap": "p90", "lower_cap": "p5", "cap_among": "nonzero"},
    {"cap": "p95", "lower_cap": 0, "transform": "log1p"},
    {"cap": "p40"},
    {"covariates": "before"},
    {"covariates": ["before", "twice", "plan", "tier"]},
    {"covariates": "plan", "effect": "relative"},
    {"covariates": ["before", "plan"], "cap": "p98", "effect": "relative"},
    RATIO | {"cap": "p95"},
    RATIO | {"covariates": ["before", "tier"], "cap": "p99", "effect": "relative"},
    {"test": "stratified", "strata": "plan"},
    {"test": "tests.analysis.custom_tests:welch", "cap": "p90"},
]


def customers(rng, size):
    frame = pd.DataFrame({"before": 1e4 + rng.lognormal(size=size), "orders": rng.poisson(2, size)})
    frame["x"] = ((frame.before - 1e4) * rng.lognormal(size=size) * frame.orders - (frame.orders > 3)).round(1)
    return frame.assign(
        twice=2 * frame.before, plan=rng.choice(list("abcde"), size), tier=rng.choice(list("xyz"), size)
    )


@pytest.mark.parametrize("keys", POOLED, ids=str)
@settings(max_examples=4)
@given(seed=st.integers(0, 999), share=st.sampled_from([0.03, 0.3]), has_third_arm=st.booleans())
def test_caps_and_fits_come_from_the_enrolled(keys, seed, share, has_third_arm):
    rng = np.random.default_rng(seed)
    frame = customers(rng, 6_000)
    arms = np.where(rng.random(6_000) < share, rng.integers(0, OTHER_ARM + has_third_arm, 6_000), OUT)
    expected = on_arms(frame[arms != OUT], arms[arms != OUT], **keys)
    assert on_arms(frame, arms, **keys) == pytest.approx(expected, rel=1e-6)


@given(seed=st.integers(0, 999), share=st.sampled_from([0.2, 1]))
def test_a_segment_has_the_cap_of_all_the_enrolled(seed, share):
    rng = np.random.default_rng(seed)
    members = rng.random(3_000) < 0.3
    values = rng.lognormal(members, 1)
    arms = np.where(rng.random(3_000) < share, rng.integers(0, 2, 3_000), OUT)
    capped = np.minimum(values, np.quantile(values[arms != OUT], 0.95))
    expected = stats.ttest_ind(*(capped[members & (arms == arm)] for arm in (1, 0)), equal_var=False).pvalue
    assert on_arms({"x": values}, arms, members, cap="p95")[0] == pytest.approx(expected)


def events(rng, ids=1_500, days=9):
    entries, owners = rng.integers(0, days, ids), np.repeat(np.arange(ids), 1 + rng.poisson(3, ids))
    day = np.minimum(entries[owners] + rng.geometric(0.4, len(owners)) - 1, days - 1)
    before = rng.lognormal(size=ids)
    frame = pd.DataFrame({"id": owners, "before": before[owners], "plan": rng.choice(list("abc"), ids)[owners]})
    frame["time"] = pd.Timestamp("2026-03-02") + pd.to_timedelta(day + rng.random(len(owners)), "D").round("s")
    return frame.assign(x=(frame.before * rng.lognormal(size=len(owners))).round(2), orders=rng.poisson(1, len(owners)))


SUMMED, PER_EVENT = {"aggregate": "sum"}, {"per": "event"}
WITH_LOOKS = [
    SUMMED,
    {"aggregate": "max", "effect": "relative", "inference": "sequential"},
    {"aggregate": "any", "column": "orders", "test": "z"},
    SUMMED | {"cap": "p95", "transform": "log1p"},
    SUMMED | {"covariates": ["before", "plan"], "cap": "p99", "effect": "relative"},
    SUMMED | RATIO | {"cap": "p98"},
    SUMMED | {"test": "skew_corrected"},
    SUMMED | {"test": "mann_whitney", "cap": "p90"},
    SUMMED | {"test": "stratified", "strata": "plan"},
    SUMMED | {"quantile": 0.8},
    SUMMED | {"quantile": 0.5, "test": "price_bonett"},
    SUMMED | {"test": "tests.analysis.custom_tests:welch", "cap": "p90"},
    PER_EVENT | {"test": "naive"},
    PER_EVENT | {"test": "jackknife"},
    PER_EVENT | {"test": "cluster_robust"},
    PER_EVENT | {"quantile": 0.9},
    PER_EVENT | {"quantile": 0.7, "effect": "relative"},
]


@pytest.mark.parametrize("share", [1, 0.6])
@pytest.mark.parametrize("keys", WITH_LOOKS, ids=str)
def test_a_look_sees_what_was_known_by_the_end_of_its_day(keys, share):
    rng = np.random.default_rng(0)
    frame = events(rng)
    arms = np.where(rng.random(1_500) < share, rng.integers(0, 2, 1_500), OUT)[frame.id]
    found = by_look(frame, arms, looks="daily", **keys)
    assert len(found) == 9
    for day in (1, 4, 9):
        known = (frame.time < pd.Timestamp("2026-03-02") + pd.Timedelta(days=day)) & (arms != OUT)
        assert found[day - 1] == pytest.approx(on_arms(frame[known], arms[known], **keys)[0], rel=1e-6)
    assert by_look(frame, arms, looks="weekly", **keys) == pytest.approx(found[[6, 8]], rel=1e-6)


@pytest.mark.parametrize("size", [9_000, 30_000])
@pytest.mark.parametrize("keys", [{"cap": "p90"}, {"cap": "p95", "lower_cap": "p20", "cap_among": "nonzero"}], ids=str)
def test_counting_the_rows_that_are_always_capped_matches_a_plain_loop(keys, size):
    rng = np.random.default_rng(0)
    values = rng.lognormal(0, 1.5, 16_000) * (rng.random(16_000) < 0.7)
    in_segment = (rng.random(16_000) < 0.5) ^ (values > 20) & (rng.random(16_000) < 0.8)
    frame = {"x": values, "in": in_segment}
    found = aavalid.validate(frame, "x", size=size, segments="in", split="70/30", diagnose=False, **keys)
    expected = []
    for _ in range(500):
        rows = rng.integers(16_000, size=size) if size > 16_000 else rng.permutation(16_000)[:size]
        enrolled, treated = values[rows], rng.random(size) < 0.3
        if "cap_among" in keys:
            capped = np.where(enrolled, enrolled.clip(*np.quantile(enrolled[enrolled > 0], [0.2, 0.95])), 0)
        else:
            capped = np.minimum(enrolled, np.quantile(enrolled, 0.9))
        parts = (np.ones(size, bool), ~in_segment[rows], in_segment[rows])
        expected.append([capped[part & treated].mean() - capped[part & ~treated].mean() for part in parts])
    for result, differences in zip(found, np.transpose(expected), strict=True):
        assert result.verdict == "valid"
        assert stats.ks_2samp(result.differences, differences).pvalue > RISK


@given(seed=st.integers(0, 999), share=st.sampled_from([0.3, 0.9, 4.0]), has_members=st.booleans())
@settings(max_examples=10)
def test_rows_that_are_called_alike_can_stand_in_for_each_other(seed, share, has_members):
    rng = np.random.default_rng(seed)
    members = rng.random(20_000) < 0.5 if has_members else None
    data = Measurements(
        Sample(rng.standard_t(2, 20_000), np.ones(20_000, int)), Caps(percentiles=(0.05, 0.9)), members=members
    )
    tails, stand_ins = Tails(data, share), np.arange(20_000)
    for places in tails.always_capped():
        stand_ins[tails.rows[places]] = tails.rows[places[0]]
    assert (stand_ins != np.arange(20_000)).sum() > 1_200
    rows = np.repeat(np.arange(20_000), rng.poisson(share, 20_000) if share > 1 else rng.random(20_000) < share)
    own, swapped = (data.raw.values[each] for each in (rows, stand_ins[rows]))
    np.testing.assert_array_equal(*(each.clip(*np.quantile(each, [0.05, 0.9])) for each in (own, swapped)))
    assert members is None or (members[stand_ins] == members).all()

"""What platforms do besides their test: minimum lifts, minimum data and capped covariates."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

import aavalid
from aavalid.messages.descriptions import describe, not_modelled
from aavalid.model.settings import MetricSettings


def check(frame, **keys):
    return aavalid.validate(frame, "x", **{"diagnose": False} | keys)[0]


@pytest.mark.parametrize("keys", [{"platform": "growthbook"}, {"min_lift": 0.005, "alpha": 0.1}])
def test_a_significant_lift_under_the_minimum_is_a_draw(keys):
    values = np.random.default_rng(0).normal(100, 5, 2_000)
    lift_error = 2 * values.std() / values.mean() / np.sqrt(len(values))
    result = check({"x": values}, **keys)
    assert result.false_positive_rate == pytest.approx(2 * stats.norm.sf(0.005 / lift_error), abs=0.005)
    assert (result.verdict, result.analysis.promise) == ("valid", "at_most_alpha")
    assert result.sensitivity.detectable_lift == pytest.approx(0.005 + stats.norm.ppf(0.8) * lift_error, rel=0.03)
    assert result.sensitivity.coverage == pytest.approx(0.9, abs=0.015)
    assert check({"x": values}, **keys | {"min_lift": 0}).false_positive_rate == pytest.approx(0.1, abs=0.012)


def test_draws_are_foreseen_where_only_a_covariate_makes_the_lift_precise():
    rng = np.random.default_rng(0)
    before = rng.exponential(100, 500)
    result = check({"x": before + rng.normal(0, 2, 500), "before": before}, platform="growthbook", covariates="before")
    assert (result.verdict, result.analysis.promise) == ("valid", "at_most_alpha")


def test_a_minimum_lift_that_no_result_falls_under_changes_nothing():
    frame = {"x": np.random.default_rng(0).exponential(size=2_000)}
    with_it, without = check(frame, platform="growthbook"), check(frame, platform="growthbook", min_lift=0)
    assert (with_it.analysis.min_lift, with_it.analysis.promise) == (0.005, "alpha")
    assert (with_it.false_positive_rate, with_it.ks_distance) == (without.false_positive_rate, without.ks_distance)


def test_growthbook_wants_a_count_of_values_for_a_quantile():
    values = np.random.default_rng(0).normal(1_000, 200, 400)
    assert check({"x": values[:250]}, platform="growthbook", quantile=0.5).verdict == "untestable"
    assert check({"x": values / 1e6}, platform="growthbook", quantile=0.5).verdict != "untestable"


def test_posthog_wants_conversions_only_of_a_conversion():
    frame = {"user_id": range(500), "x": [1] * 14 + [0] * 486}
    assert check(frame, platform="posthog").verdict == "untestable"
    assert check(frame, platform="posthog", aggregate="sum").verdict != "untestable"


def test_growthbook_caps_the_pre_period_where_it_caps_the_metric():
    rng = np.random.default_rng(0)
    users = np.arange(600)
    level = rng.lognormal(2, 1, 600)
    before, after = (level * rng.lognormal(0, 0.3, 600) for _ in range(2))

    def differences(earlier, platform):
        frame = pd.DataFrame({"user_id": [*users, *users], "x": [*earlier, *after]})
        frame["at"] = pd.to_datetime(["2024-01-01"] * 600 + ["2024-01-09"] * 600)
        keys = {"aggregate": "sum", "event_time": "at", "cap": 20, "pre_period_days": 8, "effect": "absolute"}
        return check(frame, platform=platform, simulations=2_000, **keys).differences.std()

    # The spread of CUPED's estimate follows from how well the covariate predicts the capped metric.
    def in_theory(covariate):
        capped = after.clip(max=20)
        return 2 * capped.std() * np.sqrt((1 - np.corrcoef(covariate, capped)[0, 1] ** 2) / 600)

    assert differences(before, "growthbook") == pytest.approx(in_theory(before.clip(max=20)), rel=0.05)
    assert differences(before, "posthog") == pytest.approx(in_theory(before), rel=0.05)


TOTALS = []


@aavalid.takes_sums
def note_totals(control, treatment):
    TOTALS.append(set(np.rint(control.sum + treatment.sum).flat))
    return np.ones_like(control.sum)


def test_a_threshold_is_met_from_the_day_on_which_the_total_reaches_it():
    frame = _events()
    keys = {"id": "user_id", "event_time": "at", "looks": "daily", "simulations": 100}
    result = check(frame, aggregate="count", threshold=3, test=f"{__name__}:note_totals", **keys)
    so_far = [(frame[frame["at"] <= day].groupby("user_id").size() >= 3).sum() for day in frame["at"].unique()]
    assert set(so_far) == TOTALS[0]  # Later calls have lifts added.
    assert describe(result).startswith("share of IDs for which the number of x is >= 3")


@pytest.mark.parametrize("platform", ["growthbook", "posthog", "eppo", "statsig"])
def test_a_quantile_gets_growthbooks_test_on_every_platform(platform):
    keys = {"platform": platform, "effect": "absolute", "inference": "fixed"}
    assert MetricSettings(column="x", quantile=0.9, **keys).test_name == "woodruff"


def test_only_the_gaps_that_bear_on_a_metric_are_listed():
    def gaps(**keys):
        return " ".join(not_modelled(MetricSettings(column="x", **keys).analysis))

    assert gaps() == gaps(platform="growthbook", quantile=0.5) == ""
    assert "pre_period_days: 7" in gaps(platform="statsig")
    assert "pre_period_days: 7" not in gaps(platform="statsig", aggregate="sum", pre_period_days=7)
    assert "cap: null" not in gaps(platform="statsig", cap=None)


def _events():
    rng = np.random.default_rng(1)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 6, 1_500), "D")
    frame = pd.DataFrame({"user_id": rng.integers(0, 600, 1_500), "at": times, "x": rng.gamma(4, 10, 1_500)})
    frame.loc[0, "x"] = 40_000
    return frame


# Each key may be written with its default's value, which a remedy for another key must not lose.
WRITTEN = st.fixed_dictionaries(
    {"platform": st.sampled_from(["growthbook", "posthog", "eppo", None])},
    optional={
        "inference": st.sampled_from(["Bayesian", "fixed"]),
        "alpha": st.sampled_from([0.05, 0.1]),
        "effect": st.sampled_from(["absolute", "relative"]),
        "looks": st.just("daily"),
    },
)


@settings(max_examples=4, derandomize=True, deadline=None)
@given(WRITTEN)
@example({"platform": "growthbook", "alpha": 0.1, "looks": "daily"})
@example({"platform": "eppo", "inference": "bayesian", "looks": "daily"})
def test_a_remedy_laid_over_the_users_settings_gives_its_quoted_rate(written):
    frame, unit = _events(), {"id": "user_id", "event_time": "at"}
    result = check(frame, aggregate="sum", diagnose=True, **unit, **written)
    assert result.remedies
    for remedy in result.remedies:
        again = check(frame, aggregate="sum", **unit, **written | remedy.settings)
        rate = remedy.false_positive_rate
        noise = np.sqrt(max(rate, 1e-3) * (1 - rate) * (1 / remedy.simulations + 1 / again.simulations))
        assert again.false_positive_rate == pytest.approx(rate, abs=4 * noise), remedy.settings
        assert MetricSettings(**result.settings).changed(remedy.settings).alpha == again.alpha

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aavalid
from aavalid.messages.descriptions import describe
from aavalid.model.settings import MetricSettings
from aavalid.model.splits import parse_split

RATIO = {"numerator": "x", "denominator": "y"}


@pytest.mark.parametrize(
    ("written", "split"),
    [
        ("50/50", "50/50"),
        (" 90 : 10 ", "90/10"),
        (0.5, "50/50"),
        (0.1, "90/10"),
        ("0.95/0.05", "95/5"),
        ("90%/10%", "90/10"),
        ("10/10", "10/10"),
        ("99.5/0.5", "99.5/0.5"),
        ("33:33:33", "33/33/33"),
    ],
)
def test_splits_as_people_write_them(written, split):
    assert parse_split(written).label == split
    assert parse_split(split) == parse_split(written)


def test_a_tiny_part_of_traffic_keeps_its_meaning():
    assert parse_split(parse_split("0.5%/0.5%").label).shares == (0.5, 0.5)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"split": "60/50"}, "add up to 110%"),
        ({"split": "100/0"}, "not a split"),
        ({"split": "9:1"}, "write 90/10 or 9/1"),
        ({"split": [0.9, 0.1]}, "write 90/10"),
        ({"split": 50}, "names one arm"),
        ({"cap": "p100"}, "not a cap"),
        ({"cap": 1, "lower_cap": 2}, "below cap"),
        ({"cap": 5, "cap_among": "nonzero"}, "needs a percentile"),
        ({"test": "welsh"}, "did you mean welch"),
        ({"tests": "z"}, "did you mean test"),
        ({"test": "naive"}, "needs per: event"),
        ({"test": "delta"}, "needs a ratio"),
        ({"test": "mood"}, "needs a quantile"),
        ({"test": "z", "cap": 1}, "as they are"),
        ({"test": "mann_whitney", "covariates": "y"}, "not ranks"),
        ({"quantile": 0.9, "test": "student"}, "doesn't compare quantiles"),
        ({"quantile": 0.9, "cap": "p99"}, "a cap either"),
        ({"covariates": "x"}, "can't be the metric"),
        ({"per": "event", "aggregate": "sum"}, "can't also aggregate"),
        ({"per": "event", "cap": 5}, "each ID's total"),
        ({"numerator": "x"}, "needs both"),
        ({"threshold": 2}, "needs an aggregate"),
        ({"aggregate": "sum", "threshold": "1,000"}, "not a threshold"),
        ({"aggregate": "sum", "threshold": "< 3"}, "no events would meet"),
        ({"min_lift": 0.01, "test": "mann_whitney"}, "can't go with min_lift"),
        (RATIO | {"test": "mann_whitney"}, "use delta"),
        (RATIO | {"transform": "log1p"}, "no value per ID"),
        ({"effect": "relative", "test": "student"}, "not a relative lift"),
        ({"platform": "growthbook", "test": "mann_whitney"}, "platform: growthbook may have set"),
        ({"platform": "statsig", "inference": "sequential"}, "another formula"),
        ({"platform": "growth_book"}, "did you mean growthbook"),
        ({"inference": "sequential", "test": "team:test"}, "only a p-value"),
        ({"inference": "group_sequential"}, "needs looks"),
        ({"prior_sd": 0.3}, "needs inference: bayesian"),
        ({"tuning": 100}, "needs inference: sequential"),
        ({"first_look": 7}, "needs looks"),
        ({"strata": "y", "assignment": "coin"}, "ignores strata"),
        ({"test": "stratified"}, "needs strata"),
        ({"test": "jackknife"}, "with the cluster as the ID"),
        ({"simulations": 10**9}, "less than or equal to 1000000"),
    ],
)
def test_nonsense_is_refused_with_its_reason(settings, reason):
    with pytest.raises(aavalid.SettingsError, match=reason):
        aavalid.validate({"x": [1, 2], "y": [3, 4]}, "x", **settings)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"platform": "GrowthBook"}, {"effect": "relative", "inference": "bayesian", "alpha": 0.1, "min_total": 150}),
        ({"platform": "growthbook", "inference": "sequential"}, {"alpha": 0.05, "tuning": 5_000, "looks": None}),
        ({"platform": "growthbook", "effect": "absolute", "alpha": 0.05}, {"effect": "absolute", "alpha": 0.05}),
        ({"platform": "posthog", "quantile": 0.9}, {"test": "woodruff", "alpha": 0.1}),
        ({"platform": "eppo"}, {"inference": "sequential", "tuning": 10_000}),
        ({"platform": "eppo", "inference": "bayesian"}, {"prior_sd": 0.05, "tuning": None}),
        ({"platform": "eppo", "inference": "bayesian", "prior_sd": None}, {"prior_sd": None}),
        ({"platform": "statsig"}, {"test": "welch_z", "cap": "p99.9", "cap_among": "nonzero"}),
        ({"platform": "statsig", "cap": None}, {"cap": None, "cap_among": "all"}),
        ({"platform": "statsig", "cap": 500}, {"cap": 500, "cap_among": "all"}),
        ({"platform": "statsig", "quantile": 0.5}, {"cap": None}),
        ({"platform": "growthbook", "inference": " Bayesian"}, {"alpha": 0.1}),
        ({"platform": "eppo", "inference": "Sequential"}, {"tuning": 10_000}),
        ({"platform": "eppo", "inference": "BAYESIAN"}, {"prior_sd": 0.05}),
        ({"platform": "statsig", "cap": " P99"}, {"cap": "p99", "cap_among": "nonzero"}),
        ({"strata": "y"}, {"assignment": "balanced"}),
    ],
)
def test_a_platforms_defaults_lie_under_the_metrics_own_keys(keys, expected):
    settings = MetricSettings(column="x", **keys)
    assert vars(settings.analysis).items() >= expected.items()
    assert settings.written().keys() == {"column", *keys}
    assert MetricSettings(**settings.written()) == MetricSettings(**settings.non_default()) == settings


KEYS = st.fixed_dictionaries(
    {},
    optional={
        "platform": st.sampled_from(["growthbook", "Eppo", "statsig", "posthog", None]),
        "inference": st.sampled_from(["fixed", "Bayesian", "sequential"]),
        "alpha": st.sampled_from([0.05, "0.1"]),
        "effect": st.sampled_from(["absolute", "relative"]),
        "tuning": st.sampled_from([5_000, 10_000]),
        "prior_sd": st.sampled_from([None, 0.05]),
        "cap": st.sampled_from([None, "p99.9", "p99", 5]),
        "cap_among": st.sampled_from(["all", "nonzero"]),
        "strata": st.sampled_from([[], "y"]),
        "assignment": st.sampled_from(["coin", "balanced"]),
        "limits": st.sampled_from([{}, {"valid_ks": 0.04}]),
    },
)


def _or_none(build):
    try:
        return build()
    except ValueError:
        return None


@given(KEYS, KEYS)
def test_a_change_gives_what_the_user_gets_by_writing_it(own, changes):
    if settings := _or_none(lambda: MetricSettings(column="x", **own)):
        by_hand = _or_none(lambda: MetricSettings(column="x", **own | changes))
        assert _or_none(lambda: settings.changed(changes)) == by_hand
        assert MetricSettings(**settings.non_default()) == settings


def test_a_rank_test_is_not_described_as_a_mean():
    (result,) = aavalid.validate({"x": range(50)}, test="mann_whitney", simulations=100, diagnose=False)
    assert describe(result) == "ranks of x per ID, the Mann-Whitney test"

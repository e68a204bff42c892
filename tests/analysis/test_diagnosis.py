import numpy as np
import pytest
from ruamel.yaml import YAML
from scipy import special, stats
from statsmodels.stats.power import NormalIndPower

import aavalid
from aavalid.history.movement import what_moved
from aavalid.messages import wording
from aavalid.messages.tracked import movement_text
from aavalid.model.settings import MetricSettings
from benchmarks.generated import FAULTS
from tests.oracle import welch

OWN = "tests.analysis.custom_tests"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("cause", FAULTS)
def test_the_planted_cause_is_named_and_every_remedy_holds_on_a_new_seed(rng, cause):
    frame, settings = FAULTS[cause](rng)
    (result,) = aavalid.validate(frame, "x", **settings)
    assert result.cause == cause
    assert bool(result.remedies) == (cause != "constant")
    for remedy in result.remedies:
        (again,) = aavalid.validate(frame, "x", **settings | remedy.settings, seed=1, diagnose=False)
        assert again.verdict == "valid"
        assert again.false_positive_rate == pytest.approx(remedy.false_positive_rate, abs=0.012)
        keys = {"splits" if key == "split" else key: value for key, value in remedy.settings.items()}
        base = result.settings
        assert MetricSettings(**base | YAML(typ="safe").load(remedy.yaml)) == MetricSettings(**base | keys)
        removes_much = cause != "outliers" and (remedy.removed_share or 0) > 0.25
        assert remedy.changes_question == ("transform" in keys or keys.get("test") == "mann_whitney" or removes_much)
    ranks = [(not remedy.lasts, remedy.changes_question) for remedy in result.remedies]
    assert ranks == sorted(ranks)


def test_evidence_and_a_caps_cost_are_what_numpy_gives(rng):
    values = np.r_[np.zeros(3_000), rng.gamma(2, 10, 7_000), 40_000, 30_000]
    (result,) = aavalid.validate({"x": values})
    evidence, squares = result.evidence, (values - values.mean()) ** 2
    assert (evidence.extreme_ids, evidence.nonzero_ids, evidence.top_values[:2]) == (2, 7_002, (40_000, 30_000))
    assert evidence.skewness == pytest.approx(stats.skew(values))
    assert evidence.top_variance_shares == pytest.approx(np.sort(squares)[:-6:-1] / squares.sum())
    assert result.safe_range.rule_of_thumb_size == pytest.approx(2 * 355 * stats.skew(values) ** 2, abs=1)
    assert result.remedies[0].settings == {"cap": "p99.9"}
    capped = np.minimum(values, np.quantile(values, 0.999))
    assert result.remedies[0].removed_share == pytest.approx(1 - capped.sum() / values.sum())
    assert "Two IDs, the most extreme at about 40,000" in str(result)


def test_a_bot_in_a_ratios_denominator_is_capped(rng):
    views = rng.poisson(10, 20_000) + 1
    frame = {"clicks": np.append(rng.binomial(views, 0.1), 0), "views": np.append(views, 200_000)}
    (result,) = aavalid.validate(frame, numerator="clicks", denominator="views")
    assert "a value of about 0 over 200,000" in str(result)
    assert result.remedies[0].settings == {"cap": "p99.9"}
    assert result.remedies[0].ratio_change == pytest.approx(200_000 / views.sum(), rel=0.01)


def causes():
    rng = np.random.default_rng(0)
    before = rng.lognormal(0, 1.2, 5_000)
    return [
        (
            {"x": before * rng.lognormal(0, 0.4, 5_000), "pre": before},
            {"split": "95/5", "pre_experiment": "pre"},
            "skew",
        ),
        ({"x": np.r_[np.zeros(20_000), rng.gamma(2, 20, 400), 1e6]}, {"split": "95/5"}, "outliers"),
        ({"x": np.r_[rng.normal(50, 10, 20_000), rng.normal(1e5, 3e3, 6)]}, {"split": "90/10"}, "outliers"),
        ({"x": rng.poisson(2, 2_000)}, {"split": "99/1", "alternative": "less"}, "skew"),
        ({"x": np.minimum(rng.lognormal(6, 1, 20_000), 1_500)}, {"quantile": 0.95}, "constant"),
        ({"x": np.r_[np.zeros(20_000), rng.gamma(2, 20, 3)]}, {}, "rare_event"),
    ]


@pytest.mark.parametrize(("frame", "settings", "cause"), causes())
def test_causes_that_look_like_others(monkeypatch, frame, settings, cause):
    monkeypatch.setattr(
        "aavalid.analysis.diagnosis.ranking.find_remedies", lambda *_: []
    )  # They take most of the time.
    assert aavalid.validate(frame, "x", **settings)[0].cause == cause


def test_a_z_test_can_be_mended_by_more_ids_too():
    (result,) = aavalid.validate({"x": np.arange(5_000) < 15}, test="z")
    assert [remedy.settings.keys() for remedy in result.remedies] == [{"size"}]


def test_a_remedy_can_be_laid_over_a_results_settings(rng):
    frame = {"x": rng.lognormal(0, 1.2, 2_000)}
    (result,) = aavalid.validate(frame, split="95/5", remedies={"allow": "split"})
    (even,) = (remedy for remedy in result.remedies if remedy.settings == {"split": "50/50"})
    assert [again.split for again in aavalid.validate(frame, **result.settings | even.settings)] == ["50/50"]


def test_a_fault_met_only_in_diagnosis_leaves_the_verdict(rng):
    (fussy,) = aavalid.validate({"x": rng.poisson(5_000, 600)}, test=f"{OWN}:is_fussy", simulations=400)
    assert (fussy.verdict, fussy.sensitivity.detectable_lift) == ("invalid", None)
    assert fussy.safe_range.curve[0].verdict == "untestable"
    (flattened,) = aavalid.validate({"x": -rng.gamma(2, 10, 500)}, lower_cap=0, transform="log1p")
    assert (flattened.verdict, flattened.remedies) == ("untestable", ())


def test_a_huge_refund_is_capped_from_below(rng):
    (result,) = aavalid.validate({"x": np.append(rng.gamma(2, 10, 5_000), -1e6)})
    assert result.remedies[0].settings == {"lower_cap": "p0.1"}


def test_a_cap_that_flattens_the_metric_is_moved_to_the_buyers(rng):
    (result,) = aavalid.validate({"x": np.r_[np.zeros(100_000), rng.gamma(2, 10, 800)]}, cap="p99")
    assert (result.cause, result.remedies[0].settings) == ("constant", {"cap_among": "nonzero"})


def test_a_very_rare_event_is_not_to_be_used():
    (result,) = aavalid.validate({"x": np.arange(50_000) < 4})
    assert (result.cause, result.remedies) == ("rare_event", ())
    assert "Don't use this metric" in str(result)


def test_arms_too_small_to_test_are_not_blamed_on_skew(rng):
    (result,) = aavalid.validate({"x": rng.lognormal(size=200)}, split="0.1/0.1")
    assert (result.verdict, result.cause) == ("untestable", "unknown")
    assert "under two IDs" in str(result)
    assert "<svg" in result._repr_html_()


def test_more_ids_are_advised_only_where_a_real_population_of_that_size_is_valid():
    (result,) = aavalid.validate({"x": np.arange(20_000) < 15})
    size = result.remedies[0].settings["size"]
    assert result.remedies[0].extrapolated
    assert aavalid.validate({"x": np.arange(size) < 15 * size / 20_000})[0].verdict == "valid"


def test_the_safe_range_agrees_with_direct_checks(rng):
    frame = {"x": rng.lognormal(0, 1.2, 30_000)}
    (result,) = aavalid.validate(frame, split="95/5", size=1_000, remedies={"allow": "split"})
    safe = result.safe_range
    assert [point.extrapolated for point in safe.curve] == [point.size > 30_000 for point in safe.curve]

    def verdict(**settings):
        return aavalid.validate(frame, diagnose=False, seed=1, **settings)[0].verdict

    assert verdict(split="95/5", size=safe.valid_from) == "valid"
    assert verdict(split="95/5", size=safe.valid_from // 10) != "valid"
    assert verdict(split=safe.most_uneven_split, size=1_000) == "valid"
    assert safe.most_uneven_split in ("60/40", "70/30")


@pytest.mark.parametrize(
    ("settings", "test"),
    [
        ({}, welch),
        (
            {"alternative": "less"},
            lambda control, treated: stats.ttest_ind(treated, control, equal_var=False, alternative="less")[1],
        ),
        ({"transform": "log1p"}, lambda *arms: welch(*map(np.log1p, arms))),
        ({"cap": 8}, lambda *arms: welch(*(np.minimum(arm, 8) for arm in arms))),
        ({"cap": "p90"}, lambda *arms: welch(*(np.minimum(arm, np.quantile(np.hstack(arms), 0.9)) for arm in arms))),
        ({"test": "mann_whitney"}, lambda *arms: stats.mannwhitneyu(*arms).pvalue),
        ({"quantile": 0.5}, lambda *arms: stats.median_test(*arms, correction=False).pvalue),
    ],
)
def test_the_detectable_lift_has_80_percent_power_by_brute_force(rng, settings, test):
    values = rng.lognormal(1, 1, 3_000)
    (result,) = aavalid.validate({"x": values}, split="70/30", diagnose=False, **settings)
    factor = 1 + result.sensitivity.detectable_lift * (-1 if "alternative" in settings else 1)
    masks = rng.random((1_000, len(values))) < 0.3
    assert np.mean([test(values[~mask], factor * values[mask]) < 0.05 for mask in masks]) == pytest.approx(
        0.8, abs=0.05
    )


def test_sensitivity_agrees_with_theory_where_theory_holds(rng):
    (result,) = aavalid.validate({"x": np.arange(100_000) < 2_000})
    effect = NormalIndPower().solve_power(nobs1=50_000, alpha=0.05, power=0.8)
    rate = np.sin(np.arcsin(np.sqrt(0.02)) + effect / 2) ** 2
    assert result.sensitivity.detectable_lift == pytest.approx(rate / 0.02 - 1, rel=0.03)
    assert result.sensitivity.coverage == pytest.approx(0.95, abs=0.01)
    values = rng.normal(100, 10, 10_000)
    (result,) = aavalid.validate({"x": values})
    assert result.sensitivity.formula_lift == pytest.approx(2.8016 * values.std() / 50 / values.mean(), rel=0.03)
    assert result.sensitivity.detectable_lift == pytest.approx(result.sensitivity.formula_lift, rel=0.03)


def lift(frame, **settings):
    return aavalid.validate(frame, "x", diagnose=False, simulations=300, **settings)[0].sensitivity.detectable_lift


def z_of(control, treatment):
    error = np.sqrt(control.var(ddof=1) / len(control) + treatment.var(ddof=1) / len(treatment))
    return 2 * special.ndtr(-abs(treatment.mean() - control.mean()) / error)


def counts_ones(*frames):
    return z_of(*(frame.to_numpy() == 1 for frame in frames))


def compares_means(*frames):
    return z_of(*(frame.to_numpy() for frame in frames))


def cuped(*frames):
    arms = [frame.to_numpy().T for frame in frames]
    _, (covariance, variance) = np.cov(np.hstack(arms))
    return z_of(*(values - covariance / variance * before for values, before in arms))


def test_equivalent_tests_are_equally_sensitive(rng):
    converted = {"x": np.arange(3_000) < 600}
    for settings in ({"test": "mann_whitney"}, {"transform": "log1p"}, {"test": f"{__name__}:counts_ones"}):
        assert lift(converted, **settings) == pytest.approx(lift(converted), rel=0.12)
    before = rng.lognormal(3, 1, 1_000)
    frame = {"x": before + rng.gamma(2, 1, 1_000), "before": before}
    assert lift(frame, test=f"{__name__}:compares_means", transform="log1p") == pytest.approx(
        lift(frame, transform="log1p"), rel=0.12
    )
    assert lift(frame, test=f"{__name__}:cuped", covariates="before") == pytest.approx(
        lift(frame, covariates="before"), rel=0.12
    )


def test_a_quantile_that_never_moves_has_no_lift(rng):
    assert lift({"x": rng.integers(1, 6, 20_000)}, quantile=0.5) is None


def test_a_metric_at_zero_has_no_relative_lift():
    (result,) = aavalid.validate({"x": np.arange(-500, 501)})
    assert result.sensitivity.detectable_lift is None
    assert "no relative lift" in wording.sensitivity_text(result)


def test_only_what_moved_is_named(rng):
    values = rng.gamma(2, 10, 5_000)
    before, again, now = (
        aavalid.validate({"x": each}, diagnose=False)[0] for each in (values, values * 1.01, np.append(values, 90_000))
    )
    assert what_moved(before, again) == ()
    assert [moved.name for moved in what_moved(before, now)] == ["largest_value", "skewness"]
    assert movement_text(what_moved(before, now)[0]).endswith("to 90,000")

"""A real experiment's results, against brute force: NumPy's shuffles and SciPy's tests."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import aavalid
from aavalid.messages.experiment_rows import chance_text, rows
from tests.oracle import welch
from tests.stats.fits import RISK

SHUFFLES = 4_000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check(frame, metrics="x", **keys):
    return aavalid.validate(frame, metrics, **{"arm": "variant", "diagnose": False} | keys)


def arms_of(*sizes):
    return np.repeat(["control", "new", "newer", "newest"][: len(sizes)], sizes)


def near(share, draws=SHUFFLES):
    """Within four standard errors of a brute-force share, whose own noise and ours both count."""
    return pytest.approx(share, abs=4 * np.sqrt(max(share, 0.002) * (1 - share) * (1 / draws + 1 / 10_000)) + 1e-9)


def welch_by_row(values, control, treatment):
    """For masks of (shuffle, unit), and values that may be NaN: each shuffle's p-value and sign."""
    summaries = []
    for mask in (treatment & ~np.isnan(values), control & ~np.isnan(values)):
        size, known = mask.sum(axis=1), np.nan_to_num(values)
        mean = mask @ known / size
        summaries += [mean, np.sqrt((mask @ known**2 - size * mean**2) / (size - 1)), size]
    found = stats.ttest_ind_from_stats(*summaries, equal_var=False)
    return found.pvalue, found.statistic > 0


def shuffled(arms, rng):
    """The real arms come first."""
    codes = np.unique(arms, return_inverse=True)[1].astype(np.int8)
    return np.vstack([codes, rng.permuted(np.tile(codes, (SHUFFLES, 1)), axis=1)])


def scorecard(rng, arms):
    """Four related metrics. Two have an effect, one is skewed, and one lacks some IDs."""
    common, is_new = rng.normal(size=len(arms)), arms == "new"
    return pd.DataFrame(
        {
            "a": common + 0.3 * rng.normal(size=len(arms)) + 0.35 * is_new,
            "b": common + 0.3 * rng.normal(size=len(arms)) + 0.25 * is_new,
            "c": np.exp(1.5 * common),
            "d": np.where(rng.random(len(arms)) < 0.3, np.nan, common + rng.normal(size=len(arms))),
        }
    )


@pytest.mark.parametrize("sizes", [(500, 100), (250, 100, 150, 70)])
def test_the_scorecards_rates_are_those_of_shared_shuffles(rng, sizes):
    arms = arms_of(*sizes)
    metrics, codes = scorecard(rng, arms), shuffled(arms, rng)[1:]
    tests = [
        welch_by_row(metrics[name].to_numpy(), codes == 0, codes == arm)
        for name in metrics
        for arm in range(1, len(sizes))
    ]
    significant, upwards = np.array([p < 0.05 for p, _ in tests]), np.array([is_up for _, is_up in tests])
    split = "/".join(str(100 * size // sum(sizes)) for size in sizes)
    found = check(metrics.assign(variant=arms), list(metrics), nulls="drop", split=split).experiment
    assert (found.problems, list(found.arms.values())) == ((), list(sizes))
    assert found.any_significant_rate == near(significant.any(axis=0).mean())
    assert found.any_win_rate == near((significant & upwards).any(axis=0).mean())
    assert found.any_significant_rate < 0.9 * (1 - np.prod(1 - significant.mean(axis=1))), "as if independent"


def test_adjusted_p_values_are_westfall_and_youngs(rng):
    arms = arms_of(500, 100)
    metrics, codes = scorecard(rng, arms).drop(columns="d"), shuffled(arms, rng)
    own = np.array([welch_by_row(metrics[name].to_numpy(), codes == 0, codes == 1)[0] for name in metrics])
    ranks = stats.rankdata(own, "max", axis=1) / own.shape[1]
    order = np.argsort(ranks[:, 0])
    steps = [(ranks[order[step:]].min(axis=0) <= ranks[test, 0]).mean() for step, test in enumerate(order)]
    expected = dict(zip(order, np.maximum.accumulate(steps), strict=True))
    for place, result in enumerate(check(metrics.assign(variant=arms), list(metrics), split="83/17")):
        assert result.observed.p_value == pytest.approx(own[place, 0])
        assert result.observed.randomisation_p_value == near(ranks[place, 0])
        assert result.observed.adjusted_p_value == near(expected[place])


def test_a_copy_of_a_metric_costs_nothing_and_a_clear_winner_survives_a_long_scorecard(rng):
    arms, values = arms_of(200, 200), rng.normal(size=400)
    first, copy = check({"variant": arms, "x": values, "y": 3 * values}, ["x", "y"])
    assert first.observed.adjusted_p_value == pytest.approx(copy.observed.randomisation_p_value, abs=2e-4)
    many = {f"m{number}": rng.normal(size=400) + (number == 0) * (arms == "new") for number in range(12)}
    winner, *_ = check(many | {"variant": arms}, list(many), simulations=100)
    assert winner.observed.adjusted_p_value == 1 / 101


def test_unequal_arms_are_judged_at_their_own_sizes(rng):
    arms, values = arms_of(910, 90), rng.lognormal(0, 1.8, 1_000)
    p_values, _ = welch_by_row(values, (codes := shuffled(arms, rng)) == 0, codes == 1)
    (result,) = check({"variant": arms, "x": values})
    assert (result.verdict, result.split) == ("invalid", "91/9")
    assert result.false_positive_rate == near((p_values < 0.05).mean())
    assert result.observed.randomisation_p_value == near((p_values <= p_values[0]).mean())


def test_a_significant_result_that_shuffles_often_match_does_not_hold(rng):
    """The small arm has none of the 40 buyers, as in one shuffle in eight."""
    values = np.append(rng.gamma(9, 5, 40), np.zeros(960))
    results = check({"variant": arms_of(950, 50), "x": values}, split="95/5")
    observed = results[0].observed
    assert (observed.outcome, observed.holds, results[0].is_finding) == ("lower", False, True)
    assert observed.randomisation_p_value == near(stats.hypergeom.pmf(0, 1_000, 40, 50), draws=np.inf)
    assert results.experiment.findings == ["does_not_hold:x:new"]


def test_the_randomisation_p_value_keeps_its_level_where_the_test_does_not(rng):
    values, found = rng.lognormal(0, 2, 400), []
    for seed in range(150):
        frame = {"x": values, "variant": np.where(rng.random(400) < 0.1, "new", "control")}
        found.append(check(frame, split="90/10", simulations=100, seed=seed)[0].observed)
    own, by_chance = (
        np.array([getattr(each, name) for each in found]) for name in ("p_value", "randomisation_p_value")
    )
    assert (own < 0.05).mean() > 0.12
    assert stats.kstest(by_chance, "uniform").pvalue > RISK
    assert stats.binomtest(int((by_chance <= 0.05).sum()), 150, 0.05, "greater").pvalue > RISK


def test_each_treatment_is_compared_with_control_under_the_caps_of_all(rng):
    frame = pd.DataFrame({"variant": arms_of(900, 950, 1_000), "x": rng.gamma(3, 5, 2_850)})
    capped = frame.x.clip(upper=frame.x.quantile(0.95)).groupby(frame.variant)
    for result, name in zip(check(frame, cap="p95"), ["new", "newer"], strict=True):
        observed, control, treatment = result.observed, capped.get_group("control"), capped.get_group(name)
        assert (observed.treatment, observed.control_ids, observed.treatment_ids) == (name, 900, len(treatment))
        assert (observed.p_value, observed.control_level, observed.treatment_level, observed.lift) == pytest.approx(
            (welch(control, treatment), control.mean(), treatment.mean(), treatment.mean() / control.mean() - 1)
        )
        assert observed.randomisation_p_value == pytest.approx(observed.p_value, abs=0.03)
        assert observed.sample_ratio_p_value == pytest.approx(stats.chisquare([900, 950, 1_000]).pvalue)
    assert "give a share for each of control, new, newer" in check(frame, split="50/50")[0].reason
    assert "one planned split" in check(frame, split=["34/33/33", "50/25/25"])[0].reason


def test_a_third_arm_has_no_part_in_a_randomisation_p_value():
    ones = np.concatenate([np.arange(size) < count for count, size in [(24, 2_400), (0, 300), (150, 300)]])
    second, _ = check({"variant": arms_of(2_400, 300, 300), "x": ones}, split="80/10/10")
    # Nothing is more extreme than an arm with none of the 24 ones.
    assert second.observed.randomisation_p_value == near(stats.hypergeom.pmf(0, 2_700, 24, 300), draws=np.inf)
    assert second.observed.control_alone.verdict == "invalid"


@pytest.mark.parametrize(
    ("keys", "test"),
    [
        ({"test": "mann_whitney"}, lambda *arms: stats.mannwhitneyu(*arms).pvalue),
        ({"quantile": 0.5}, lambda *arms: stats.median_test(*arms, correction=False).pvalue),
        ({"transform": "log1p"}, lambda *arms: welch(*map(np.log1p, arms))),
    ],
)
def test_other_methods_see_the_real_arms_and_their_shuffles(rng, keys, test):
    arms, values = arms_of(400, 380, 390), rng.gamma(2, 5, 1_170)
    for result in check({"variant": arms, "x": values}, **keys):
        observed = result.observed
        assert observed.p_value == pytest.approx(test(values[arms == "control"], values[arms == observed.treatment]))
        assert observed.randomisation_p_value == pytest.approx(observed.p_value, abs=0.06)


def test_a_few_units_are_assigned_in_every_way(rng):
    values = rng.normal(100, 10, 10)
    (result,) = check({"variant": arms_of(5, 5), "x": values}, assignment="balanced", test="student")
    expected = stats.permutation_test((values[:5], values[5:]), lambda a, b: a.mean() - b.mean())
    assert result.observed.randomisation_p_value == result.observed.adjusted_p_value == pytest.approx(expected.pvalue)


def test_pairs_are_shuffled_within_themselves(rng):
    values = np.repeat(rng.normal(50, 9, 8), 2) + rng.normal(size=16) + np.tile([0, 0.8], 8)
    frame = pd.DataFrame({"pair": np.arange(16) // 2, "variant": ["control", "new"] * 8, "x": values})
    expected = stats.permutation_test(
        (values[::2], values[1::2]), lambda a, b: (a - b).mean(), permutation_type="samples"
    )
    assert check(frame, strata="pair")[0].observed.randomisation_p_value == pytest.approx(expected.pvalue)
    assert check(frame.drop([3, 8]), strata="pair")[0].observed.randomisation_p_value
    assert "not balanced within pair" in check(frame.assign(variant=arms_of(8, 8)), strata="pair")[0].reason


def test_with_looks_a_result_that_has_faded_is_no_finding(rng):
    days, is_new = np.repeat([0, 1, 2], 400), np.arange(1_200) % 2
    values = rng.normal(10, 1, 1_200) + is_new * np.array([1, -0.5, -0.5])[days]
    frame = {"id": np.arange(1_200), "time": np.datetime64("2026-03-02") + days, "x": values, "variant": is_new}
    observed = check(frame, id="id", event_time="time", aggregate="sum", looks="daily")[0].observed
    control, treatment = values[:400].reshape(-1, 2).T
    expected = 1, treatment.mean() - control.mean(), welch(control, treatment)
    assert (observed.day, observed.difference, observed.p_value) == pytest.approx(expected)
    assert (observed.outcome, observed.faded, observed.stands_out) == ("higher", True, False)
    assert observed.lift == pytest.approx(values[1::2].mean() / values[::2].mean() - 1)


def test_a_bayesian_rule_gives_the_chance_to_win(rng):
    arms, values = arms_of(800, 800), rng.gamma(9, 1, 1_600)
    observed = check({"variant": arms, "x": values}, inference="bayesian")[0].observed
    z = stats.ttest_ind(values[800:], values[:800], equal_var=False).statistic
    assert observed.chance_to_win == pytest.approx(stats.norm.cdf(z))


def test_arms_that_differ_much_are_said_to_and_control_is_shown_alone():
    frame = {"variant": arms_of(2_000, 2_000), "x": np.r_[np.arange(2_000) < 8, np.arange(2_000) < 400]}
    (result,) = check(frame, effect="relative")
    assert result.observed.p_value > 0.001, "a lift is too noisy to show it"
    assert (result.verdict, result.observed.control_alone.verdict) == ("valid", "invalid")
    assert "control alone is invalid" in str(result)


def test_the_order_of_the_rows_changes_nothing(rng):
    arms = arms_of(300, 280, 310)
    frame = scorecard(rng, arms).round(1).assign(variant=arms, land=rng.choice(["UK", "US"], len(arms)))
    keys = {"nulls": "drop", "segments": "land", "simulations": 500}
    first, second = (check(rows, ["a", "d"], **keys) for rows in (frame, frame.sample(frac=1, random_state=1)))
    assert first.experiment.to_dict() == second.experiment.to_dict()


@pytest.fixture(scope="module")
def events():
    rng, size = np.random.default_rng(3), 4_000
    users = rng.integers(0, 700, size)
    arms = rng.choice(["control", "new", "newer"], 700)
    times = np.datetime64("2026-03-02T00:00:00") + rng.integers(0, 6 * 86_400, size)
    return pd.DataFrame(
        {"id": users, "variant": arms[users], "tier": users % 3, "at": times, "x": rng.gamma(4, 5, size)}
    )


@pytest.mark.parametrize(
    "keys",
    [
        {"aggregate": "sum", "cap": "p99", "covariates": "tier", "pre_period_days": 2},
        {"aggregate": "mean", "filter": "x > 25", "effect": "relative", "segments": "tier"},
        {"aggregate": "sum", "window": "2d", "looks": "daily", "inference": "group_sequential"},
        {"per": "event", "test": "jackknife"},
        {"per": "event", "quantile": 0.7},
        {"aggregate": "sum", "test": "tests.analysis.experiments.test_scorecard:custom_welch", "simulations": 200},
    ],
    ids=lambda keys: " ".join(keys),
)
def test_where_a_test_is_valid_the_shuffles_give_about_its_own_p_value(events, keys):
    for result in check(events, id="id", event_time="at", **{"simulations": 1_000} | keys):
        assert result.observed.randomisation_p_value == pytest.approx(result.observed.p_value, abs=0.12)


def custom_welch(control, treatment):
    return welch(control["x"], treatment["x"])


def test_a_metric_with_no_p_value_is_not_counted_among_the_results(rng):
    arms, size = arms_of(1_000, 1_000), 2_000
    normal = np.tile(stats.norm.ppf((np.arange(1_000) + 0.5) / 1_000), 2)
    metrics = {
        "x": 10 + normal + 0.095 * (arms != arms[0]),  # p = 0.034
        "a": rng.gamma(9, 1, size),
        "b": rng.gamma(9, 1, size),
        "flat": np.ones(size),
        "missing": np.full(size, np.nan),
    }
    experiment = check(metrics | {"variant": arms}, list(metrics)).experiment
    assert chance_text(experiment).startswith("With 3 results")
    assert "Among 3 results" in rows(experiment)[0].trust.reason

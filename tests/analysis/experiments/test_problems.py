"""Each fault of assignment or logging is named with its evidence, and what only resembles one is not."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import aavalid
from aavalid.messages.problems import unequal_means
from tests.analysis.experiments.sound_month import accusations
from tests.oracle import welch

START = np.datetime64("2026-03-02T00:00:00")
DAY = 86_400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def users(rng, size=4_000, share=0.5):
    variant = np.where(rng.random(size) < share, "new", "control")
    return pd.DataFrame({"user_id": np.arange(size), "variant": variant, "x": rng.gamma(4, 5, size)})


def check(frame, **keys):
    return aavalid.validate(frame, "x", **{"arm": "variant", "diagnose": False, "simulations": 1_000} | keys).experiment


def problems(frame, **keys):
    found = check(frame, **keys)
    assert found.error is None
    return {problem.kind: problem.sentence for problem in found.problems}


def timed(frame, rng, days=10):
    return frame.assign(seen=START + rng.integers(0, days * DAY, len(frame)))


def test_a_mismatch_gives_every_arms_size_and_is_none_if_it_was_the_plan(rng):
    frame = {"variant": np.repeat([0, 1, 2], [500, 500, 300]), "x": rng.normal(size=1_300)}
    assert "500 in arm 0, 500 in arm 1 and 300 in arm 2" in problems(frame)["sample_ratio"]
    assert problems(frame, split="38/38/24") == {}


def test_sizes_that_balanced_arms_cannot_have_are_a_mismatch(rng):
    frame = {"variant": ["control"] * 9 + ["new"] * 3, "x": rng.normal(size=12)}
    assert (list(problems(frame, assignment="balanced")), problems(frame)) == (["sample_ratio"], {})


def test_a_mismatch_is_traced_to_its_segment_even_where_the_total_fits(rng):
    frame = users(rng, 20_000).assign(sdk=rng.choice(["ios", "web", "android"], 20_000, p=[0.03, 0.6, 0.37]))
    frame = frame[~((frame.sdk == "ios") & (frame.variant == "new") & (rng.random(20_000) < 0.5))]
    control, new = frame[frame.sdk == "ios"].groupby("variant").size()
    assert problems(frame) == {}
    assert f"lies in sdk ios: {control} in control and {new} in new" in problems(frame, segments="sdk")["sample_ratio"]
    splits = {result.segment: result.key.comparison.control for result in check(frame, segments="sdk").results}
    assert splits == {None: 50, "sdk=android": 50, "sdk=ios": round(100 * control / (control + new)), "sdk=web": 50}


def test_a_wrong_plan_is_blamed_on_no_segment_and_a_small_level_is_never_named(rng):
    frame = users(rng, share=0.3).assign(land=rng.choice(["UK", "US"], 4_000))
    assert "lies" not in problems(frame, segments="land")["sample_ratio"]
    frame = users(rng).assign(land="UK")
    frame.loc[frame.index[frame.variant == "new"][:29], "land"] = "ann@example.com"
    assert problems(frame, segments="land") == {}


def test_a_mismatch_is_traced_to_its_days_and_is_not_taken_for_clustering(rng):
    frame = timed(users(rng, 8_000), rng)
    is_outage = frame.seen.between(START + 3 * DAY, START + 5 * DAY) & (frame.variant == "new")
    found = problems(frame[~is_outage], aggregate="sum", event_time="seen")
    assert list(found) == ["sample_ratio"]
    assert "entered from 2026-03-05 to 2026-03-06" in found["sample_ratio"]


def test_ids_in_both_arms_are_counted_and_left_out(rng):
    frame = users(rng, 3_000)
    twice = frame[:5].assign(variant=lambda rows: np.where(rows.variant == "new", "control", "new"))
    found = check(pd.concat([frame, twice]), aggregate="sum")
    assert (found.left_out_ids, sum(found.arms.values()), found.findings) == (5, 2_995, ["several_arms"])
    assert "5 IDs" in found.problems[0].sentence
    assert found.results[0].observed.p_value == pytest.approx(welch(*(x for _, x in frame[5:].groupby("variant").x)))
    one = check(pd.concat([frame, twice[:1]]), aggregate="sum")
    assert ([problem.minor for problem in one.problems], one.findings) == ([True], [])


def test_values_that_one_arm_lost_are_counted(rng):
    frame = users(rng)
    is_lost = rng.random(4_000) < 0.2
    assert problems(frame.assign(x=frame.x.mask(is_lost)), nulls="drop") == {}
    is_lost &= frame.variant == "new"
    sentence = problems(frame.assign(x=frame.x.mask(is_lost)), nulls="drop")["missing_values"]
    assert re.search(rf" 0 of [\d,]+ in control and {is_lost.sum()} of", sentence)


def test_more_buyers_in_one_arm_are_an_effect_and_not_missing_values(rng):
    frame = users(rng)
    frame["kind"] = np.where(rng.random(4_000) < np.where(frame.variant == "new", 0.4, 0.2), "buy", "view")
    assert problems(frame, aggregate="mean", filter="kind = 'buy'", nulls="drop") == {}


def test_arms_that_differed_before_are_told_with_the_adjusted_result(rng):
    frame = users(rng)
    frame["before"] = frame.x + 2 * (frame.variant == "new")
    frame["x"] = frame.before + rng.normal(0, 3, 4_000)
    adjusted = check(frame, covariates="before")
    sentence = problems(frame, pre_experiment="before")["unequal_before"]
    assert f"x has p = {adjusted.results[0].observed.p_value:.2g} in place of p < 0.0001" in sentence
    assert [problem.kind for problem in adjusted.problems] == ["unequal_before"]


def test_one_huge_earlier_value_makes_no_difference_between_arms(rng):
    frame = users(rng, share=0.02).assign(before=rng.lognormal(0, 1, 4_000))
    frame.loc[frame.index[frame.variant == "new"][0], "before"] = 1e9
    assert problems(frame, pre_experiment="before", split="98/2") == {}


@pytest.mark.parametrize("name_of", [lambda village: f"v{village}", int, float], ids=["text", "integers", "floats"])
def test_arms_that_follow_a_column_are_shuffled_by_it(rng, name_of):
    villages = np.repeat(np.arange(20), 30)
    values = rng.normal(50, 4, 20)[villages] + rng.normal(0, 8, 600) + 3 * (villages % 2)
    frame = pd.DataFrame({"where": list(map(name_of, villages)), "variant": villages % 2, "x": values})
    found = check(frame, simulations=10_000)
    by_village = values.reshape(20, 30)
    halves = [np.split(rng.permutation(by_village), 2) for _ in range(1_500)]
    rate = np.mean(
        stats.ttest_ind(*np.reshape(halves, (-1, 2, 300)).swapaxes(0, 1), axis=1, equal_var=False).pvalue < 0.05
    )
    (problem,) = found.problems
    assert "never varies within one where" in problem.sentence
    assert int(re.search(r"(\d+)% false positives", problem.sentence)[1]) == pytest.approx(100 * rate, abs=5)
    means = by_village.mean(axis=1)
    assert found.results[0].observed.randomisation_p_value == pytest.approx(welch(means[::2], means[1::2]), abs=0.02)


def test_the_arm_under_another_name_and_its_consequences_are_no_clusters(rng):
    frame = users(rng)
    is_new = frame.variant == "new"
    frame["label"] = np.where(is_new, "Blue button", "Grey button")
    frame["coupon"] = np.where(is_new, rng.choice(list("ABCDEFGH"), 4_000), "none")
    frame["widget"] = pd.Series(rng.choice(list("ABCDEFGH"), 4_000)).where(is_new)
    frame["clicks"] = rng.poisson(np.where(is_new, 12, 3))
    assert problems(frame) == {}


@pytest.mark.parametrize("cached_share", [1, 0.3])
def test_arms_that_come_in_blocks_of_time_are_noticed(rng, cached_share):
    frame = timed(users(rng, 6_000), rng)
    hours = (frame.seen - START).dt.total_seconds().astype(int) // 3_600
    is_cached = (rng.random(240) < cached_share)[hours]
    frame.loc[is_cached, "variant"] = rng.choice(["control", "new"], 240)[hours][is_cached]
    assert "blocks of seen" in problems(frame)["clustered"]
    assert "blocks of seen" in problems(frame.astype({"seen": str}))["clustered"]


def test_rows_that_are_sorted_by_arm_or_share_their_times_are_no_blocks(rng):
    frame = timed(users(rng), rng).sort_values("variant")
    assert problems(frame.assign(day=frame.seen.dt.floor("D"), loaded=START)) == {}


def test_of_30_sound_experiments_checked_nightly_for_a_month_at_most_one_is_accused(rng):
    assert len(accusations(rng, experiments=30, nights=30)) <= 1


@pytest.mark.parametrize("texts", [("12,340", "12,310"), ("1.234", "1.231"), ("123.4", "123.1"), ("1.5", "2.5")])
def test_unequal_means_are_written_in_full_with_the_digits_that_tell_them_apart(texts):
    control, new = (float(text.replace(",", "")) for text in texts)
    sentence = unequal_means("spend", {"control": control, "new": new}, 1e-5)
    assert f"averages {texts[0]} in control and {texts[1]} in new" in sentence

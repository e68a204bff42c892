from statistics import mean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aavalid.messages.wording import sentence
from tests.history.nights import day, make_history, night, peeked, rated, remedy

WEEK = {"window_days": 7}
VERDICTS = {0.05: "valid", 0.07: "borderline", 0.45: "invalid", None: "error"}
STORY = st.dictionaries(st.integers(0, 40), st.tuples(st.sampled_from(list(VERDICTS)), st.booleans()), min_size=1)


def by_walking_back(story, number, window_days):
    """The rates of the windows that count for a night."""
    rates, is_edited, latest_end = [], story[number][1], number
    for earlier in sorted(story, reverse=True):
        rate, was_edited = story[earlier]
        if earlier <= latest_end and rate is not None and was_edited == is_edited:
            rates.append(rate)
            latest_end = earlier - window_days
    return rates


@settings(max_examples=3)
@given(st.lists(STORY, min_size=10, max_size=10), st.integers(2, 9))
def test_it_matches_a_walk_back_over_gaps_errors_and_edits(tmp_path_factory, stories, window_days):
    folder, named = tmp_path_factory.mktemp("walk"), {f"m{place}": story for place, story in enumerate(stories)}
    for is_edited in (False, True):
        keys = {name: {"cap": "p99"} if is_edited else {} for name in named}
        history = make_history(folder, keys, source={"window_days": window_days})
        history.store(
            [
                night(number, VERDICTS[rate], metric=name, **(rated(rate) if rate else {}))
                for name, story in named.items()
                for number, (rate, was_edited) in story.items()
                if was_edited == is_edited
            ]
        )
    for result in history.results([day(number) for number in range(41)], named):
        if result.verdict == "error":
            assert result.long_run is None
            continue
        rates = by_walking_back(named[result.metric], (result.as_of - day(0)).days, window_days)
        assert (result.long_run.windows, result.long_run.broken_windows) == (len(rates), rates.count(0.45))
        assert result.long_run.false_positive_rate == pytest.approx(mean(rates))
        assert result.long_run.lower_rate == pytest.approx(mean(rates) / 2)


@pytest.mark.parametrize("make", [night, peeked])
def test_one_wild_window_in_ten_is_listed_with_the_remedy_that_worked_then(tmp_path, make):
    nights = [make(7 * week, **rated(0.05)) for week in range(10)]
    nights[2] = make(14, "invalid", cause="outliers", remedies=(remedy("cap at p99.9"), remedy()), **rated(0.45))
    nights[5] = make(35, "invalid", remedies=(remedy("take logs"),), **rated(0.08))
    tonight = make_history(tmp_path, source=WEEK).preview(nights)[-1]
    assert (tonight.metric_verdict, tonight.is_broken_in_long_run, tonight.is_flagged) == ("valid", True, False)
    assert "broken in 2 of its last 10 separate windows, and averages 9.3% false positives" in sentence(tonight)
    assert f"On {day(14)}, it worked to cap at p99.9." in sentence(tonight)


def test_a_conservative_night_says_how_often_and_is_not_held_against_the_metric(tmp_path):
    nights = [night(7 * week) for week in range(6)]
    nights[4] = night(28, "invalid", failure="conservative", **rated(0.002))
    nights.append(nights[4].dated(day(42)))
    *_, conservative, after, again = make_history(tmp_path, source=WEEK).preview(nights)
    assert "This is the only one of its last 5 separate windows in which it lost power." in sentence(conservative)
    assert "It has lost power like this in 2 of its last 7 separate windows." in sentence(again)
    assert not after.is_broken_in_long_run


def test_nights_of_earlier_rules_count_only_where_they_mean_the_same(tmp_path):
    history = make_history(tmp_path, {"m": {}, "daily": {}}, source=WEEK)
    earlier = [night(0, rules_version=1), night(0, "invalid", metric="daily", rules_version=1)]
    *_, plain, daily = history.preview([*earlier, night(7), peeked(7, metric="daily")])
    assert (plain.long_run.windows, daily.long_run.windows, daily.long_run.broken_windows) == (2, 1, 0)


def test_windows_of_unknown_length_have_no_long_run(tmp_path):
    assert [result.long_run for result in make_history(tmp_path).preview([night(0), night(100)])] == [None, None]

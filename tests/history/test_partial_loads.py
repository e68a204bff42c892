from dataclasses import replace

import numpy as np
import pytest

from aavalid.messages.wording import sentence
from tests.history.nights import SQL, make_history, night


def test_a_partial_load_is_no_recovery_but_a_lasting_drop_is_accepted(tmp_path):
    broken = [night(number, "invalid") for number in range(8)]
    results = make_history(tmp_path).preview(broken + [night(number, ids=300) for number in range(8, 14)])
    assert [result.suspect for result in results[8:]] == [True] * 4 + [False] * 2
    assert [result.change for result in results[8:]] == [None] * 4 + ["recovered", "steady"]


@pytest.mark.parametrize(
    ("keys", "source", "dropped", "suspect_nights"),
    [({"nulls": "zero"}, {}, None, 4), ({}, {"query": f"{SQL} and x > 0"}, None, 4), ({"nulls": "drop"}, {}, 750, 0)],
    ids=["the metric", "its source", "one that leaves IDs out"],
)
def test_an_edit_does_not_switch_the_guard_off(tmp_path, keys, source, dropped, suspect_nights):
    make_history(tmp_path).store([night(number, "invalid") for number in range(8)])
    quarter = [night(number, ids=250, dropped_ids=dropped) for number in range(8, 13)]
    changes = [result.change for result in make_history(tmp_path, {"m": keys}, source=source).preview(quarter)]
    assert changes[: suspect_nights + 1] == [None] * suspect_nights + ["recovered"]


def test_the_ratio_can_be_set(tmp_path):
    history = make_history(tmp_path, {"strict": {"min_ids_ratio": 0.9}, "off": {"min_ids_ratio": 0}})
    earlier = [night(0, metric="strict"), night(0, metric="off")]
    results = history.preview([*earlier, night(1, metric="strict", ids=850), night(1, metric="off", ids=3)])
    assert [result.suspect for result in results[2:]] == [True, False]


def test_segments_are_suspect_with_their_metric_and_small_ones_only_then(tmp_path):
    def load(number, *sizes):
        return [night(number, segment=s, ids=n) for s, n in zip([None, "c=big", "c=tiny"], sizes, strict=True)]

    results = make_history(tmp_path).preview(load(0, 1000, 400, 12) + load(1, 700, 100, 4) + load(2, 300, 290, 10))
    assert [result.suspect for result in results[3:]] == [False, True, False, True, True, True]


def test_a_partial_load_after_an_edit_is_no_recovery_and_its_end_no_regression(tmp_path):
    make_history(tmp_path).store([night(number, "invalid") for number in range(8)])
    edited = make_history(tmp_path, source={"query": f"{SQL} and x > 0"})
    results = edited.preview([*(night(number, ids=250) for number in (8, 9, 10)), night(11, "invalid")])
    assert [result.change for result in results] == [None, None, None, "still_broken"]
    assert "SQL was edited. If that explains it, run this date again with `min_ids_ratio: 0`" in sentence(results[0])


def test_one_night_with_the_guard_off_accepts_a_drop_and_the_guard_goes_on_from_there(tmp_path):
    history = make_history(tmp_path)
    history.store([*(night(number) for number in range(8)), night(8, ids=250)])
    make_history(tmp_path, {"m": {"min_ids_ratio": 0}}).store([night(8, ids=250)])
    assert [result.suspect for result in history.preview([night(9, ids=250), night(10, ids=100)])] == [False, True]


def test_a_shorter_window_may_hold_as_many_times_fewer_ids(tmp_path):
    metrics = {"shorter": {}, "partial_too": {}}
    make_history(tmp_path, metrics, source={"window_days": 28}).store([night(0, metric=name) for name in metrics])
    tonight = [night(1, metric="shorter", ids=260), night(1, metric="partial_too", ids=100)]
    results = make_history(tmp_path, metrics, source={"window_days": 7}).preview(tonight)
    assert [result.suspect for result in results] == [False, True]


def test_each_kind_of_shortfall_has_its_own_sentence(tmp_path):
    def load(number, metric, ids, uk, **fields):
        levels = [night(number, "invalid", metric=metric, segment="c=UK", ids=uk)] if uk else []
        return [night(number, metric=metric, ids=ids, **fields), *levels]

    names = ("source", "values", "shrunk", "gone")
    history = make_history(tmp_path, {name: {"segments": "c"} for name in names}, source={"query": f"{SQL} or true"})
    make_history(tmp_path, {name: {"segments": "c"} for name in names}).store(
        [result for name in names for result in load(0, name, 1000, 300)]
    )
    tonight = [
        *load(1, "source", 200, 200),
        *load(1, "values", 200, 200, dropped_ids=800),
        *load(1, "shrunk", 800, 100),
        *load(1, "gone", 700, None),
    ]
    said = {result.metric: sentence(result) for result in history.preview(tonight) if result.suspect}
    assert said.keys() == {"source", "source[c=UK]", "values", "values[c=UK]", "shrunk[c=UK]", "gone"}
    assert "The source loaded 200 IDs, where 1,000 is usual" in said["source[c=UK]"]
    assert "The source loaded as usual, but only 200 IDs had a value" in said["values"]
    assert "The segment c=UK has 100 IDs, where 300 is usual" in said["shrunk[c=UK]"]
    assert "The segment c=UK, which usually has 300 IDs, is gone" in said["gone"]


def test_a_segment_that_vanished_stays_broken_until_its_loss_has_lasted(tmp_path):
    history = make_history(tmp_path, {"m": {"segments": "c"}})
    history.store([one for n in range(7) for one in (night(n), night(n, "invalid", segment="c=UK", ids=300))])
    assert not make_history(tmp_path).preview([night(7, ids=700)])[0].suspect  # It is no longer asked for.

    assert history.store([night(7, ids=700)]).results[0].suspect
    assert [series.judged.verdict for series in history.snapshot().series] == ["valid", "invalid"]
    later = history.store([night(number, ids=700) for number in range(8, 12)]).results
    assert [result.suspect for result in later] == [True, True, True, False]
    assert len(history.snapshot().series) == 1


def suspect_nights(tmp_path, counts, unchecked=0):
    """Of a metric with a large level, one with these counts, and `unchecked` IDs in levels too small to check."""
    results = []
    for number, count in enumerate(counts):
        results += [night(number, ids=900 + count + unchecked), night(number, segment="c=UK", ids=900)]
        results += [night(number, segment="c=IE", ids=count)] if count >= 30 else []
    tracked = make_history(tmp_path, {"m": {"segments": "c"}}).preview(results)
    return [(one.as_of.day - 1, one.shortfall.segment) for one in tracked if one.suspect and not one.segment]


@pytest.mark.parametrize(("usual", "unchecked"), [(32, 0), (50, 10), (80, 200)])
def test_a_small_segment_that_vanishes_is_suspect(tmp_path, usual, unchecked):
    assert suspect_nights(tmp_path, [usual] * 7 + [0, 0], unchecked) == [(7, "c=IE")]


def test_a_small_segment_that_dips_by_chance_or_every_weekend_is_not(tmp_path):
    assert suspect_nights(tmp_path, np.random.default_rng(0).poisson(33, 200).tolist()) == []
    assert suspect_nights(tmp_path, ([70] * 5 + [0, 0]) * 3) == []


def test_a_column_that_turns_to_zeros_is_no_recovery_but_an_event_that_becomes_rare_is_a_regression(tmp_path):
    def mostly_zeros(number, verdict, metric):
        result = night(number, verdict, metric=metric)
        return replace(result, evidence=replace(result.evidence, nonzero_ids=80))

    stories = {"mended": ("invalid", "valid"), "rare": ("valid", "invalid"), "sound": ("valid", "valid")}
    earlier = [night(0, before, metric=name) for name, (before, _) in stories.items()]
    tonight = [mostly_zeros(1, after, name) for name, (_, after) in stories.items()]
    results = make_history(tmp_path, {name: {} for name in stories}).preview(earlier + tonight)[3:]
    assert [result.change for result in results] == [None, "regressed", "steady"]
    assert "Only 80 IDs had a value other than zero, where 500 is usual" in sentence(results[0])

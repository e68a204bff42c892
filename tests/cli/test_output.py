import re
import time
from dataclasses import replace

import numpy as np
import pytest

import aavalid
from aavalid.cli.output import progress, show, show_rows
from aavalid.model.analysis import Analysis
from aavalid.stats.summaries import Sensitivity
from benchmarks.generated import healthy_events
from tests.history.nights import day, night


def test_a_night_prints_its_table_and_only_what_is_new(capsys):
    old = [night(5, "invalid", metric=f"old_{n}", change="still_broken", broken_since=day(1)) for n in range(10)]
    fresh = [
        night(5, "invalid", metric="fresh", split=s, change="regressed", broken_since=day(5))
        for s in ("50/50", "90/10")
    ]
    partial = [night(5, metric=f"short_{n}", suspect=True) for n in range(13)]
    show([*old, *fresh, *partial], as_json=False, only_news=True)
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) <= 25 + 10
    assert (printed.count("Don't use"), printed.count("may be partial"), printed.count("old_3")) == (1, 1, 1)


def test_the_table_names_the_statistic_the_unit_and_the_test(capsys):
    means = [night(0, metric=name, analysis=Analysis(column=name)) for name in "ab"]
    p95 = night(0, metric="slow", analysis=Analysis(statistic="quantile", column="ms", quantile=0.95, test="mood"))
    show([*means, replace(p95, sensitivity=Sensitivity(None, 0.5, None))], as_json=False)
    lines = capsys.readouterr().out.splitlines()
    row = next(line for line in lines if line.startswith("slow"))
    assert "p95 per ID, Mood" in row
    assert " none " in row
    assert any(line.startswith("All others: mean per ID, Welch") for line in lines)


def test_a_valid_metric_says_how_many_ids_it_left_out(capsys):
    show([night(0, ids=150, dropped_ids=2_850)], as_json=False, only_news=True)
    printed = capsys.readouterr().out
    assert ("left out" in printed, "2,850" in printed) == (True, True)


def test_any_rows_are_printed_as_text_without_their_empty_columns(capsys):
    show_rows("[b]Plan", [{"metric": "[red]a\x1b", "days needed": "", "verdict": "valid"}])
    assert capsys.readouterr().out.replace("─", "").split() == ["[b]Plan", "metric", "verdict", "[red]a\\x1b", "valid"]


def test_a_long_run_shows_in_a_log_that_it_is_moving(capsys, monkeypatch):
    monkeypatch.setattr("aavalid.stats.progress.REPORT_SECONDS", 0.01)
    with progress("Simulating", 2) as advance:
        advance()
        aavalid.validate({"x": np.arange(500.0)})
        capsys.readouterr()
        while not (logged := capsys.readouterr().err):
            time.sleep(0.01)
    assert re.search(r"Simulating: \d+ s, 1 of 2 done\. x at 50/50; [\d,]{6,} A/A tests so far", logged)


@pytest.mark.parametrize(("keys", "printed", "has_hint"), [({}, 2, True), ({"count": 3}, 3, False)])
def test_the_best_two_remedies_are_printed_and_more_on_request(capsys, keys, printed, has_hint):
    values = np.append(np.random.default_rng(0).gamma(2, 10, 3_000), 1e5)
    show(aavalid.validate({"x": values}, remedies=keys), as_json=False)
    text = capsys.readouterr().out
    assert (text.count("Remedy "), "--remedies count=" in text) == (printed, has_hint)


def test_peeking_is_told_once_for_several_metrics(capsys):
    frame = healthy_events(np.random.default_rng(0), 2_000, days=7)
    keys = {"id": "id", "event_time": "time", "aggregate": "sum", "looks": "daily"}
    show(aavalid.validate(frame | {"y": frame["x"] + 9}, ["x", "y"], **keys), as_json=False)
    text = capsys.readouterr().out
    assert (text.count("come out significant"), text.count("--inference group_sequential")) == (1, 1)


def test_every_remedy_of_a_test_for_drops_speaks_of_drops(capsys):
    values = np.append(np.random.default_rng(0).gamma(2, 10, 3_000), 1e5)
    results = aavalid.validate({"x": values}, alternative="less")
    show(results, as_json=False)
    for text in (capsys.readouterr().out, results._repr_html_()):
        assert "It detects a drop of" in text
        assert "detects a lift" not in text
        assert "A lift that" not in text

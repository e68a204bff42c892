"""A history that the first release wrote: two nights and their alerts, a failed night, and one left waiting."""

import json
from dataclasses import replace

import duckdb
import pytest

from aavalid.alerts.dispatch import send_news
from aavalid.history.store import History
from aavalid.model.alerting import Alerts
from aavalid.model.series import Segment
from aavalid.reports.site import render_history
from tests.history.nights import ask, day, unpacked

STORED = "select result_id, fingerprint, verdict, ids, columns('rate$|^rate') from summaries order by result_id"
TOLD = "select channel, metric, segment, split, kind, as_of, delivered from announcements order by all"


@pytest.fixture
def catalog(tmp_path):
    return unpacked("format_1_shop.tar.xz", tmp_path)


def test_it_opens_whole_and_its_waiting_night_is_stored(catalog, tmp_path):
    whole = "select metric, split, as_of, verdict, change, broken_since, cause, remedies, histograms from results"
    queries = [STORED, f"{whole} order by all", "from draws order by all", TOLD]
    before = [ask(tmp_path, query) for query in queries]
    assert ask(tmp_path, "from aavalid_format") == [(1,)]
    History(catalog).verify()
    assert [ask(tmp_path, query) for query in queries] == before

    History(catalog).store([])
    assert ask(tmp_path, f"select count(*) from results where as_of = '{day(3)}'") == [(16,)]
    assert not list((tmp_path / "history.duckdb.waiting").iterdir())
    series = {(one.latest.metric, one.latest.split): one.latest for one in History(catalog).snapshot().series}
    key = series["revenue[country=a=b [c]]", "34/33/33 (C)"].key
    assert (key.metric, key.segment, key.comparison.arm) == ("revenue", Segment("country", "a=b [c]"), 2)
    assert (series["p95", "50/50"].analysis.quantile, series["capped", "50/50"].analysis.cap) == (0.95, "p99.99")


def test_its_episodes_carry_on_unredefined_and_are_not_announced_again(catalog):
    history, messages = History(catalog), []
    earlier = [series.judged for series in history.snapshot().series]
    tonight = history.store([result.dated(day(4)) for result in earlier]).results
    assert [result.broken_since for result in tonight] == [result.broken_since for result in earlier]
    assert sum(result.change == "still_broken" for result in tonight) == 10
    assert not any(result.redefined or result.edits for result in tonight)
    send_news(
        catalog.model_copy(update={"alerts": Alerts(blocks="chat/team")}), history, {"chat/team": messages.append}
    )
    assert messages == []
    send_news(catalog.model_copy(update={"alerts": Alerts(blocks="chat/new")}), history, {"chat/new": messages.append})
    assert [message.title for message in messages] == [f"aavalid {day(4)}: 4 still broken"]


def test_its_exact_values_and_comments_reach_no_page_view_or_file(catalog, tmp_path):
    def as_text():
        with duckdb.connect(catalog.history, read_only=True) as db:
            return str(db.execute("select fields from details union all select fields from definitions").fetchall())

    [(phone,)] = ask(tmp_path, "select max(evidence.largest_value::bigint) from results where metric = 'phone'")
    secrets = ("1234567", str(phone), "hunter2")
    assert all(secret in as_text() for secret in secrets)
    assert b"hunter2" in catalog.history.read_bytes()
    site = render_history(catalog, History(catalog)).parent
    History(catalog).store([])
    shown = as_text() + "".join(path.read_text() for path in site.rglob("*.*") if path.is_file())
    assert not [secret for secret in (*secrets, "1,234,567", f"{phone:,}") if secret in shown]
    assert b"hunter2" not in catalog.history.read_bytes()
    results = json.loads((site / "results.json").read_text())["results"]
    assert results[0]["evidence"]["largest_value"] == 1_230_000
    assert "select * from visits" in (site / "metrics/revenue.html").read_text()


def test_an_edit_after_it_is_named(catalog):
    [result] = [series.judged for series in History(catalog).snapshot().series if series.latest.metric == "p95"]
    edited = catalog.metrics["p95"].model_copy(update={"quantile": 0.9})
    history = History(catalog.model_copy(update={"metrics": catalog.metrics | {"p95": edited}}))
    [tonight] = history.preview([replace(result, as_of=day(4))])
    assert [(edit.key, edit.before, edit.now) for edit in tonight.edits] == [("quantile", "0.95", "0.9")]


def test_a_past_night_shows_the_metrics_and_splits_that_were_checked(catalog):
    later = {"revenue": catalog.metrics["spend"], "added": catalog.metrics["spend"]}
    past = History(catalog.model_copy(update={"metrics": later})).snapshot(day(1))
    assert past.listings.keys() == catalog.metrics.keys()
    assert len(past.series) == 16

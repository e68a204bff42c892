"""A history that format 2 wrote. Every later release must open it, so it is never written again.

It holds a rename, an edit, alerts, a failed rerun, and a third night that was left waiting.
"""

from aavalid.alerts.dispatch import send_news
from aavalid.history.store import History
from aavalid.reports.site import render_history
from tests.history.nights import day, unpacked


def test_it_opens_whole_and_its_episodes_carry_on(tmp_path):
    catalog, messages = unpacked("format_2_shop.tar.xz", tmp_path), []
    history = History(catalog)
    assert history.snapshot(day(0)).listings.keys() ^ catalog.metrics.keys() == {"spent", "spend"}
    second = {series.latest.metric: series for series in history.snapshot(day(1)).series}
    assert second["phone"].failed_rerun.reason == "The query failed."
    assert [(edit.key, edit.before) for edit in second["p95"].latest.edits] == [("quantile", "0.9")]
    assert second["peeked"].latest.looks.days

    earlier = [series.judged for series in history.snapshot().series]
    assert [result.as_of for result in earlier] == [day(2)] * 17
    tonight = history.store([result.dated(day(3)) for result in earlier]).results
    assert [result.broken_since for result in tonight] == [result.broken_since for result in earlier]
    assert not any(result.redefined for result in tonight)
    send_news(catalog, history, {"chat/team": messages.append})
    assert messages == []
    assert "now called" in (render_history(catalog, history).parent / "metrics/spent.html").read_text()

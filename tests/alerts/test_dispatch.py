import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from aavalid.alerts.dispatch import send_news
from aavalid.history.store import History
from tests.history.nights import day, make_catalog, night, notebook


@pytest.fixture
def run(tmp_path, server):
    """A nightly run of these results. Returns the titles that arrived, without their date."""

    def run(*results, metrics=None, hooks=("/s3cret",), extra=None, owners=None, **keys):
        urls = [f"json://{server.address}{hook}" for hook in hooks]
        own = {owner: [f"json://{server.address}{hook}" for hook in its] for owner, its in (owners or {}).items()}
        alerts = {"urls": urls, "blocks": list(extra or ()), "owners": own}
        catalog = make_catalog(tmp_path, metrics, alerts=alerts, **keys)
        history, earlier = History(catalog), len(server.received)
        history.store(results)
        run.failures = send_news(catalog, history, extra or {})
        return [message["title"].partition(": ")[2] for message in server.received[earlier:]]

    return run


def backfill(folder, *results):
    History(make_catalog(folder)).store(results)


def test_only_news_is_sent(run):
    story = [
        ("valid", []),
        ("borderline", []),
        ("invalid", ["1 broken"]),
        ("invalid", []),
        ("error", ["1 not checked"]),
        ("error", []),
        ("borderline", []),
        ("valid", []),
        ("valid", []),
        ("valid", ["1 recovered"]),
        ("error", ["1 not checked"]),
        ("untestable", ["1 broken"]),
    ]
    assert [(verdict, run(night(number, verdict))) for number, (verdict, _) in enumerate(story)] == story


def test_a_new_broken_metric_and_a_partial_load_are_news(run):
    metrics = {"m": {"segments": "c"}}
    assert run(night(0, "invalid"), night(0, segment="c=a"), metrics=metrics) == ["1 broken"]
    assert run(night(1, ids=100), night(1, segment="c=a", ids=50), metrics=metrics) == ["1 not checked"]


def test_after_a_backfill_only_open_episodes_are_news(run, tmp_path, server):
    backfill(tmp_path, night(0, "invalid"), night(1), night(2, "error"), night(3, "invalid"))
    assert run(night(4, "invalid")) == ["1 still broken"]
    assert f"Broken since {day(3)}" in server.received[0]["message"]


def test_an_episode_that_was_over_before_anyone_heard_is_not_news(run, tmp_path):
    backfill(tmp_path, night(0, "invalid"))
    assert run(night(1)) == []


def test_reruns_backfills_and_renames_repeat_nothing(run, tmp_path):
    assert run(night(5, "invalid")) == ["1 broken"]
    assert run(night(5, "invalid")) == run(night(5, "error")) == []
    backfill(tmp_path, night(4, "invalid"))
    assert run(night(6, "invalid", metric="new"), metrics={"new": {"renamed_from": "m"}}) == []
    assert run(*(night(number, metric="new") for number in (7, 8, 9)), metrics={"new": {}}) == ["1 recovered"]


def test_a_second_episode_is_news_though_the_first_ended_unannounced(run, tmp_path):
    run(night(0, "invalid"))
    backfill(tmp_path, night(1), night(2), night(3))
    assert run(night(4, "invalid")) == ["1 broken"]


def test_overlapping_runs_send_once(run, tmp_path, server):
    backfill(tmp_path, night(0, "invalid"))
    server.delay = 0.4
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: run(), range(3)))
    assert len(server.received) == 1


def test_a_failed_delivery_is_retried_on_that_channel_alone_and_leaks_nothing(run, tmp_path, server, caplog):
    caplog.set_level(logging.DEBUG)
    hooks, server.down = ("/works", "/s3cret"), {"/s3cret"}
    run(night(0, "invalid"), hooks=hooks)
    [failure] = run.failures
    assert "URL 2 (JSON)" in failure
    assert "HTTP 503" in failure
    server.down = set()
    for number in (1, 2):
        run(night(number, "invalid"), hooks=hooks)
    assert [message["path"] for message in server.received] == ["/works", "/s3cret"]
    assert "s3cret" not in failure + caplog.text
    assert b"s3cret" not in (tmp_path / "history.duckdb").read_bytes()


def test_a_channel_that_was_down_still_hears_of_the_end(run, server):
    server.down = {"/s3cret"}
    assert run(night(0, "invalid")) == run(night(1), night(2), night(3)) == []
    server.down = set()
    assert (run(night(4)), run(night(5))) == (["1 recovered"], [])


def test_passed_channels_are_retried_and_their_errors_withheld(run):
    def refuse(_):
        raise ConnectionError("Client error '404 Not Found' for url 'https://chat.example/s3cret'")

    run(night(0, "invalid"), hooks=(), extra={"chat/team": refuse})
    assert run.failures == ["The alert to chat/team failed: ConnectionError (HTTP 404). The next run tries again."]
    messages = []
    for _ in range(2):
        run(hooks=(), extra={"chat/team": messages.append})
    assert [message.title for message in messages] == [f"aavalid {day(0)}: 1 broken"]


def test_a_url_that_apprise_rejects_is_named_by_position(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    backfill(tmp_path, night(0, "invalid"))
    catalog = make_catalog(tmp_path, alerts={"urls": ["slakc://s3cret"]})
    [failure] = send_news(catalog, History(catalog), {})
    assert "URL 1 failed: Apprise doesn't understand" in failure
    assert "s3cret" not in failure + caplog.text


def test_news_waits_while_the_history_is_held(run, tmp_path):
    run(night(0))
    with notebook(tmp_path, read_only=True):
        assert run(night(1, "invalid"), history_wait_seconds=0) == []
    assert "still in use" in run.failures[0]
    assert run(night(2, "invalid")) == ["1 still broken"]


@pytest.mark.parametrize(
    "story",
    [
        [("invalid", []), ("invalid", []), ("invalid", []), ("invalid", ["1 still broken"])],
        [("invalid", []), ("valid", []), ("invalid", ["1 broken"])],
        [("invalid", []), ("error", ["1 not checked"])],
    ],
    ids=["until its date", "not a later episode", "not a failure to run"],
)
def test_what_an_acknowledgement_quiets(run, story):
    metrics = {"m": {"acknowledged": {"reason": "known", "until": day(2)}}}
    assert [(verdict, run(night(n, verdict), metrics=metrics)) for n, (verdict, _) in enumerate(story)] == story


def test_each_owner_hears_their_own_news_and_the_default_channel_the_rest(run, server):
    owners = {"ads": ["/shared"], "growth": ["/shared", "/growth"], "unset": []}
    metrics = {name: {"owner": name} for name in ("ads", "growth", "unset", "other")}
    run(
        *(night(0, "invalid", metric=name) for name in metrics),
        metrics=metrics,
        owners=owners,
        report_url="https://r.example",
    )
    heard = {one["path"]: {name for name in metrics if f"use {name}" in one["message"]} for one in server.received}
    assert heard == {"/s3cret": {"unset", "other"}, "/shared": {"ads", "growth"}, "/growth": {"growth"}}
    assert len(server.received) == 3
    assert server.received[2]["message"].endswith("/index.html?owner=growth")

    metrics["growth"] = {"owner": "other"}
    run(*(night(number, metric="growth") for number in (1, 2, 3)), metrics=metrics, owners=owners)
    assert [one["path"] for one in server.received[3:]] == ["/shared", "/growth"]

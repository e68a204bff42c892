"""`aavalid run`: what it stores, prints, leaves in Prefect and exits with."""

from datetime import UTC, datetime, timedelta

import pytest
from markdown_it import MarkdownIt

from aavalid.flows.nightly import validate_metrics
from aavalid.sources.warehouse.connectors import DuckDB
from aavalid.tasks import simulate
from tests.flows.shop import BEFORE, BREAKS, RECOVERS, STILL, UNDATED, WINDOW

TOMORROW = datetime.now(UTC).date() + timedelta(days=1)


def test_an_episode_is_a_finding_on_its_first_night_only(aavalid, shop, server):
    seen = []
    for night in (BEFORE, BREAKS, STILL, RECOVERS):
        ran = aavalid("run", "--as-of", night, "--json")
        run = server.last_run()
        seen.append((ran.code, ran.by_metric("change")["spiky"], run["state_type"], run["state_name"]))
        assert shop.reported() == {(metric, night): verdict for metric, verdict in ran.by_metric("verdict").items()}
    assert seen == [
        (0, "new", "COMPLETED", "Completed"),
        (1, "regressed", "COMPLETED", "Regressed"),
        (0, "still_broken", "COMPLETED", "Completed"),
        (0, "recovered", "COMPLETED", "Completed"),
    ]


def test_a_run_is_one_query_per_source_and_one_task_per_metric(aavalid, shop, server, monkeypatch):
    statements = []

    def note_and_send(connector, connection, sql, send=DuckDB.fetch):
        statements.append(sql)
        return send(connector, connection, sql)

    monkeypatch.setattr(DuckDB, "fetch", note_and_send)
    ran = aavalid("run", "--as-of", BEFORE, "--json")
    for_columns, for_rows = statements
    assert ("LIMIT 0" in for_columns, "LIMIT 0" in for_rows, "from visits" in for_rows) == (True, False, True)
    assert set(server.task_runs(server.last_run())) == {
        f"extract visits as of {BEFORE}",
        f"simulate steady as of {BEFORE}",
        f"simulate spiky as of {BEFORE}",
        f"store {BEFORE}",
        "render",
        "notify",
        "summarise",
    }
    assert dict(shop.ask_history("select metric, count(*) from draws group by 1")) == ran.by_metric("simulations")


def test_a_new_broken_metric_is_a_finding_unless_acknowledged(aavalid, shop, server):
    assert aavalid("run", "--as-of", BREAKS).code == 1
    assert server.last_run()["state_name"] == "NewAndBroken"
    shop.edit(metrics={"spiky": shop.metric("spiky", acknowledged={"reason": "a bot", "until": str(RECOVERS)})})
    ran = aavalid("run", "--as-of", BREAKS, "--json")
    assert (ran.code, ran.by_metric("verdict")["spiky"]) == (0, "invalid")


def test_the_date_is_today_in_utc_by_default(aavalid, shop):
    shop.edit(sources={"visits": shop.source(UNDATED)})
    start = datetime.now(UTC).date()
    as_of = aavalid("run", "--json").by_metric("as_of")["steady"]
    assert as_of in (str(start), str(datetime.now(UTC).date()))


def test_todays_data_is_not_stored_under_a_past_date(aavalid, shop):
    shop.edit(sources={"visits": shop.source(UNDATED)})
    refused = aavalid("run", "--as-of", BEFORE)
    assert (refused.code, "not bound in: visits" in refused.err) == (2, True)
    assert "not bound in: visits" in validate_metrics(as_of=BEFORE, return_state=True).message
    assert not shop.history.exists()
    assert aavalid("run", "--as-of", BEFORE, "--no-store").code == 0


def test_a_run_of_one_metric_leaves_the_others_in_the_report(aavalid, shop):
    aavalid("run", "--as-of", BEFORE)
    assert list(aavalid("run", "--as-of", BREAKS, "--metric", "spiky", "--json").by_metric("verdict")) == ["spiky"]
    assert shop.reported() == {("steady", BEFORE): "valid", ("spiky", BREAKS): "invalid"}


def test_a_trial_writes_nothing_and_still_compares_with_history(aavalid, shop):
    files = set(shop.folder.rglob("*"))
    assert aavalid("run", "--as-of", BEFORE, "--no-store").code == 0
    assert set(shop.folder.rglob("*")) == files

    aavalid("run", "--as-of", BEFORE)
    trial = aavalid("run", "--as-of", BREAKS, "--no-store", "--json")
    assert (trial.code, trial.by_metric("change")["spiky"]) == (1, "regressed")
    assert set(shop.stored()) == set(shop.reported()) == {("steady", BEFORE), ("spiky", BEFORE)}


def test_a_failing_source_or_metric_fails_the_run_after_the_rest_are_stored(aavalid, shop, server):
    shop.edit(
        sources={"gone": shop.source("select * from no_such_table where day < :end")},
        metrics={"lost": shop.metric("steady", "gone"), "misspelt": shop.metric("stedy")},
    )
    ran = aavalid("run", "--as-of", BREAKS, "--json")
    verdicts = {"steady": "valid", "spiky": "invalid", "lost": "error", "misspelt": "error"}
    assert (ran.code, ran.by_metric("verdict")) == (2, verdicts)
    assert "no_such_table" in ran.by_metric("reason")["lost"]
    assert "stedy" in ran.by_metric("reason")["misspelt"]
    assert shop.stored() == shop.reported() == {(metric, BREAKS): verdict for metric, verdict in verdicts.items()}
    assert server.last_run()["state_type"] == "FAILED"


@pytest.mark.parametrize("crash", [MemoryError("none left"), SystemExit(1)], ids=repr)
def test_a_crashed_task_is_an_error_for_its_metric_alone(aavalid, shop, monkeypatch, crash):
    def analyse_or_crash(name, *arguments, analyse=simulate.analyse, **keys):
        print("this is not JSON")
        if name == "spiky":
            raise crash
        return analyse(name, *arguments, **keys)

    monkeypatch.setattr(simulate, "analyse", analyse_or_crash)
    ran = aavalid("run", "--as-of", BEFORE, "--json")
    assert ran.code == 2
    assert type(crash).__name__ in ran.by_metric("reason")["spiky"]
    assert shop.stored() == {("steady", BEFORE): "valid", ("spiky", BEFORE): "error"}


def test_a_failed_rerun_shows_its_error_and_keeps_the_good_result(aavalid, shop):
    aavalid("run", "--as-of", BEFORE)
    shop.change_warehouse("drop table visits")
    ran = aavalid("run", "--as-of", BEFORE, "--json")
    assert (ran.code, set(ran.by_metric("verdict").values())) == (2, {"error"})
    assert set(shop.stored().values()) == {"valid"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--metric", "stedy"], "steady"), (["--as-of", TOMORROW], "future"), (["--catalog", "no.yaml"], "no.yaml")],
)
def test_a_mistake_is_refused_with_its_cause(aavalid, shop, arguments, message):
    ran = aavalid("run", *arguments)
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err
    assert "Traceback" not in ran.err
    assert not shop.history.exists()


def test_the_summary_keeps_a_name_as_text(aavalid, shop, server):
    name = "**a** | [b](c) <img src=x> `d` _e_ &amp;"
    shop.edit(metrics={name: shop.metric("spiky")})
    aavalid("run", "--as-of", BREAKS)
    tokens = MarkdownIt("commonmark").enable("table").parse(server.summary(server.last_run()))
    [cell] = [token for token in tokens if [child.content for child in token.children or ()] == [name]]
    assert cell.children[0].type == "text"
    assert not {child.type for token in tokens for child in token.children or ()} - {"text"}


def test_memory_follows_the_sources_in_flight(aavalid, shop, monkeypatch, source_data):
    monkeypatch.setattr("aavalid.flows.workers.thread_count", lambda: 2)
    sources = {f"s{number}": shop.source(WINDOW) for number in range(12)}
    shop.edit(sources, {name: shop.metric("steady" if name[-1] in "02468" else "absent", name) for name in sources})
    aavalid("run", "--as-of", BEFORE, "--no-store")
    assert len(source_data.alive_after_each) == 13 + 14
    assert max(source_data.alive_after_each) <= 1 + 4  # one whole source, and two queued metrics per thread
    assert not source_data.alive

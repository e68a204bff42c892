import lzma
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

from aavalid.history import migrations
from aavalid.history.file import HistoryError, HistoryFile
from aavalid.history.store import History
from tests.history.nights import ask, day, make_history, night, unpacked

SAVED = Path(__file__).parent / "format_1.xz"
ADD_A_COLUMN = "ALTER TABLE summaries ADD COLUMN note VARCHAR; CREATE TABLE later (x INTEGER);"


@pytest.fixture
def saved(tmp_path):
    """A history that format 1 wrote. Every later release must open it, so it is never written again."""
    (tmp_path / "history.duckdb").write_bytes(lzma.decompress(SAVED.read_bytes()))
    return make_history(tmp_path, {"revenue": {}})


def test_a_saved_history_reads_whole_and_takes_another_night(saved, tmp_path):
    [series] = saved.snapshot().series
    assert series.timeline.change.tolist() == ["new", "regressed", ""]
    assert (series.judged.cause, series.judged.classic.uniformity.passed) == ("outliers", False)
    assert series.judged.remedies[0].settings
    assert series.judged.safe_range.curve
    assert sum(series.last_valid.histograms.p_value_counts) == series.last_valid.simulations

    [tonight] = saved.store([night(3, metric="revenue", ids=series.judged.ids)]).results
    assert (tonight.change, tonight.redefined) == ("recovered", False)
    assert ask(tmp_path, "select count(*) from draws") == [(series.judged.simulations + tonight.simulations,)]


@pytest.mark.parametrize("use", [lambda history: history.snapshot(), lambda history: history.store([])])
def test_an_older_file_is_migrated(saved, tmp_path, monkeypatch, use):
    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, ADD_A_COLUMN])
    use(saved)
    assert ask(tmp_path, "select count(*), count(note) from summaries") == [(3, 0)]
    assert ask(tmp_path, "select version from aavalid_format") == [(len(migrations.STEPS),)]


def test_a_migration_that_fails_midway_is_undone(saved, tmp_path, monkeypatch):
    before = saved.snapshot().series[0].judged
    with monkeypatch.context() as patch:
        failing = f"{ADD_A_COLUMN} DELETE FROM summaries; SELECT error('injected');"
        patch.setattr(migrations, "STEPS", [*migrations.STEPS, failing])
        with pytest.raises(HistoryError, match="injected"):
            saved.store([night(3, metric="revenue")])
    assert saved.snapshot().series[0].judged == before
    assert ask(tmp_path, "from duckdb_columns() where column_name = 'note' or table_name = 'later'") == []
    assert ask(tmp_path, "select version from aavalid_format") == [(len(migrations.STEPS),)]


def test_a_kill_between_a_migration_and_its_rewrite_leaves_no_comment_for_long(tmp_path, monkeypatch):
    catalog = unpacked("format_1_shop.tar.xz", tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(HistoryFile, "_rewrite", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            History(catalog).snapshot()
    assert ask(tmp_path, "select version from aavalid_format") == [(len(migrations.STEPS),)]
    assert b"hunter2" in catalog.history.read_bytes()
    History(catalog).store([])
    assert b"hunter2" not in catalog.history.read_bytes()
    rewritten = catalog.history.stat().st_ino
    History(catalog).store([])
    assert catalog.history.stat().st_ino == rewritten


def newer(path):
    make_history(path.parent).store([night(0)])
    with duckdb.connect(path) as db:
        db.execute("update aavalid_format set version = 99")


def warehouse(path):
    with duckdb.connect(path) as db:
        db.execute("pragma disable_checkpoint_on_shutdown; create table orders as select 1 as id")


def sqlite(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("create table orders (id)")


def of_a_newer_duckdb(path):
    with duckdb.connect() as db:
        db.execute(f"attach '{path}' as later")
    with path.open("r+b") as file:
        file.seek(12)
        file.write((500).to_bytes(8, "little"))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (of_a_newer_duckdb, "which another version wrote.*Upgrade DuckDB"),
        (newer, r"newer aavalid \(format 99.*Upgrade aavalid"),
        (warehouse, "not an aavalid history"),
        (sqlite, "not an aavalid history"),
        (lambda path: path.write_text("id,x\n1,2\n"), "not an aavalid history"),
    ],
)
def test_a_file_that_we_cant_own_is_refused_and_left_untouched(tmp_path, write, message):
    write(tmp_path / "history.duckdb")
    before, history = {path: path.read_bytes() for path in tmp_path.iterdir()}, make_history(tmp_path)
    for use in (history.verify, history.snapshot, lambda: history.store([night(1)]), lambda: history.prune(day(9))):
        with pytest.raises(HistoryError, match=message):
            use()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("write", [Path.touch, lambda path: duckdb.connect(path).close()])
def test_an_empty_file_becomes_the_history(tmp_path, write):
    write(tmp_path / "history.duckdb")
    assert make_history(tmp_path).snapshot().series == ()
    make_history(tmp_path).store([night(0)])
    assert ask(tmp_path, "select change from results") == [("new",)]


def test_the_file_keeps_the_storage_format_of_duckdb_1(tmp_path):
    history = make_history(tmp_path)
    for use in (lambda: history.store([night(0)]), lambda: history.store([night(1)]), lambda: history.prune(day(1))):
        use()
        assert history.home.location.read_bytes()[8:20] == b"DUCK" + (64).to_bytes(8, "little")


def test_prune_drops_old_draws_keeps_the_rest_and_shrinks_the_file(tmp_path):
    history = make_history(tmp_path)
    assert (history.prune(day(0)).draws, list(tmp_path.iterdir())) == (0, [])
    history.store([night(number, draws=150_000) for number in range(4)])
    with duckdb.connect(history.home.location) as db:
        db.execute("create schema mine; create table mine.notes as select 'keep me' as note")
    history.home.location.chmod(0o640)
    results, last_draws = ask(tmp_path, "from results order by as_of"), "from draws where as_of = '2026-01-04'"
    kept = ask(tmp_path, f"select count(*), bit_xor(hash(draw, p_value, difference)) {last_draws}")

    pruned = history.prune(day(3))
    assert (pruned.draws, pruned.bytes_after) == (450_000, history.home.location.stat().st_size)
    assert pruned.bytes_before - pruned.bytes_after > 450_000 * 6
    assert ask(tmp_path, "from results order by as_of") == results
    assert ask(tmp_path, "select count(*), bit_xor(hash(draw, p_value, difference)) from draws") == kept
    assert ask(tmp_path, "from mine.notes") == [("keep me",)]
    assert history.home.location.stat().st_mode & 0o777 == 0o640
    assert history.store([night(4)]).results[0].change == "steady"


@pytest.mark.parametrize("kept", [0.001, 0.5, 0.999])
def test_a_file_that_was_cut_short_is_called_that(tmp_path, kept):
    history = make_history(tmp_path)
    history.store([night(0)])
    whole = history.home.location.read_bytes()
    history.home.location.write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(HistoryError, match=r"damaged or cut short"):
        history.store([night(1)])

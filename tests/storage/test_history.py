"""All that holds of a history on a disk holds in a bucket."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import duckdb
import pytest

from aavalid.history import migrations
from aavalid.history.copying import copy_history
from aavalid.history.file import HistoryError
from aavalid.history.store import History
from aavalid.storage.opening import open_folder
from tests.history.nights import day, experiment, night, unpacked
from tests.storage.runs import ask_copy, catalog_at, every_provider, parts_of, run_night

RESULTS = "select * exclude (checked_at) from results order by metric, split, as_of"
DRAWS = "from draws order by all"


def shown(history):
    return [(one.latest, one.judged, one.last_valid, one.redefinitions) for one in history.snapshot().series]


@every_provider
def test_nights_in_a_bucket_give_what_they_give_on_a_disk(store, tmp_path):
    steps = [
        ({"m": {}}, [night(0), night(0, segment="country=UK"), night(1)]),
        ({"m": {"cap": "p99"}}, [night(2, "invalid"), night(3, "invalid", draws=7)]),
        ({"new": {"renamed_from": "m"}}, [night(1, metric="new", draws=9), night(3, "error", metric="new")]),
    ]
    for metrics, results in steps:
        on_disk, in_bucket = (catalog_at(place, tmp_path, metrics) for place in (tmp_path, store.url))
        tracked = [[replace(r, p_values=None) for r in run_night(one, results).stored] for one in (on_disk, in_bucket)]
        assert tracked[0] == tracked[1]
    assert shown(History(in_bucket)) == shown(History(on_disk))
    with duckdb.connect(on_disk.history, read_only=True) as db:
        expected = [db.execute(query).fetchall() for query in (RESULTS, DRAWS)]
    assert [len(rows) for rows in expected] == [5, 31]
    assert ask_copy(in_bucket.history, RESULTS, DRAWS) == expected


def test_experiments_are_kept_too(store, tmp_path):
    catalog = catalog_at(store.url, tmp_path)
    History(catalog).store([night(0)], [experiment(0), experiment(0, name="ended")])
    History(catalog).store([], [experiment(1)])
    History(catalog).store([night(1)], [experiment(1, "sample_ratio")])
    History(catalog).back_up()
    latest = [each.latest for each in History(catalog).snapshot().experiments]
    assert latest == [experiment(1, "sample_ratio"), experiment(0, name="ended")]
    assert ask_copy(catalog.history, "select name, as_of from experiments order by all") == [
        [("checkout", day(0)), ("checkout", day(1)), ("ended", day(0))]
    ]


@every_provider
def test_a_run_that_loses_the_race_applies_its_night_again(store, tmp_path):
    catalog = catalog_at(store.url, tmp_path, {"a": {}, "b": {}})
    for number in (0, 1):  # Both race to create the history, and then to replace it.
        fetched, tries = threading.Barrier(2), []

        def store_own(name, number=number, fetched=fetched, tries=tries):
            history = History(catalog)
            write_if = history.home.folder.write_if

            def once_both_have_fetched(*arguments):
                tries.append(name)
                if tries.count(name) == 1:
                    fetched.wait(60)
                return write_if(*arguments)

            history.home.folder.write_if = once_both_have_fetched
            return history.store([night(number, metric=name, draws=3 + len(tries))]).results[0].change

        with ThreadPoolExecutor() as threads:
            assert list(threads.map(store_own, "ab")) == [["new", "steady"][number]] * 2
        assert len(tries) == 3
    History(catalog).back_up()
    [counts] = ask_copy(catalog.history, "select metric, count(distinct as_of) from draws group by all order by all")
    assert counts == [("a", 2), ("b", 2)]
    assert len(parts_of(catalog)) == 8  # What the losers first uploaded is gone.


def test_a_part_of_a_run_that_has_not_committed_yet_is_not_swept_away(store, tmp_path):
    catalog = catalog_at(store.url, tmp_path)
    slow = run_night(catalog, [night(0)])
    write_if = slow.home.folder.write_if
    slow.home.folder.write_if = lambda *arguments: History(catalog).back_up() or write_if(*arguments)
    slow.store([night(1)])
    assert ask_copy(catalog.history, "select count(*) from draws") == [[(10,)]]


def test_overlapping_runs_both_land_and_tell_their_news_once(store, tmp_path):
    names, messages = "abc", []
    catalog = catalog_at(store.url, tmp_path, {name: {} for name in names})
    run_night(catalog, [night(0, metric=name) for name in names])
    with ThreadPoolExecutor() as threads:
        runs = list(threads.map(lambda name: run_night(catalog, [night(1, "invalid", metric=name)], messages), names))
    assert [run.failures for run in runs] == [[]] * 3
    assert sum(int(message.title.split()[2]) for message in messages) == 3
    reported = json.loads(open_folder(catalog.report_dir).read("results.json"))["results"]
    assert [result["change"] for result in reported] == ["regressed"] * 3


def test_what_a_night_transfers_does_not_grow_with_the_stored_draws(store, tmp_path):
    def transferred(place, stored_draws):
        catalog = catalog_at(place, tmp_path)
        run_night(catalog, [night(number, draws=stored_draws) for number in range(3)])
        store.proxy.requests.clear()
        run_night(catalog, [night(3, "invalid")], [])
        assert not [r for r in store.proxy.requests if r.method == "GET" and r.name.endswith(".parquet")]
        return sum(len(request.body) + request.answer_bytes for request in store.proxy.requests)

    assert transferred(store.url / "large", 200_000) == pytest.approx(transferred(store.url / "small", 5), rel=0.05)


def test_a_change_that_alters_nothing_uploads_nothing(store, tmp_path):
    history = run_night(catalog_at(store.url, tmp_path), [night(0)])
    store.proxy.requests.clear()
    assert history.update(lambda ledger: "done") == "done"
    assert [request.method for request in store.proxy.requests] == ["HEAD"]


def test_a_change_that_fails_leaves_nothing_for_the_next_one_to_commit(store, tmp_path):
    history = run_night(catalog_at(store.url, tmp_path), [night(0)])
    store.proxy.rule = lambda request: 503 if request.name == "history.duckdb" and request.writes else None
    with pytest.raises(HistoryError, match="503"):
        history.store([night(1)])
    store.proxy.rule = lambda request: None
    assert history.snapshot().as_of == day(0)


@pytest.mark.parametrize("in_bucket", [True, False])
def test_expiry_and_prune_give_the_space_back(store, tmp_path, in_bucket):
    catalog = catalog_at(store.url if in_bucket else tmp_path, tmp_path, keep_draws_days=3)
    run_night(catalog, [night(number, draws=50_000) for number in range(3)])
    history = run_night(catalog, [night(3)])
    assert [date for date, kind in parts_of(catalog) if kind == "draws"] == [str(day(n)) for n in (1, 2, 3)]
    pruned = history.prune(day(3))
    assert pruned.draws == 100_000
    assert pruned.bytes_before - pruned.bytes_after > 500_000
    assert [date for date, kind in parts_of(catalog) if kind == "draws"] == [str(day(3))]
    assert ask_copy(catalog.history, "select count(*) from results", "select count(*) from draws") == [[(4,)], [(5,)]]


def test_a_later_format_migrates_the_details_too_and_a_reader_writes_nothing(store, tmp_path, monkeypatch):
    catalog = catalog_at(store.url, tmp_path)
    run_night(catalog, [night(0), night(1)])
    step = """UPDATE details SET fields = json_merge_patch(fields, '{"ks_distance": 0.25}');"""
    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, step])
    store.proxy.requests.clear()
    assert History(catalog).snapshot().series[0].latest.ks_distance == 0.25
    assert not [request for request in store.proxy.requests if request.writes]

    run_night(catalog, [night(2)])
    queries = ["select ks_distance from results order by as_of", "select count(*) from draws"]
    assert ask_copy(catalog.history, *queries) == [[(0.25,), (0.25,), (0.01,)], [(15,)]]
    assert len(parts_of(catalog)) == 6
    monkeypatch.setattr(migrations, "STEPS", migrations.STEPS[:-1])
    with pytest.raises(HistoryError, match="newer aavalid"):
        run_night(catalog, [night(3)])


def test_a_released_history_moves_in_and_out_whole_and_is_left_as_it_was(store, tmp_path):
    released = unpacked("format_2_shop.tar.xz", tmp_path)
    for waiting in tmp_path.glob("*.waiting/*"):
        waiting.unlink()
    with duckdb.connect(released.history) as db:
        db.execute("create schema mine; create table mine.notes as select 'keep me' as note")
    before = released.history.read_bytes()
    copied = copy_history(released.history, store.url / "first.duckdb")
    assert released.history.read_bytes() == before
    copy_history(store.url / "first.duckdb", moved := store.url / "second.duckdb")

    assert shown(History(released.model_copy(update={"history": moved}))) == shown(History(released))
    with duckdb.connect(released.history, read_only=True) as db:
        expected = [db.execute(query).fetchall() for query in (RESULTS, DRAWS, "from mine.notes")]
    assert all(expected)
    assert copied.results == len(expected[0])
    assert ask_copy(moved, RESULTS, DRAWS, "from mine.notes") == expected


def test_a_copy_overwrites_nothing(store, tmp_path):
    on_disk, in_bucket = (catalog_at(place, tmp_path) for place in (tmp_path, store.url))
    run_night(on_disk, [night(0)])
    run_night(in_bucket, [night(1)])
    for source, target in [(on_disk, in_bucket), (in_bucket, on_disk)]:
        with pytest.raises(HistoryError, match="exists, and was not overwritten"):
            copy_history(source.history, target.history)
        assert History(target).snapshot().as_of != History(source).snapshot().as_of
    open_folder(store.url).delete(["history.duckdb"])
    with pytest.raises(HistoryError, match="last good copy of another history"):
        copy_history(on_disk.history, in_bucket.history)
    with pytest.raises(HistoryError, match="There is no history"):
        copy_history(in_bucket.history, tmp_path / "other.duckdb")
    assert not (tmp_path / "other.duckdb").exists()


def test_a_file_moved_by_hand_works_or_says_how_to_move_it(store, tmp_path):
    on_disk, in_bucket = (catalog_at(place, tmp_path) for place in (tmp_path, store.url))
    History(on_disk).store([night(0)])
    open_folder(store.url).write("history.duckdb", on_disk.history.read_bytes())
    assert run_night(in_bucket, [night(1, "invalid")]).stored[0].change == "regressed"
    assert len(parts_of(in_bucket)) == 4

    on_disk.history.write_bytes(open_folder(store.url).read("history.duckdb"))
    with pytest.raises(HistoryError, match=r"only the index.*copy-history"):
        History(on_disk).snapshot()
    with duckdb.connect(on_disk.history, read_only=True) as db, pytest.raises(duckdb.CatalogException):
        db.execute("from results")

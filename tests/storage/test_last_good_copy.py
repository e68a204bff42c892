"""A power cut in a write, or a bad upload, costs at most that night."""

import shlex
import shutil
import tempfile
from pathlib import Path

import duckdb
import pytest

from aavalid.history import on_disk
from aavalid.history.copying import copy_history
from aavalid.history.file import HistoryError
from aavalid.history.ownership import claim
from aavalid.history.store import History
from aavalid.storage.location import parse_location
from aavalid.storage.opening import open_folder
from tests.history.nights import day, night
from tests.storage.runs import ask_copy, catalog_at, parts_of, run_night

STORED = "select as_of, change, count(*) from results join draws using (as_of) group by all order by all"
DAMAGES = {
    "cut short": lambda whole: whole[: len(whole) // 2],
    "torn": lambda whole: whole[:20_000] + bytes(len(whole) - 20_000),
    "noise": lambda whole: b"<html>Bad gateway</html>" * 1000,
    "empty": lambda whole: b"",
    "no tables": lambda whole: empty_database(),
}


def empty_database():
    with tempfile.TemporaryDirectory() as folder:
        duckdb.connect(path := Path(folder, "empty.duckdb")).close()
        return path.read_bytes()


@pytest.fixture(params=["disk", "bucket"])
def catalog(request, tmp_path):
    return catalog_at(tmp_path if request.param == "disk" else request.getfixturevalue("store").url, tmp_path)


@pytest.mark.parametrize("damage", DAMAGES)
def test_the_next_run_restores_a_history_that_its_last_write_damaged(catalog, damage):
    run_night(catalog, [night(0), night(1)])
    History(catalog).store([night(2)])
    folder = open_folder(catalog.history.parent)
    folder.write("history.duckdb", damaged := DAMAGES[damage](folder.read("history.duckdb")))

    history = run_night(catalog, [night(3, "invalid")])
    assert ask_copy(catalog.history, STORED) == [[(day(0), "new", 5), (day(1), "steady", 5), (day(3), "regressed", 5)]]
    [notice] = history.notices
    assert f"newest night is {day(1)}" in notice
    assert folder.read(notice.split()[-1].rstrip(".")) == damaged
    assert len(parts_of(catalog)) == 6


def test_damage_to_the_list_of_parts_alone_is_restored_too(store, tmp_path):
    catalog, folder = catalog_at(store.url, tmp_path), open_folder(store.url)
    run_night(catalog, [night(0)])
    (index := tmp_path / "index.duckdb").write_bytes(content := bytearray(folder.read("history.duckdb")))
    with duckdb.connect(index, read_only=True) as db:
        blocks = "select block_id from pragma_storage_info('{}')".format
        others = " union ".join(map(blocks, ("summaries", "definitions", "listings", "aavalid_format")))
        [(block,)] = db.execute(f"{blocks('aavalid_parts.details')} except ({others}) order by 1 limit 1").fetchall()
    content[3 * 4096 + block * 16_384 + 100] ^= 255
    folder.write("history.duckdb", bytes(content))
    assert "was damaged" in run_night(catalog, [night(1)]).notices[0]


def test_a_bad_upload_never_becomes_the_last_good_copy(store, tmp_path):
    catalog = catalog_at(store.url, tmp_path)
    history = run_night(catalog, [night(0)])
    history.store([night(1)])
    open_folder(store.url).write("history.duckdb", b"noise" * 5000)
    store.proxy.requests.clear()
    reader = History(catalog)
    assert (reader.snapshot().as_of, "last good copy was read" in reader.notices[0]) == (day(0), True)
    assert not [request for request in store.proxy.requests if request.writes]
    history.back_up()
    assert len(history.notices) == 1
    assert ask_copy(store.url / "history.duckdb.backup", STORED) == ask_copy(catalog.history, STORED)


@pytest.mark.parametrize("found_by", ["the run after a cut", "prune"])
def test_a_torn_block_of_old_draws_is_restored_too(tmp_path, found_by):
    catalog = catalog_at(tmp_path, tmp_path)
    run_night(catalog, [night(0, draws=100_000)])
    with duckdb.connect(catalog.history) as db:
        query = "select max(block_id) from pragma_storage_info('simulations') where column_name = 'p_value'"
        [(block,)] = db.execute(query).fetchall()
        if found_by != "prune":
            db.execute("pragma disable_checkpoint_on_shutdown; create table left_in_the_log (x integer)")
    with catalog.history.open("r+b") as file:
        file.seek(3 * 4096 + block * 262_144 + 100)
        file.write(b"power cut")
    with pytest.raises(HistoryError, match=r"history\.duckdb\.backup, copy that"):
        ask_copy(catalog.history)

    history = History(catalog)
    history.prune(day(0)) if found_by == "prune" else claim(catalog, history)
    assert len(history.notices) == 1
    assert ask_copy(catalog.history, STORED) == [[(day(0), "new", 100_000)]]


def test_a_history_that_is_gone_is_not_taken_for_a_new_one(catalog):
    history = run_night(catalog, [night(0)])
    open_folder(catalog.history.parent).delete(["history.duckdb"])
    for use in (History(catalog).verify, lambda: history.store([night(1)]), lambda: claim(catalog, History(catalog))):
        with pytest.raises(HistoryError, match="is gone, but its last good copy is there") as refusal:
            use()
    _, command, *places = shlex.split(str(refusal.value).split("`")[1])
    assert command == "copy-history"
    copy_history(*map(parse_location, places))
    assert run_night(catalog, [night(1, "invalid")]).stored[0].change == "regressed"
    assert ask_copy(catalog.history, "select count(*) from draws") == [[(10,)]]


def test_a_new_history_replaces_the_copy_when_it_is_asked_for(catalog):
    run_night(catalog, [night(0)])
    open_folder(catalog.history.parent).delete(["history.duckdb"])
    history = History(catalog, may_start_anew=True)
    claim(catalog, history)
    history.store([night(5, draws=7)])
    history.back_up()
    assert ask_copy(catalog.history.parent / "history.duckdb.backup", STORED) == [[(day(5), "new", 7)]]
    assert len(parts_of(catalog)) == 2


def test_the_copy_follows_a_file_that_a_user_put_back(tmp_path):
    catalog = catalog_at(tmp_path, tmp_path)
    run_night(catalog, [night(0)])
    shutil.copy(catalog.history, tmp_path / "mine")
    run_night(catalog, [night(1)])
    shutil.copy(tmp_path / "mine", catalog.history)
    History(catalog).store([night(1, "invalid", draws=9)])  # It gets the same result ID as the night that was undone.
    History(catalog).back_up()
    assert ask_copy(tmp_path / "history.duckdb.backup", STORED) == [[(day(0), "new", 5), (day(1), "regressed", 9)]]


@pytest.mark.parametrize("loss", ["history.duckdb.backup", "history.duckdb.parts/*"])
def test_a_copy_that_is_damaged_or_incomplete_is_made_again(tmp_path, loss):
    catalog = catalog_at(tmp_path, tmp_path)
    run_night(catalog, [night(0)])
    for file in tmp_path.glob(loss):
        file.write_bytes(b"noise") if file.suffix == ".backup" else file.unlink()
    assert run_night(catalog, [night(1)]).notices == []
    assert ask_copy(tmp_path / "history.duckdb.backup", STORED) == ask_copy(catalog.history, STORED)


def test_the_copy_is_as_private_as_the_history(tmp_path):
    catalog = catalog_at(tmp_path, tmp_path)
    History(catalog).store([night(0)])
    catalog.history.chmod(0o640)
    History(catalog).back_up()
    modes = [(tmp_path / f"history.duckdb.{suffix}").stat().st_mode & 0o777 for suffix in ("backup", "parts")]
    assert modes == [0o640, 0o750]


def test_a_disk_with_no_room_for_the_copy_still_takes_the_night(tmp_path, monkeypatch):
    def full(*_):
        raise OSError("it needs 9 MB of space, and has 5 MB")

    monkeypatch.setattr(on_disk, "require_room", full)
    history = run_night(catalog_at(tmp_path, tmp_path), [night(0)])
    assert history.snapshot().as_of == day(0)
    assert "last good copy of the history was not renewed" in history.notices[0]


def test_lost_draws_are_told_of_and_lost_details_are_mended_by_checking_their_date_again(store, tmp_path):
    catalog, folder = catalog_at(store.url, tmp_path), open_folder(store.url)
    run_night(catalog, [night(0), night(1)])
    draws, details = sorted((name for name in folder.names("history.duckdb.parts") if str(day(1)) in name), key=len)
    folder.write(draws, b"noise")
    [notice] = copy_history(catalog.history, tmp_path / "copy.duckdb").notices
    assert f"Check {day(1)} again" in notice

    folder.delete([details])
    with pytest.raises(HistoryError, match=f"Check {day(1)} again"):
        History(catalog).snapshot()
    run_night(catalog, [night(1)])
    assert ask_copy(catalog.history, STORED) == [[(day(0), "new", 5), (day(1), "steady", 5)]]

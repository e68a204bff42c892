"""The report in a bucket."""

import json
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from aavalid.history.store import History
from aavalid.reports.publish import ReportError, publish
from aavalid.reports.site import render_history
from aavalid.storage import lease
from aavalid.storage.folder import BusyError
from aavalid.storage.opening import open_folder
from tests.history.nights import night
from tests.storage.runs import catalog_at, every_provider, run_night


def page(address, text):
    return address, f'<meta name="aavalid-page" content="{address}">{text}'


def uploads(store):
    found = [one for one in store.proxy.requests if one.method == "PUT" and not one.name.startswith(".aavalid")]
    store.proxy.requests.clear()
    return found


@every_provider
def test_pages_have_their_types_the_index_goes_last_and_only_changes_are_sent(store):
    files = dict(
        [page("index.html", 1), ("results.json", '{"results": []}'), *(page(f"metrics/{n}.html", 1) for n in "ab")]
    )
    publish(store.url, files.items())
    sent = uploads(store)
    assert (len(sent), sent[-1].name) == (4, "index.html")
    types = {one.name: one.headers["x-ms-blob-content-type"] or one.headers["content-type"] for one in sent}
    html = dict.fromkeys(["index.html", "a.html", "b.html"], "text/html; charset=utf-8")
    assert types == html | {"results.json": "application/json"}

    del files["metrics/a.html"]
    publish(store.url, (files | dict([page("metrics/b.html", 2)])).items())
    assert [one.name for one in uploads(store)] == ["b.html"]
    assert list(open_folder(store.url).names("metrics")) == ["metrics/b.html"]


@every_provider
def test_someone_elses_file_is_neither_replaced_nor_removed(store):
    folder = open_folder(store.url)
    theirs = {"metrics/notes.html": b"<p>mine", "metrics/saved.html": page("metrics/a.html", 0)[1].encode()}
    for name, content in theirs.items():
        folder.write(name, content)
    publish(store.url, [page("index.html", 1)])
    with pytest.raises(ReportError, match=r"metrics/notes\.html is not part of an aavalid report"):
        publish(store.url, [page("index.html", 2), page("metrics/notes.html", 2)])
    assert {name: folder.read(name) for name in folder.names("metrics")} == theirs
    assert folder.read("index.html").endswith(b"1")


def test_a_browser_gets_pages_and_old_links_keep_answering(store, minio_server, tmp_path):
    place = store.url.parent
    address = minio_server.make_public(place.bucket, "site")
    run_night(
        catalog_at(place, tmp_path, {"old": {}, "retired": {}}), [night(0, metric=n) for n in ("old", "retired")], []
    )
    catalog = catalog_at(place, tmp_path, {"new": {"renamed_from": "old"}})
    run_night(catalog, [night(1, metric="new")], [])
    for name in ("index", "metrics/old", "metrics/retired", "metrics/new"):
        with urllib.request.urlopen(f"{address}/{name}.html", timeout=30) as answer:
            assert (answer.headers["Content-Type"], answer.headers["Cache-Control"]) == (
                "text/html; charset=utf-8",
                "no-cache",
            )
            assert f'content="{name}.html"' in answer.read().decode()
    assert [one["metric"] for one in json.loads(open_folder(place).read("site/results.json"))["results"]] == ["new"]
    store.proxy.requests.clear()
    render_history(catalog, History(catalog))
    assert uploads(store) == []


@every_provider
def test_overlapping_renders_leave_one_whole_report(store):
    def render(number):
        publish(
            store.url, (page(name, number) for name in ["index.html", *(f"metrics/{number}_{n}.html" for n in "ab")])
        )

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(render, range(4)))
    folder = open_folder(store.url)
    winner = folder.read("index.html")[-1:].decode()
    assert sorted(folder.names("metrics")) == [f"metrics/{winner}_{n}.html" for n in "ab"]


def test_a_turn_is_kept_for_as_long_as_its_holder_lives(store, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(lease, "SILENCE_SECONDS", 2)
    with open_folder(store.url).turn("lock", 0), pytest.raises(BusyError), open_folder(store.url).turn("lock", 0):
        pass
    assert not open_folder(store.url).exists("lock")

"""The commands on a bucket, through Prefect, each night from a fresh folder."""

import shutil
from contextlib import contextmanager
from uuid import uuid4

import duckdb
import pytest

from aavalid.storage.opening import open_folder
from tests.flows.conftest import aavalid, running_server, server, shop, webhook  # noqa: F401
from tests.flows.shop import BEFORE, BREAKS, FIRST, STILL
from tests.minio import KEY_ID, SECRET

# ruff: noqa: F811


@pytest.fixture
def clone(shop, tmp_path, monkeypatch):
    """Enters a new copy of the shop's folder, as it is now, and throws it away afterwards."""

    @contextmanager
    def fresh():
        with monkeypatch.context() as patch:
            patch.chdir(folder := shutil.copytree(shop.folder, tmp_path / f"clone-{uuid4().hex}"))
            yield folder
        shutil.rmtree(folder)

    return fresh


def test_every_command_works_on_a_bucket(aavalid, shop, store, clone, webhook, tmp_path):
    history, site, printed = store.url / "history.duckdb", store.url / "site", []
    alerts = {"urls": [f"json://{webhook.address}"]}
    shop.edit(history=str(history), report_dir=str(site), alerts=alerts, defaults={"simulations": 2000})

    def ran(*arguments):
        with clone():
            printed.append(aavalid(*arguments))
        return printed[-1]

    assert ran("backfill", "--from", FIRST, "--to", BEFORE).code == 0
    broke = ran("run", "--as-of", BREAKS, "--json")
    assert (broke.code, broke.by_metric("change")) == (1, {"steady": "steady", "spiky": "regressed"})
    assert f"Report: {site}/index.html" in broke.err
    assert ran("run", "--as-of", STILL).code == 0
    [alert] = webhook.received
    assert "spiky" in alert
    assert "://" not in alert  # There is no report_url, so there is nothing to link to.

    assert ran("report").out == f"{site}/index.html\n"
    assert ran("report", "--as-of", BEFORE).out == f"{site}/{BEFORE}/index.html\n"
    assert ran("explain", "spiky", "--as-of", STILL, "--json").by_metric("change") == {"spiky": "still_broken"}
    assert ran("copy-history", history, tmp_path / "copy.duckdb").out.startswith(f"Copied 8 results, from {FIRST}")
    with duckdb.connect(tmp_path / "copy.duckdb", read_only=True) as db:
        assert db.execute("select count(distinct (metric, as_of)) from draws").fetchall() == [(8,)]
        [(older,)] = db.execute("select count(*) from draws where as_of < ?", [BREAKS]).fetchall()
    assert ran("prune", "--before", BREAKS).out.startswith(f"Dropped {older:,} draws")

    # A pull request, with read access only.
    store.proxy.rule = lambda request: 403 if request.writes else None
    gate = ("run", "--no-store", "--changed", "--as-of", STILL, "--json")
    assert (ran(*gate).code, printed[-1].results) == (0, [])
    assert aavalid("fix", "spiky", "--as-of", STILL).code == 0
    assert (ran(*gate).by_metric("change"), printed[-1].code) == ({"spiky": "recovered"}, 0)
    shop.edit(metrics={"added": shop.metric("spiky")})
    assert (ran(*gate).by_metric("change"), printed[-1].code) == ({"added": "new"}, 1)
    refused = ran("run", "--as-of", STILL, "--json")
    assert (refused.code, refused.results, "403" in refused.err) == (2, [], True)

    store.proxy.rule = lambda request: None
    pages = [
        open_folder(site).read(name).decode()
        for sub in ("", "metrics")
        for name in open_folder(site).names(sub)
        if "probe" not in name
    ]
    assert not [key for key in (KEY_ID, SECRET) if key in f"{printed} {pages} {alert}"]


def test_a_report_in_a_bucket_shows_that_a_local_history_was_lost(aavalid, shop, store, clone):
    shop.edit(report_dir=str(store.url))
    with clone():
        assert aavalid("run", "--as-of", BEFORE).code == 0
    with clone():
        lost = aavalid("run", "--as-of", BREAKS, "--json")
        assert (lost.code, lost.results) == (2, [])
        assert "has a report of earlier nights" in lost.err
        assert "keep the history in a bucket" in lost.err
        assert aavalid("run", "--as-of", BREAKS, "--new-history", "--json").by_metric("change")["spiky"] == "new"

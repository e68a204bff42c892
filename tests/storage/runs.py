"""The steps of a run, without Prefect, each time as on a machine that has never run before."""

import tempfile
from pathlib import Path

import duckdb
import pytest

from aavalid.alerts.dispatch import send_news
from aavalid.history.copying import copy_history
from aavalid.history.ownership import claim
from aavalid.history.store import History
from aavalid.model.alerting import Alerts
from aavalid.reports.site import render_history
from aavalid.storage.opening import open_folder
from tests.history.nights import make_catalog

every_provider = pytest.mark.parametrize("store", ["s3", "gs", "az"], indirect=True)


def catalog_at(place, clone, metrics=None, **keys):
    """Its history and report are in `place`, a bucket's URL or a folder."""
    places = {"history": place / "history.duckdb", "report_dir": place / "site", "alerts": Alerts(blocks="chat/team")}
    return make_catalog(clone, metrics).model_copy(update=places | keys)


def run_night(catalog, results, messages=None):
    """With a list for the messages, it also renders and alerts. Gives the history, with the results as `stored`."""
    history = History(catalog)
    claim(catalog, history)
    history.stored = history.store(results).results
    if messages is not None:
        render_history(catalog, history)
        history.failures = send_news(catalog, history, {"chat/team": messages.append})
    history.back_up()
    return history


def ask_copy(history, *queries):
    """As a user would: `copy-history`, and a plain connection."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy.duckdb")
        assert copy_history(history, copy).notices == []
        with duckdb.connect(copy, read_only=True) as db:
            return [db.execute(query).fetchall() for query in queries]


def parts_of(catalog):
    """The dates and kinds of the history's parts."""
    names = open_folder(catalog.history.parent).names("history.duckdb.parts")
    return sorted((name.split("_")[1], name.split(".")[-2 if name.endswith("parquet") else -3]) for name in names)

import json
import os
import shutil
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from aavalid.analysis.checks import analyse, failed
from aavalid.catalog.loading import load_catalog
from aavalid.history.store import History
from aavalid.model.metric_data import Factor, MetricData
from aavalid.model.settings import MetricSettings
from aavalid.model.tracked import TrackedResult
from aavalid.reports.site import render_history
from tests.history.nights import make_catalog

FIRST_NIGHT = date(2024, 3, 1)
AWKWARD = """../<b class="planted">'a' & {{ b }}</b>"""
PHONE = {"width": 360, "height": 740}
LONG = "a_very_long_name_" * 8


def named(result, name, **fields):
    return replace(TrackedResult.of(result), key=replace(result.key, metric=name), **fields)


@pytest.fixture(scope="session")
def models():
    """Real results of each kind, by name."""
    rng = np.random.default_rng(1)
    values = rng.gamma(8, 5, 4_000)
    countries = Factor(np.arange(4_001, dtype=np.int32) % 2, (AWKWARD, "UK"))

    def results(data, segment=None, **settings):
        return analyse("x", MetricData(data, segments=segment or {}), MetricSettings(column="x", **settings))

    return {
        "sound": results(values),
        "outlier": results(np.append(values, 1e5)),
        "lopsided": results(np.where(np.arange(4_000) < 80, values, 0), splits=["50/50", "90/10"]),
        "borderline": results(values, limits={"valid_ks": 0.001}),
        "flat": results(np.ones(4_000)),
        "partial": results(values[:900]),
        "segments": results(np.append(values, 1e5), {"country": countries}, segments=["country"], diagnose=False),
        "arms": results(values, splits=["34/33/33", "80/20"]),
        "one_sided": results(np.append(values, 1e5), alternative="greater", diagnose=False),
        "error": failed("x", MetricSettings(column="x"), f"No such table: {AWKWARD}"),
    }


@pytest.fixture(scope="session")
def catalog(tmp_path_factory, models):
    """Six nights, in which each thing that the report can say happens to some metric."""
    path = tmp_path_factory.mktemp("shop") / "aavalid.yaml"
    sound, outlier = ["sound"], ["outlier"]
    stories = {
        "steady": ({"owner": "search", "tags": ["goal"], "renamed_from": ["older"]}, sound * 6),
        "regressed": ({"owner": "growth", "tags": ["goal", "money"]}, sound * 2 + ["error"] + sound * 2 + outlier),
        "lingering": ({"owner": "growth"}, sound * 3 + outlier * 2 + ["error"]),
        "recovered": ({"owner": "search"}, outlier * 5 + sound),
        "lopsided": ({"splits": ["50/50", "90/10"]}, ["lopsided"] * 6),
        "quieted": ({"acknowledged": {"reason": AWKWARD, "until": "2024-04-01"}}, outlier * 6),
        "drifting": ({}, sound * 5 + ["borderline"]),
        "mending": ({}, outlier * 5 + ["borderline"]),
        "flat": ({}, ["flat"] * 6),
        "failing": ({"owner": "data"}, sound * 5 + ["error"]),
        "partial": ({}, sound * 5 + ["partial"]),
        "forgotten": ({}, sound * 2),
        "never": ({}, []),
        "by_country": ({"segments": ["country"]}, ["segments"] * 6),
        "arms": ({"splits": ["34/33/33", "80/20"]}, ["arms"] * 6),
        "one_sided": ({"alternative": "greater"}, ["one_sided"] * 6),
        "recapped": ({}, sound * 6),
        "dropped": ({}, sound * 3),
        LONG: ({}, sound * 6),
        AWKWARD: ({"owner": AWKWARD, "tags": [AWKWARD], "description": AWKWARD}, sound * 5 + outlier),
    }
    metrics = {name: {"source": "shop", "column": "x", **keys} for name, (keys, _) in stories.items()}
    source = {
        "query": f"select * from shop where day < :end and $$</pre>{AWKWARD}$$ -- hunter2",
        "id": "id",
        "window_days": 7,
    }

    for nights in (range(3), range(3, 6)):
        path.write_text(
            json.dumps({"warehouse": "duckdb:///w.duckdb", "sources": {"shop": source}, "metrics": metrics})
        )
        catalog = load_catalog(path)
        History(catalog).store(
            [
                named(model, name, as_of=FIRST_NIGHT + timedelta(days=night))
                for name, (_, kinds) in stories.items()
                for night, kind in enumerate(kinds)
                if night in nights
                for model in models[kind]
            ]
        )
        metrics.pop("dropped", None)
        metrics["recapped"]["cap"] = "p99"
    return catalog


@pytest.fixture(scope="session")
def site(catalog):
    return render_history(catalog, History(catalog)).parent


@pytest.fixture(scope="session")
def awkward():
    """Text that is markup, a template and a path, if it is taken for anything but text."""
    return AWKWARD


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    quiet = "--disable-background-networking --disable-component-update --disable-sync"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic", "--no-first-run", *quiet.split()]
        )


@pytest.fixture(scope="module")
def tabs():
    """A tab for each set of options, since a new one costs more than most tests."""
    return {}


@pytest.fixture
def visit(browser, tabs):
    """Opens a file. The test fails if any page logs an error, or asks for anything but a page."""
    faults = tabs.setdefault("faults", [])
    faults.clear()

    def on_request(request):
        if not (request.is_navigation_request() and request.url.startswith("file://")):
            faults.append(request.url)

    def open_page(path, query="", **options):
        if (page := tabs.get(str(options))) is None:
            page = tabs[str(options)] = browser.new_context(offline=True, **options).new_page()
            page.set_default_timeout(10_000)
            page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
            page.on("pageerror", lambda error: faults.append(error))
            page.on("request", on_request)
        page.goto(path.as_uri() + query)
        return page

    yield open_page
    assert faults == []


@pytest.fixture
def nights(tmp_path):
    """Stores made-up results under a catalog of these metrics, and gives the report's folder."""

    def store_and_render(metrics, *results, as_of=None, **keys):
        catalog = make_catalog(tmp_path, metrics, **keys)
        if results:
            History(catalog).store(results)
        return render_history(catalog, History(catalog), as_of).parent

    return store_and_render


def listed(page, section):
    names = ":is([data-row]:not([hidden]) :is(h3, b), .names > :not([hidden])) > a:first-child"
    return set(page.locator(f"#{section} {names}").all_text_contents())


def rows(page):
    return page.locator("#metrics tbody tr:visible th > a").all_text_contents()

from datetime import timedelta

import pytest

from aavalid.analysis.checks import analyse
from aavalid.catalog.loading import load_catalog
from aavalid.commands.demo.shop import build_demo
from aavalid.errors import SettingsError
from aavalid.history.store import History
from aavalid.reports.site import render_history
from aavalid.sources.warehouse.extract import extract


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    """The demo's backfill, without Prefect. Only the last night is diagnosed, to save time."""
    demo = build_demo(tmp_path_factory.mktemp("demo"))
    catalog, results = load_catalog(demo.catalog_path), []
    for night in (demo.first + timedelta(days=n) for n in range((demo.last - demo.first).days + 1)):
        for source in catalog.sources:
            metrics = {name: metric for name, metric in catalog.metrics.items() if metric.source == source}
            data = extract(catalog, source, list(metrics), night)
            for name, metric in metrics.items():
                settings = metric.model_copy(update={"diagnose": night == demo.last})
                results += [result.dated(night) for result in analyse(name, data.metric_data(metric), settings)]
    History(catalog).store(results)
    return catalog


@pytest.fixture(scope="module")
def series(catalog):
    return {(one.latest.metric, one.latest.split): one for one in History(catalog).snapshot().series}


def humps(result):
    """Stretches of occupied bins with empty ones between them."""
    return len("".join("x" if count else " " for count in result.histograms.difference_counts).split())


def test_each_story_comes_out_as_told_on_every_night(series):
    always_valid, always_invalid = "v" * 14, "i" * 14
    assert {key: "".join(verdict[0] for verdict in one.timeline.verdict) for key, one in series.items()} == {
        ("revenue", "50/50"): "vvvvvvvvvvvvvi",
        ("page_views", "50/50"): "vvvvvvvvvviiii",
        ("searches", "50/50"): "vvvvvviiiiiiiv",
        ("chargebacks", "50/50"): always_invalid,
        ("delivery_hours", "50/50"): always_invalid,
        ("warranty_sales", "50/50"): always_invalid,
        ("orders", "50/50"): always_valid,  # Peeking is the fault of the settings, and history follows the metric.
        ("items", "50/50"): always_valid,
        ("large_orders", "50/50"): always_valid,
        ("slow_deliveries", "50/50"): always_valid,
        ("gift_card_sales", "50/50"): always_valid,
        ("gift_card_sales", "90/10"): always_invalid,
        ("minutes_on_site", "50/50"): always_valid,
        ("minutes_on_site", "90/10"): always_valid,
        ("items_per_order", "50/50"): always_valid,
        ("items_per_order", "90/10"): always_valid,
        ("conversion", "50/50"): always_valid,
        ("conversion[platform=android]", "50/50"): always_valid,
        ("conversion[platform=ios]", "50/50"): always_valid,
        ("conversion[platform=web]", "50/50"): always_valid,
    }


@pytest.mark.parametrize(
    ("metric", "split", "cause", "change"),
    [
        ("revenue", "50/50", "outliers", "regressed"),
        ("page_views", "50/50", "outliers", "still_broken"),
        ("searches", "50/50", None, "recovered"),
        ("chargebacks", "50/50", "rare_event", "still_broken"),
        ("gift_card_sales", "90/10", "skew", "still_broken"),
        ("delivery_hours", "50/50", "dependent_rows", "still_broken"),
    ],
)
def test_the_last_night_names_each_planted_cause(series, metric, split, cause, change):
    latest = series[metric, split].latest
    assert (latest.cause, latest.change) == (cause, change)


def test_peeking_makes_an_analysis_invalid_and_leaves_its_metric_steady(series):
    latest = series["orders", "50/50"].latest
    assert (latest.verdict, latest.cause, latest.change) == ("invalid", "peeking", "steady")


def test_one_outlier_gives_two_humps_and_two_give_three(series):
    assert [humps(series[metric, "50/50"].latest) for metric in ("revenue", "page_views")] == [2, 3]


def test_a_metric_is_valid_as_a_difference_and_broken_as_its_platform_runs_it(series):
    (other,) = series["warranty_sales", "50/50"].latest.other_analyses
    assert (other.effect, other.verdict) == ("absolute", "valid")


def test_the_healthy_metric_is_skewed(series):
    assert series["minutes_on_site", "90/10"].latest.evidence.skewness > 1


def test_the_report_opens_on_news(catalog):
    index = render_history(catalog, History(catalog)).read_text(encoding="utf-8")
    assert "<h1>1 metric broke</h1>" in index
    assert 'id="acknowledged"' in index


def test_a_second_build_keeps_edits_and_restores_what_is_missing(tmp_path):
    demo = build_demo(tmp_path)
    demo.catalog_path.write_text("# edited")
    before = contents(tmp_path)
    (tmp_path / "sql/orders.sql").unlink()
    assert build_demo(tmp_path) == demo
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "name", ["aavalid.yaml", "warehouse.duckdb", "history.duckdb", "sql/customers.sql", "site/index.html"]
)
def test_a_folder_with_a_project_of_its_own_is_refused_untouched(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(SettingsError, match="didn't write"):
        build_demo(tmp_path)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_a_file_in_place_of_the_folder_is_a_clear_error(tmp_path):
    (tmp_path / "demo").write_text("mine")
    with pytest.raises(SettingsError, match="can't be written"):
        build_demo(tmp_path / "demo")

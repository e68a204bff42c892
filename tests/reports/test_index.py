import json
import re
from datetime import UTC, date, datetime

import pytest

from aavalid.history.store import History
from aavalid.messages import wording
from aavalid.messages.remedies import advice
from aavalid.reports.site import render_history
from tests.reports.conftest import PHONE, listed, rows


@pytest.fixture
def index(visit, site):
    return visit(site / "index.html")


def test_the_first_screen_says_what_broke_whose_it_is_and_what_to_do(index, catalog):
    latest = next(one.latest for one in History(catalog).snapshot().series if one.latest.metric == "regressed")
    assert index.inner_text("h1") == "2 metrics broke, and 4 went unchecked"
    entry = index.locator("#news :is(.card, li)", has=index.locator("a", has_text=re.compile("^regressed$")))
    for text in ("growth", "regressed on 6 Mar 2024", wording.headline(latest), advice(latest)):
        assert text in entry.text_content()
    box = index.locator("#news .advice").first.bounding_box()
    assert box["y"] + box["height"] < index.viewport_size["height"]


def test_each_trouble_is_in_its_section_without_javascript(visit, site, awkward):
    page = visit(site / "index.html", java_script_enabled=False)
    assert listed(page, "news") == {"regressed", awkward}
    assert "hunter2" not in (site / "metrics/steady.html").read_text()
    assert listed(page, "unchecked") == {"failing", "lingering", "partial", "forgotten", "never"}
    assert {name.partition("[")[0] for name in listed(page, "still-broken")} == {
        "lingering",  # an error tonight doesn't hide that it is broken
        "mending",  # nor does a borderline night
        "lopsided",
        "flat",
        "by_country",
        "one_sided",
    }
    assert listed(page, "borderline") == {"drifting"}
    assert listed(page, "recovered") == {"recovered"}
    assert listed(page, "acknowledged") == {"quieted"}
    assert f"until 1 Apr 2024: {awkward}" in page.inner_text("#acknowledged")
    assert "dropped last checked 3 Mar 2024" in page.text_content("#retired")
    assert len(rows(page)) == 19
    assert not page.is_visible("form")


def test_metrics_that_failed_for_one_reason_share_a_line(index):
    lines = index.locator("#unchecked li").all_inner_texts()
    assert len(lines) == 4
    assert all(text in lines[0] for text in ("No such table", "failing", "lingering"))
    assert "900 IDs" in lines[1]
    assert "Not checked since 2 Mar 2024" in lines[2]


def test_the_grid_shows_every_arm_and_marks_old_verdicts(index):
    def row(name):
        return index.locator("#metrics tr", has=index.get_by_role("link", name=name, exact=True))

    assert row("arms").locator("small:visible").all_inner_texts() == ["34/33/33 (B)", "34/33/33 (C)", "80/20"]
    assert "stale: valid on 2 Mar 2024" in row("forgotten").inner_text()
    assert "Suspect load" in row("partial").inner_text()
    assert "2 segments, 1 not valid" in row("by_country").inner_text()
    assert row("forgotten").locator(".strip").get_attribute("aria-label") == "Nights: 2 valid, 4 unchecked"
    assert row("regressed").locator(".strip .invalid").get_attribute("d") == "M5 0H6"


def test_search_filters_and_sorting(index, awkward):
    worst_first = rows(index)
    assert set(worst_first[:2]) == {"regressed", awkward}
    index.get_by_label("Search").fill("GROWTH ling")
    assert rows(index) == ["lingering"]
    index.get_by_label("Search").fill("no such metric")
    assert index.is_visible("#no-match")
    index.get_by_label("Search").fill("")

    for label, value, expected in [
        ("Owner", "search", ["recovered", "steady"]),
        ("Owner", awkward, [awkward]),
        ("Tag", "goal", ["regressed", "steady"]),
        ("Verdict", "untestable", ["flat"]),
        ("Verdict", "stale", ["forgotten"]),
        ("Verdict", "acknowledged", ["quieted"]),
    ]:
        index.get_by_label(label).select_option(value)
        assert rows(index) == expected
        assert index.inner_text("output") == f"{len(expected)} of 19"
        index.get_by_label(label).select_option("")

    index.get_by_label("Sort").select_option("name")
    assert rows(index)[-3:] == ["recovered", "regressed", "steady"]
    index.get_by_label("Sort").select_option("rate")
    assert rows(index)[0] == "lopsided"
    index.get_by_label("Sort").select_option("")
    assert rows(index) == worst_first


def test_a_filtered_view_can_be_bookmarked(index):
    index.get_by_label("Owner").select_option("growth")
    index.goto(index.url)
    assert rows(index) == ["regressed", "lingering"]
    index.goto(index.url.replace("owner=growth", "sort=gone"))
    assert len(rows(index)) == 19


def test_a_report_that_stopped_being_rendered_says_how_old_it_is(visit, site):
    index = visit(site / "index.html", timezone_id="UTC")  # a tab of its own
    index.clock.set_fixed_time(datetime(2024, 3, 7, 8, tzinfo=UTC))
    index.reload()
    assert not index.is_visible("#age")
    index.clock.set_fixed_time(datetime(2024, 3, 16, 8, tzinfo=UTC))
    index.reload()
    assert "10 days ago" in index.inner_text("#age")


def test_dark_mode_is_followed_but_not_printed(visit, site):
    index = visit(site / "index.html", color_scheme="light")  # a tab of its own

    def ink():
        return int(index.evaluate("getComputedStyle(document.body).color.match(/\\d+/)[0]"))

    assert ink() < 60
    index.emulate_media(color_scheme="dark")
    assert ink() > 200
    index.emulate_media(media="print")
    assert ink() < 60
    assert not index.is_visible("form")
    assert index.is_visible("#retired li")


def test_every_page_fits_a_phone_keeps_text_as_text_and_links_to_what_exists(visit, site):
    page, targets, links = visit(site / "index.html", viewport=PHONE), set(), set()
    for path in site.rglob("*.html"):
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path.name
        assert page.locator(".planted").count() == 0, path.name
        assert not re.search(r"\b(nan|None(?! of))\b", page.text_content("main")), path.name
        links.update(page.evaluate("[...document.links].map(link => link.href.split('?')[0])"))
        ids = page.evaluate("[...document.querySelectorAll('[id]')].map(element => element.id)")
        targets.update([page.url, *(f"{page.url}#{name}" for name in ids)])
    assert links - targets == {(site / "results.json").as_uri()}


def test_results_json_holds_each_series_newest_result(site):
    results = json.loads((site / "results.json").read_text(encoding="utf-8"))["results"]
    found = {result["metric"]: (result["as_of"], result["verdict"]) for result in results}
    assert found["regressed"] == ("2024-03-06", "invalid")
    assert found["failing"] == ("2024-03-06", "error")
    assert found["forgotten"] == ("2024-03-02", "valid")


def test_a_past_date_shows_what_was_known_then(visit, catalog, tmp_path):
    page = visit(render_history(catalog, History(catalog), date(2024, 3, 4), tmp_path))
    assert page.inner_text("time") == "4 Mar 2024"
    assert listed(page, "news") == {"lingering"}
    assert page.locator("#metrics tr", has_text="redefined").locator("th > a").all_inner_texts() == ["recapped"]


def test_a_report_with_no_history_claims_nothing(visit, catalog, tmp_path):
    fresh = catalog.model_copy(update={"history": tmp_path / "history.duckdb"})
    page = visit(render_history(fresh, History(fresh), out_dir=tmp_path))
    assert page.inner_text("h1") == "19 metrics went unchecked"

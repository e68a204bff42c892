import shlex
from datetime import date

import pytest

from aavalid.messages import wording
from aavalid.messages.page_names import page_path
from aavalid.messages.remedies import advice
from aavalid.messages.remedy_settings import catalog_entry
from aavalid.messages.tracked import movement_text
from aavalid.model.tracked import Movement
from tests.reports.conftest import named


@pytest.fixture
def page_of(visit, site):
    return lambda name: visit(site / page_path(name), java_script_enabled=False)


def test_a_regression_has_its_whole_diagnosis(page_of, models):
    result, page = named(models["outlier"][0], "regressed", as_of=date(2024, 3, 6)), page_of("regressed")
    text = page.inner_text("main")
    for expected in (
        wording.headline(result),
        advice(result),
        wording.safe_range_text(result),
        wording.sensitivity_text(result),
        "Cause: outliers",
        "100,000",
        movement_text(Movement("largest_value", models["sound"][0].evidence.largest_value, 1e5)),
        "Shapiro-Wilk",
        "28 Feb 2024 to 5 Mar 2024",
        "select * from shop where day < :end",
    ):
        assert expected in text
    keys = page.locator(".remedies pre:first-child").all_text_contents()
    assert keys == [catalog_entry(result, remedy) for remedy in result.remedies] != []
    assert page.locator(".sizes tr").count() == 1 + len(result.safe_range.curve)
    assert page.locator(".sizes tr", has_text="extrapolated").count() == sum(
        point.extrapolated for point in result.safe_range.curve
    )
    assert page.locator(".plots figcaption .quiet").all_inner_texts() == (
        ["6 Mar 2024"] * 3 + ["last valid, 5 Mar 2024"] * 3
    )
    assert "A wrong ID column" in page.inner_text("footer")


def test_the_timeline_marks_events_and_breaks_at_a_night_with_no_rate(page_of):
    chart = page_of("regressed").locator(".trends figure").first
    assert chart.locator(".flag title").all_text_contents() == ["Regressed on 6 Mar 2024"]
    assert chart.locator("path.line").get_attribute("d").count("M") == 2
    chart = page_of("recapped").locator(".trends figure").first
    assert chart.locator(".flag title").all_text_contents() == ["Redefined on 4 Mar 2024"]


def test_a_failed_night_stands_above_the_last_verdict(page_of, awkward):
    error, verdict = page_of("lingering").locator(".verdict").all_inner_texts()
    assert f"No such table: {awkward}" in error
    assert "last judged 5 Mar 2024" in verdict
    assert "broken since 4 Mar 2024" in verdict


def test_the_worst_split_comes_first(page_of):
    assert page_of("lopsided").locator(".verdict h2").all_inner_texts() == ["At 90/10", "At 50/50"]


def test_a_one_sided_test_shows_no_second_direction(page_of):
    text = page_of("one_sided").inner_text("main")
    assert "False positives, one-sided" in text
    assert "False losses" not in text
    assert "Each direction" not in text


def test_an_untestable_metric_gives_its_reason_and_no_rates(page_of, models):
    page = page_of("flat")
    assert models["flat"][0].reason in page.inner_text(".verdict")
    assert page.locator(".measures, .plots").count() == 0


def test_a_segment_has_its_own_page(page_of, awkward):
    page = page_of("by_country")
    page.locator("#segments th a").first.click()
    assert page.inner_text("h1") == f"by_country country={awkward}"
    assert "Invalid" in page.inner_text(".verdict")


def test_old_addresses_still_answer(page_of):
    assert "retired" in page_of("dropped").inner_text("main")
    page = page_of("older")
    page.get_by_role("link", name="steady").click()
    assert page.inner_text("h1") == "steady"


def test_the_command_survives_a_shell(page_of, awkward):
    command = page_of(awkward).locator("#definition .paste").first.inner_text()
    options = ["--as-of", "2024-03-06", "--no-store", "--catalog", "aavalid.yaml"]
    assert shlex.split(command) == ["aavalid", "run", "--metric", awkward, *options]

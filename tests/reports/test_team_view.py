"""The filters give a team its own view of the whole report."""

from tests.reports.conftest import PHONE, listed, rows
from tests.reports.firefox import firefox


def test_an_owners_view_is_the_whole_page_and_says_so_at_the_top(visit, site):
    page = visit(site / "index.html")
    everyones = page.inner_text("main")
    page.get_by_role("link", name="growth 2").click()
    assert page.inner_text("h1") == "1 metric broke"
    assert "Showing only owner “growth”: 2 of 19 metrics." in page.inner_text("#view")
    assert (listed(page, "news"), listed(page, "unchecked")) == ({"regressed"}, {"lingering"})
    assert page.inner_text(".tally").split("\n") == ["0 valid", "1 newly broken", "1 still broken"]
    text = "".join(page.locator("main > :not(form):visible").all_inner_texts())
    assert not [name for name in ("lopsided", "failing", "recovered", "dropped", "quieted") if name in text]
    assert "holds 99.9% of the variance" in page.inner_text("#news")

    page.locator("#roll-call a:visible").first.click()
    assert page.inner_text("h1") == "regressed"
    page.get_by_role("link", name="All metrics").click()
    assert rows(page) == ["regressed", "lingering"]
    page.get_by_role("link", name="Show all metrics").click()
    assert page.inner_text("main") == everyones


def test_broken_has_untestable_metrics_and_valid_has_only_valid_ones(visit, site):
    assert {"flat", "mending", "by_country", "lingering"} < set(rows(visit(site / "index.html", "?verdict=broken")))
    valid = rows(visit(site / "index.html", "?verdict=valid"))
    assert {name for name in valid if "long" not in name} == {"steady", "recovered", "arms", "recapped"}


def test_back_shows_the_rows_of_its_address(visit, site):
    page = visit(site / "index.html", "?owner=growth")
    page.goto(f"{page.url}#metrics")
    page.get_by_label("Owner").select_option("search")
    page.go_back()
    assert (page.url.endswith("?owner=growth"), rows(page)) == (True, ["regressed", "lingering"])
    assert page.get_by_label("Owner").input_value() == "growth"


def test_an_unknown_owner_has_no_metrics(visit, site):
    page = visit(site / "index.html", "?owner=disbanded")
    assert (rows(page), page.inner_text("h1")) == ([], "No current metric matches")
    assert "disbanded" in page.inner_text("#view")


def test_search_finds_segments_and_earlier_and_retired_names(visit, site):
    assert rows(visit(site / "index.html", "?search=country%3DUK")) == ["by_country"]
    assert rows(visit(site / "index.html", "?search=older")) == ["steady"]
    assert visit(site / "index.html", "?search=dropped").locator("#retired li:visible").count() == 1


def test_firefox_styles_the_pages_and_runs_the_filters(site, tmp_path):
    with firefox(tmp_path, PHONE) as look:
        heading = "document.querySelector('h1').innerText"
        assert look(f"{(site / 'index.html').as_uri()}?owner=growth", heading) == "1 metric broke"
        for address in ("index.html", "metrics/regressed.html", "metrics/by_country.html"):
            sizes = (
                "document.documentElement.scrollWidth + ' ' + getComputedStyle(document.querySelector('h1')).fontSize"
            )
            width, font = look((site / address).as_uri(), sizes).split()
            assert (int(width) <= PHONE["width"], font) == (True, "24px")
        back = "document.querySelector('.masthead a').search"
        assert look(f"{(site / 'metrics/steady.html').as_uri()}?owner=search", back) == "?owner=search"

"""The index must never show as fresh what wasn't checked, and must agree with the alerts."""

from dataclasses import replace

from aavalid.alerts.dispatch import send_news
from aavalid.history.store import History
from aavalid.messages.page_names import page_path
from tests.history.nights import day, make_catalog, night
from tests.reports.conftest import PHONE, listed, rows


def test_a_run_of_one_metric_dates_the_others_and_counts_them(visit, nights):
    metrics = {name: {} for name in ("fees", "sound", "broke")}
    first = [night(0, metric=name) for name in metrics]
    second = [night(1, metric="fees"), night(1, metric="sound"), night(1, "invalid", metric="broke")]
    page = visit(nights(metrics, *first, *second, night(2, metric="fees")) / "index.html")
    assert page.inner_text("h1") == "1 metric went unchecked, and 1 is still broken"
    assert (listed(page, "news"), listed(page, "unchecked")) == (set(), {"sound", "broke"})
    assert "valid on 2 Jan 2026" in page.inner_text("#metrics tr:has-text('sound')")
    assert page.inner_text(".tally").split("\n") == ["1 valid", "1 still broken", "1 not checked"]


def test_a_source_that_fails_takes_its_segments_with_it(visit, nights):
    results = [night(0), night(0, "invalid", segment="c=a"), night(1, "error", reason="Set `timeout_seconds`.")]
    site = nights({"m": {"segments": "c"}}, *results)
    page = visit(site / "index.html")
    assert page.inner_text("h1") == "1 metric is still broken"
    assert listed(page, "unchecked") == {"m[c=a]"}
    assert "1 segment, 1 not valid, 1 unchecked" in page.inner_text("#metrics")
    error, verdict = visit(site / page_path("m[c=a]")).locator(".panel > .verdict").all_inner_texts()
    assert "Set timeout_seconds." in error
    assert "last judged 1 Jan 2026" in verdict


def test_a_failed_rerun_is_shown_beside_the_result_that_stands(visit, nights):
    nights(None, night(0, "invalid"))
    site = nights(None, night(0, "error"))
    page = visit(site / "index.html")
    assert page.inner_text("h1") == "1 metric is broken at its first check, and 1 failed a rerun"
    assert "The query failed." in page.inner_text("#reruns")
    assert "A rerun of 1 Jan 2026 failed" in visit(site / "metrics/m.html").inner_text("main")


def test_a_message_and_its_page_agree(visit, nights, tmp_path):
    metrics, titles = {f"m{number}": {} for number in range(16)}, []
    catalog = make_catalog(tmp_path, metrics, alerts={"blocks": "chat/team"})

    def tonight(verdict, numbers):
        site = nights(metrics, *(night(number, verdict, metric=name) for name in metrics for number in numbers))
        send_news(catalog, History(catalog), {"chat/team": lambda message: titles.append(message.title)})
        return visit(site / "index.html")

    page = tonight("invalid", [0, 1])  # the first was a backfill
    assert (titles[-1], page.inner_text("h1")) == (f"aavalid {day(1)}: 16 still broken", "16 metrics are still broken")
    assert page.locator("#still-broken li:visible").count() == 16
    page = tonight("valid", [2, 3, 4])
    assert (titles[-1], listed(page, "recovered")) == (f"aavalid {day(4)}: 16 recovered", set(metrics))


def test_a_past_report_shows_that_night_as_it_stood(visit, nights):
    then = {"m": {"owner": "ads", "splits": ["50/50", "90/10"]}, "old": {}}
    nights(then, night(0, "invalid"), night(0, split="90/10"), night(0, metric="old"))
    now = {"m": {"acknowledged": {"reason": "known", "until": day(9)}, "cap": "p99"}, "later": {}}
    site = nights(now, night(1, "invalid"), night(1, metric="later"), as_of=day(0))
    page = visit(site / "index.html")
    assert (page.inner_text("h1"), rows(page)) == ("1 metric is broken at its first check", ["m", "old"])
    assert page.locator("#metrics thead th").all_inner_texts() == ["Metric", "Owner", "50/50", "90/10"]
    assert page.locator("#acknowledged, #retired").count() == 0
    assert "give other figures: cap: p99 was added" in visit(site / "metrics/m.html").inner_text("#definition")
    assert visit(site / "metrics/old.html").locator(".paste").count() == 0


def test_a_bad_night_is_grouped_and_its_first_screen_names_every_broken_metric(visit, nights):
    broken, short = [f"broken_metric_{number}" for number in range(11)], [f"short_{number}" for number in range(25)]
    results = [night(0, metric=name) for name in short] + [night(1, metric=name, ids=9) for name in short]
    for number, name in enumerate(broken):
        result = night(1, "invalid", metric=name, cause="skew" if number < 8 else None)
        results.append(replace(result, evidence=replace(result.evidence, skewness=40)))
    page = visit(nights({name: {} for name in broken + short}, *results) / "index.html", viewport=PHONE)
    assert set(page.locator("#roll-call a").all_inner_texts()) == set(broken)
    box = page.locator("#roll-call a").last.bounding_box()
    assert box["y"] + box["height"] < PHONE["height"]
    opening = "8 metrics of the source s have been broken since their first check, on 2 Jan 2026, for one cause: skew"
    assert opening in page.inner_text(".incident")
    [partial] = page.locator("#unchecked li").all_inner_texts()
    assert "The source loaded 9 IDs, where 1,000 is usual" in partial


def test_every_link_that_an_alert_has_held_keeps_answering(visit, nights):
    segmented = {"segments": "c"}
    nights(
        {"a": segmented, "gone": segmented},
        *(night(0, metric=m, segment=s) for m in ("a", "gone") for s in (None, "c=x", "c=y")),
    )
    for number, (name, earlier) in enumerate([("b", "a"), ("c", "b"), ("c", [])], start=1):
        metrics = {name: segmented | {"renamed_from": earlier}}
        site = nights(metrics, night(number, metric=name), night(number, metric=name, segment="c=x"))
    for name, text in [
        ("a", "now called c,"),
        ("b", "now called c,"),
        ("a[c=x]", "now called c[c=x],"),
        ("a[c=y]", "now called c[c=y],"),
        ("c[c=y]", "This segment of c has left"),
        ("gone[c=x]", "retired"),
    ]:
        assert text in visit(site / page_path(name)).inner_text("main")


def test_an_import_that_cant_be_checked_is_listed_with_its_reason(visit, nights):
    nights({"m": {}, "was": {}}, night(0), night(0, metric="was"))
    site = nights(None, night(1), unsupported={"was": "it has an <offset>", "other": "it has no `entity`"})
    page = visit(site / "index.html")
    assert page.locator("#unsupported li").all_inner_texts() == ["other: it has no entity", "was: it has an <offset>"]
    assert page.locator("#retired").count() == 0
    assert "it has an <offset>" in visit(site / "metrics/was.html").inner_text("main")

"""What a head of experimentation reads on the index: the tally, the trend and the change that helps most."""

from dataclasses import replace

from aavalid.model.analysis import Analysis
from aavalid.reports.site import render_history
from aavalid.reports.standings import STANDINGS
from tests.history.nights import day, experiment, make_catalog, make_history, night, peeked, rated, remedy
from tests.reports.conftest import PHONE, listed, rows


def tally(page):
    return {
        link.get_attribute("data-word"): int(link.inner_text().split()[0])
        for link in page.locator("[data-word]:visible").all()
    }


def test_the_tally_adds_up_and_each_word_finds_just_its_rows(visit, site):
    for view, metrics in [("", 19), ("?owner=growth", 2), ("?owner=(none)", 13)]:
        page = visit(site / "index.html", view)
        counts, found = tally(page), []
        for word, count in counts.items():
            page.locator(f"[data-word={word}]").click()
            page.wait_for_url(f"**verdict={word}")
            assert len(rows(page)) == count, word
            found += rows(page) if word in [standing.key for standing in STANDINGS] else []
        assert len(found) == len(set(found)) == metrics


def test_the_script_and_the_plain_page_agree(visit, site):
    plain, scripted = (visit(site / "index.html", **options) for options in ({"java_script_enabled": False}, {}))
    assert (plain.inner_text("h1"), tally(plain)) == (scripted.inner_text("h1"), tally(scripted))


def test_a_metric_that_is_broken_at_two_splits_counts_once(visit, nights):
    splits = ["50/50", "90/10"]
    first = [night(0), night(0, "invalid", split="90/10")]
    page = visit(
        nights({"m": {"splits": splits}}, *first, *(night(1, "invalid", split=s) for s in splits)) / "index.html"
    )
    assert (page.inner_text("h1"), tally(page)) == ("1 metric broke", {"valid": 0, "regressed": 1})
    assert "Also at 90/10" in page.inner_text("#news")


def test_peeking_is_told_once_on_a_phones_first_screen_with_its_command(visit, nights):
    sequential = replace(
        remedy("use a sequential test"), settings={"inference": "sequential"}, detectable_lift_change=1
    )
    results = [peeked(0, metric=name, remedies=(sequential,)) for name in "abc"]
    site = nights({name: {"looks": "daily"} for name in "abc"}, *results)
    page = visit(site / "index.html", viewport=PHONE)
    assert (page.inner_text("h1"), tally(page)) == ("The metrics are valid, but their settings are not", {"valid": 3})
    assert "fixes 3 metrics" in page.inner_text("#settings .advice")
    command = page.locator("#settings pre")
    assert command.inner_text().startswith("aavalid fix --defaults --set inference=sequential")
    assert command.bounding_box()["y"] < PHONE["height"]
    assert "5.0% false positives (40% with peeking)" in page.inner_text("#metrics")
    assert "Its settings are not valid" in visit(site / "metrics/a.html").inner_text("main")


def test_the_trend_says_which_way_the_catalog_and_each_team_are_going(visit, nights):
    metrics = {"a": {"owner": "ads"}, "b": {"owner": "shop"}, "c": {"owner": "shop"}}
    stories = {"a": ["invalid"] * 3 + ["valid"], "b": ["valid"] * 3 + ["invalid"], "c": ["valid"] * 3 + ["invalid"]}
    site = nights(metrics, *(night(n, verdict, metric=m) for m in stories for n, verdict in enumerate(stories[m])))
    since = "on a typical night since 1 Jan 2026."
    for view, text in [
        ("", "Getting worse: 2 broken, against 1"),
        ("?owner=ads", "Getting better: 0 broken, against 1"),
    ]:
        assert visit(site / "index.html", view).locator(".trend p:visible").all_inner_texts() == [f"{text} {since}"]


def test_a_step_that_has_become_typical_is_not_called_steady(visit, nights):
    site = nights(None, night(0), *(night(number, "invalid") for number in range(1, 5)))
    text = visit(site / "index.html").inner_text(".trend p")
    assert text == "1 broken, as on most recent nights, against 0 on 1 Jan 2026."


def test_an_upgrade_is_neither_a_recovery_nor_a_break(visit, nights):
    before = [night(0, "invalid", metric="a", rules_version=1), night(0, metric="b", rules_version=1)]
    after = [peeked(1, metric="a", promise_verdict="invalid"), night(1, "invalid", metric="b", promise_verdict="valid")]
    page = visit(nights({"a": {}, "b": {}}, *before, *after) / "index.html")
    assert page.inner_text("h1") == "1 metric counts as broken since the upgrade"
    assert tally(page) == {"valid": 1, "rejudged": 1, "cleared": 1}
    for part in (".trend", "#news", "#cleared"):
        assert "upgrade" in page.inner_text(part)
    assert not [word for word in ("recovered", "regressed", "data changed;") if word in page.inner_text("main")]


def test_an_incident_gives_the_remedy_that_most_share_and_a_team_keeps_the_explanation(visit, nights):
    offered = {"a": ["take logs", "cap at p99"], "b": ["cap at p99"], "c": ["cap at p95"]}
    broken = [
        night(1, "invalid", metric=name, cause="outliers", remedies=tuple(map(remedy, offered[name])))
        for name in offered
    ]
    site = nights({name: {"owner": name} for name in offered}, *(night(0, metric=name) for name in offered), *broken)
    for view in ("", "?owner=c"):
        text = visit(site / "index.html", view).inner_text(".incident")
        assert "3 metrics of the source s broke together on 2 Jan 2026" in text
        assert "Cap at p99: that fixes 2 of them." in text
        assert "of the variance" in text


def test_a_metric_that_got_much_worse_is_news(visit, nights):
    page = visit(nights(None, night(0, "invalid", **rated(0.12)), night(1, "invalid", **rated(0.6))) / "index.html")
    assert (page.inner_text("h1"), listed(page, "news")) == ("1 metric got much worse", {"m"})
    assert "at least doubled" in page.inner_text("#news")


def test_a_metric_that_is_valid_only_tonight_is_listed_with_the_remedy_that_worked(visit, nights):
    story = [night(7 * week, **rated(0.05)) for week in range(10)]
    story[3] = night(21, "invalid", remedies=(remedy(),), **rated(0.5))
    page = visit(nights(None, *story, source={"window_days": 7}) / "index.html")
    assert (page.inner_text("h1"), tally(page)) == ("Nothing new broke", {"valid": 0, "long_run": 1})
    assert page.inner_text("#long-run pre").startswith(f"aavalid fix m --split 50/50 --set cap=p99 --as-of {day(21)}")


def test_a_metric_that_is_broken_only_in_a_segment_does_not_look_green(visit, nights):
    site = nights({"m": {"segments": "c"}}, night(0), night(0, "invalid", segment="c=a"))
    cell = visit(site / "index.html").locator("#metrics .cell")
    assert (cell.locator(".state").inner_text(), cell.locator(".quiet").inner_text()) == (
        "Invalid",
        "in c=a · valid as a whole",
    )
    assert "broken in 1 segment" in visit(site / "metrics/m.html").locator(".verdict").first.inner_text()


def test_what_the_team_did_in_the_catalog_is_mentioned(visit, nights):
    metrics = {
        "quiet": {"acknowledged": {"reason": "known", "until": day(0)}},
        "fixed": {},
        "moved": {"splits": "90/10"},
    }
    broken = [night(n, "invalid", metric=name) for name in ("quiet", "fixed") for n in (0, 1)]
    nights(metrics, *broken, night(0, "invalid", metric="moved", split="90/10"))
    nights(metrics | {"moved": {}}, night(1, metric="moved"))
    page = visit(nights(metrics | {"moved": {}, "fixed": {"cap": "p99"}}) / "index.html")
    assert tally(page) == {"valid": 1, "still_broken": 2, "expired": 1, "edited": 1, "replaced_split": 1}
    for text in (
        "Its acknowledgement ran out on 1 Jan 2026.",
        "the next run will check it: cap: p99 was added.",
        "90/10 is no longer checked, and was invalid on 1 Jan 2026.",
    ):
        assert text in page.inner_text("main")


def test_a_change_that_the_platform_lacks_is_not_counted_as_valid(visit, nights):
    site = nights(None, night(0, analysis=Analysis(platform="growthbook", pending=("cap",))))
    page = visit(site / "index.html")
    assert (tally(page), page.locator("#metrics .state.valid").count()) == ({"valid": 0, "pending": 1}, 0)
    assert "still to be made in GrowthBook" in page.inner_text("#pending")
    text = visit(site / "metrics/m.html").inner_text(".verdict")
    assert (text.count("still to be made in GrowthBook"), "Not modelled" in text) == (1, True)


def test_each_experiment_has_a_line_and_a_page(visit, nights, tmp_path):
    checked = [experiment(-9, name="old"), experiment(1, "sample_ratio", owner="ads"), experiment(1, name="banner")]
    make_history(tmp_path).store([night(0), night(1)], experiments=checked)
    page = visit(nights(None) / "index.html")
    assert page.inner_text("h1") == "Every metric is valid; 1 experiment is in doubt"
    assert page.inner_text(".experiments-line") == "2 running experiments: 1 with a problem and 1 sound"
    assert page.locator("#experiments b a:visible").all_inner_texts() == ["checkout", "banner"]
    page.locator("#experiments b a").first.click()
    assert page.inner_text("h1") == "checkout"


def test_an_experiments_problem_outlasts_a_night_that_does_not_check_it(visit, nights, tmp_path):
    history, doubt = make_history(tmp_path), "Every metric is valid; 1 experiment is in doubt"
    history.store([night(0)], experiments=[experiment(0, "sample_ratio")])
    assert visit(nights(None, night(1)) / "index.html").inner_text("h1") == doubt
    history.store([night(2)], experiments=[experiment(2, error="No such table.")])
    index = nights(None) / "index.html"
    for page in (visit(index), visit(index, java_script_enabled=False)):
        assert page.inner_text("h1") == f"{doubt}; 1 experiment is not checked"
        assert "On 1 Jan 2026: The arms' sizes" in page.inner_text("#experiments")


def test_a_renamed_experiments_old_address_leads_to_its_page(visit, nights, tmp_path):
    make_history(tmp_path).store([night(0)], experiments=[experiment(0)])
    site = nights(None, night(1), experiments={"basket": {"renamed_from": ["checkout"]}})
    page = visit(site / "experiments/checkout.html")
    page.get_by_role("link", name="basket").click()
    assert (page.inner_text("h1"), page.url.endswith("experiments/basket.html")) == ("basket", True)


def test_back_keeps_the_fold_open(visit, site):
    page = visit(site / "index.html")
    page.locator("#still-broken > summary").click()
    page.wait_for_function(
        "() => history.state?.open[[...document.querySelectorAll('details')].findIndex(d => d.id == 'still-broken')]"
    )
    page.locator("#still-broken b a:visible").first.click()
    page.wait_for_url("**/metrics/**")
    page.go_back()
    assert page.locator("#still-broken b a").first.is_visible()


def test_a_past_report_leads_to_the_current_one(visit, nights, tmp_path):
    nights(None, night(0), night(1))
    history = make_history(tmp_path)
    past = render_history(make_catalog(tmp_path), history, day(0), tmp_path / "site" / str(day(0)))
    for address in (past, past.parent / "metrics/m.html"):
        page = visit(address)
        page.get_by_role("link", name="Current report").click()
        assert (page.inner_text("header time"), page.locator(".current").count()) == ("2 Jan 2026", 0)

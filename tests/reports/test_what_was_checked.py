"""A page says what was checked, and names each figure for what it is."""

import re
from dataclasses import replace

import numpy as np
import pytest

from aavalid.analysis.checks import analyse
from aavalid.model.analysis import Analysis
from aavalid.model.metric_data import Factor, MetricData
from aavalid.model.results import Observed, OtherAnalysis, SafeRange, SizePoint
from aavalid.model.settings import MetricSettings
from aavalid.reports.single import render_single
from aavalid.stats.summaries import LookRates
from tests.history.nights import day, night

VALUES = np.append(np.random.default_rng(2).gamma(4, 10, 999), 250_000)


@pytest.fixture
def shown(visit, tmp_path):
    def page_of(*results, **options):
        (tmp_path / "one.html").write_text(render_single(results, "One", **options), encoding="utf-8")
        return visit(tmp_path / "one.html")

    return page_of


def checked(data=None, **settings):
    settings = {"column": "x", "simulations": 500, "diagnose": False} | settings
    return analyse("x", data or MetricData(VALUES), MetricSettings(**settings))


def data_table(page):
    cells = page.locator("h3:text-is('The data') + table :is(th, td)").all_inner_texts()
    return dict(zip(cells[::2], cells[1::2], strict=True))


def test_titles_and_tables_name_the_statistic_the_unit_and_the_test(visit, nights, shown):
    [p95] = checked(quantile=0.95)
    metrics, results = (
        {"x": {"quantile": 0.95}, "a": {}, "b": {}},
        [night(0, metric=name, dropped_ids=2_850) for name in "ab"],
    )
    site = nights(metrics, p95.dated(day(0)), *results)
    index = visit(site / "index.html")
    assert "p95 per ID, Mood" in index.inner_text("#metrics tr:has(a:text-is('x'))")
    assert "unless a row says otherwise: mean of events per ID, Welch" in index.inner_text("#metrics")
    assert "2,850 IDs left out" in index.inner_text("#metrics tr:has(a:text-is('a'))")
    page = visit(site / "metrics/x.html")
    for text in (page.title(), page.inner_text(".verdict"), shown(p95, *results).inner_text(".summary")):
        assert "p95 of x per ID, Mood" in text


def test_the_data_is_raw_and_named_for_its_kind(shown):
    capped = data_table(shown(*checked(cap="p99")))
    assert capped["Largest value of an ID"] == "250,000"
    assert float(capped["Mean per ID, capped"]) < 50 < float(capped["Mean per ID"])
    for statistic, labels in [
        ("ratio", {"Ratio", "Largest numerator of an ID"}),
        ("event_mean", {"Largest total of an ID"}),
    ]:
        assert labels < data_table(shown(night(0, analysis=Analysis(statistic=statistic)))).keys()


def test_a_segment_gives_the_size_at_which_it_was_simulated(shown):
    country = Factor((np.arange(1_000) < 62).astype(np.int32), ("UK", "FR"))
    results = checked(MetricData(VALUES, segments={"c": country}), segments=["c"], size=3_000)
    text = shown(*(result for result in results if result.segment == "c=FR")).inner_text("main")
    assert "share of the planned size, 186 IDs" in text


def test_the_footer_and_the_plots_follow_alpha_the_alternative_and_the_estimate(shown):
    page = shown(*checked(alpha=0.01, alternative="greater", test="mann_whitney"))
    assert "alpha, which is 0.01" in page.inner_text("footer")
    assert not re.search("0.05|false wins", page.inner_text("footer"))
    assert "Rank differences" in page.inner_text(".plots")
    assert "treatment minus control" not in page.content()


def test_a_quantiles_cause_has_no_shares_of_the_means_variance(shown):
    result = night(0, "invalid", cause="rare_event", analysis=Analysis(statistic="quantile", quantile=0.95))
    assert "Share of the variance" not in shown(result).inner_text("main")


def test_rates_say_what_they_are_and_an_invalid_size_is_marked(shown):
    rates = {"false_positive_rate": 0.05, "lower_rate": 0.025, "higher_rate": 0.025, "simulations": 1000}
    curve = tuple(
        SizePoint(size=n, verdict=v, extrapolated=False, **rates) for n, v in [(100, "invalid"), (900, "valid")]
    )
    safe_range = SafeRange(curve=curve, valid_from=900, most_uneven_split=None, rule_of_thumb_size=None)
    page = shown(night(0, "invalid", safe_range=safe_range))
    assert "False positives 20% above the valid range, 3.75% to 6.25%" in " ".join(page.inner_text(".measures").split())
    assert page.locator("path.mark.invalid").get_attribute("d").count("M") == 1
    assert "invalid size" in page.inner_text(".legend")


def test_equal_arms_are_shown_once(visit, site, shown, models):
    headings = ["At 34/33/33 (B), 34/33/33 (C)", "At 80/20"]
    assert visit(site / "metrics/arms.html").locator(".verdict h2").all_inner_texts() == headings
    page = shown(*models["arms"], notes=["A <note>."])
    assert (page.locator(".verdict").count(), page.inner_text(".lede")) == (2, "A <note>.")
    assert sorted(link.get_attribute("href")[-1] for link in page.locator(".summary a").all()) in (
        list("112"),
        list("122"),
    )


def test_looks_a_ceiling_other_analyses_and_a_real_experiment_are_shown(shown, models):
    rates = (0.01, 0.02, 0.03)
    result = replace(
        models["sound"][0],
        analysis=Analysis(column="x", looks="daily", first_look=1, inference="sequential", promise="at_most_alpha"),
        false_positive_rate=0.01,
        ks_distance=None,
        classic=None,
        dropped_ids=7,
        looks=LookRates(
            days=(1, 2, 3),
            false_positive_rates=rates,
            lower_rates=rates,
            higher_rates=rates,
            rates_from_day=rates[::-1],
            safe_from_day=2,
        ),
        other_analyses=(
            OtherAnalysis(
                effect="relative",
                verdict="invalid",
                simulations=9,
                false_positive_rate=0.09,
                lower_rate=0.08,
                higher_rate=0.01,
            ),
        ),
        observed=Observed(
            control="a",
            treatment="b",
            control_ids=5,
            treatment_ids=6,
            difference=1.5,
            p_value=0.03,
            randomisation_p_value=0.09,
        ),
    )
    page = shown(result)
    text = " ".join(page.inner_text("main").split())
    for expected in (
        "1.0% within the limit of 6.25%",
        "safe to look from day 2 on",
        "False positives by day of the experiment",
        "As a relative lift 9.0%",
        "9.0% of A/A tests look as strong",
        "IDs left out 7",
    ):
        assert expected in text
    assert not re.search("uniform|Uneven", text)
    assert page.locator(".plots figure").count() == 1


def test_the_timeline_breaks_at_gaps_keeps_each_nights_band_and_lists_its_episodes(visit, nights):
    story = {0: "valid", 1: "invalid", 2: "untestable", 3: "valid", 28: "valid", 29: "error"}
    nights(None, *(night(number, verdict) for number, verdict in story.items()))
    page = visit(nights({"m": {"alpha": 0.1}}, night(30, alpha=0.1)) / "metrics/m.html")
    chart = page.locator(".trends figure").first
    assert chart.locator("path.line").get_attribute("d").count("M") == 4
    earlier, later = re.findall(r"M\d+ (\d+)V", chart.locator("path.band").get_attribute("d"))
    assert (1000 - int(later)) == pytest.approx(2 * (1000 - int(earlier)), abs=2)
    assert [chart.locator(f"path.{style}").get_attribute("d").count("M") for style in ("gaps", "no-rate")] == [1, 1]
    assert page.locator(".events tr").all_inner_texts() == [
        "31 Jan 2026\tRedefined: alpha: 0.1 was added.",
        "3 Jan 2026\tIt got much worse.",
        "2 Jan 2026 to 4 Jan 2026\tBroken for 2 nights. It then recovered.",
        "30 Jan 2026\tError: The query failed.",
        "5 Jan 2026 to 28 Jan 2026\tNot run.",
    ]
    label, flag = (chart.locator(one).last.bounding_box() for one in ("text.x", ".redefined text"))
    assert chart.locator("text.x").all_text_contents() == ["1 Jan", "11 Jan", "21 Jan", "31 Jan"]
    assert label["x"] + label["width"] / 2 == pytest.approx(flag["x"] + flag["width"] / 2, abs=2)
    assert page.inner_text(".record") == "Invalid or untestable in 2 of its last 6 checks."


def test_a_weekly_backfill_before_nightly_runs_is_no_gap_and_an_episode_counts_every_night(visit, nights):
    weekly = [night(7 * week) for week in range(6)]
    story = {38: "invalid", 39: "borderline", 40: "error", 41: "error", 42: "invalid", 45: "valid", 46: "valid"}
    page = visit(nights(None, *weekly, *(night(n, verdict) for n, verdict in story.items())) / "metrics/m.html")
    assert page.locator(".events tr").all_inner_texts() == [
        "8 Feb 2026 to 15 Feb 2026\tBroken for 7 nights, and judged on 3 of them. "
        "It was borderline on 1 night. It then recovered.",
        "13 Feb 2026 to 14 Feb 2026\tNot run.",
        "10 Feb 2026 to 11 Feb 2026\tError: The query failed.",
    ]


def test_the_words_fit_the_kind(shown):
    bayesian = shown(*checked(platform="growthbook")).inner_text("main")
    assert "chance to win is above 95% or below 5%" in bayesian
    assert float(data_table(shown(*checked(quantile=0.5)))["p50 per ID"]) == pytest.approx(np.median(VALUES), rel=0.01)
    assert "Mean per ID, capped among non-zero values" in data_table(shown(*checked(cap="p99", cap_among="nonzero")))
    exact = shown(night(0, enumerated=True)).inner_text("main")
    assert ("The rates are exact" in exact, "99% interval" in exact) == (True, False)

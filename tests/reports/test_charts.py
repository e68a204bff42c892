import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aavalid.model.results import SafeRange, SizePoint
from aavalid.reports.bands import direction_bands, rate_bands
from aavalid.reports.charts import SPAN, runs, share_axis
from aavalid.reports.plots import three_plots
from aavalid.reports.trends import size_curve


def bars(chart):
    """Each bar's left and right as shares of the width, and its height in the axis's percent."""
    top_of_axis = float(chart.y_ticks[-1].text.removesuffix("%"))
    found = re.findall(r"M(\d+) \d+V(\d+)H(\d+)", next(iter(chart.shapes.values())))
    return [(int(left) / SPAN, int(right) / SPAN, (1 - int(top) / SPAN) * top_of_axis) for left, top, right in found]


def test_bars_read_against_the_axis_give_the_draws_shares(models):
    [result] = models["sound"]
    expected = 100 * np.histogram(result.p_values, bins=20, range=(0, 1))[0] / len(result.p_values)
    assert [height for *_, height in bars(three_plots(result)[0])] == pytest.approx(expected, abs=0.02)


def test_one_outlier_is_drawn_as_a_spike_near_0_32_and_two_humps(models):
    p_values, _, differences = three_plots(models["outlier"][0])
    assert max(bars(p_values), key=lambda bar: bar[2])[:2] == (0.3, 0.35)
    left = sum(height for _, right, height in bars(differences) if right < 0.45)
    right = sum(height for left, _, height in bars(differences) if left > 0.55)
    assert (left, right) == pytest.approx((50, 50), abs=3)


def test_bands_follow_alpha(models):
    result = replace(models["sound"][0], alpha=0.01)
    assert rate_bands(result).valid == pytest.approx((0.0075, 0.0125))
    assert direction_bands(result).borderline == pytest.approx((0.00125, 0.01))


def test_the_size_curve_marks_extrapolation_and_the_rule_of_thumb(models):
    rates = {"false_positive_rate": 0.05, "lower_rate": 0.025, "higher_rate": 0.025, "simulations": 1000}
    curve = tuple(
        SizePoint(size=size, verdict="valid", extrapolated=size > 1e3, **rates) for size in (100, 1000, 10000)
    )
    safe_range = SafeRange(curve=curve, valid_from=100, most_uneven_split=None, rule_of_thumb_size=100)
    chart = size_curve(safe_range, replace(models["sound"][0], ids=1000))
    ticks = {tick.text: round(tick.percent * SPAN / 100) for tick in chart.x_ticks}
    assert chart.shapes["extrapolated"].startswith(f"M{ticks['1k']} ")
    assert chart.shapes["thumb"].startswith(f"M{ticks['100']} ")


@given(st.floats(1e-4, 1))
def test_a_share_axis_holds_its_data_in_few_distinct_ticks(highest):
    axis, ticks = share_axis(highest)
    assert highest <= axis.start * (1 + 1e-8) <= 2 * highest
    assert 3 <= len({tick.text for tick in ticks}) == len(ticks) <= 5


@given(st.lists(st.booleans()))
def test_runs_cover_every_night_once(flags):
    stretches = [flags[run] for run in runs(np.array(flags))]
    assert [flag for stretch in stretches for flag in stretch] == flags
    assert all(len(set(stretch)) == 1 for stretch in stretches)

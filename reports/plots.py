"""The three plots of one night's A/A tests."""

import math

import numpy as np
from numpy.typing import NDArray

from aavalid.messages.formats import number, percent
from aavalid.model.analysis import Analysis
from aavalid.model.results import Result
from aavalid.reports import formats
from aavalid.reports.charts import Axis, Chart, Plane, round_step, share_axis
from aavalid.stats.summaries import Histograms

_BARS = 20
_P_AXIS = Axis(0, 1)
_P_TICKS = _P_AXIS.ticks([0, 0.25, 0.5, 0.75, 1], "{:g}".format)


def three_plots(result: Result, compared_with: Result | None = None) -> list[Chart]:
    """Empty for a result with no simulation. Two results shown together share the p-value histogram's scale."""
    if not (histograms := result.histograms):
        return []
    differences = _differences(histograms, result.analysis)
    if result.ks_distance is None:  # Its p-values are not meant to be even.
        return [differences]
    return [
        _p_value_histogram(histograms, compared_with.histograms if compared_with else None),
        _ecdf(histograms),
        differences,
    ]


def _estimate_names(analysis: Analysis) -> tuple[str, str]:
    """The plot's title, and what one A/A test's estimate is."""
    if analysis.method.estimates == "ranks":
        return "Rank differences", "the chance that a treated ID outranks a control ID, less a half"
    if analysis.effect == "relative":
        return "Relative lifts", "treatment's lift over control"
    if analysis.quantile is not None:
        return f"Differences in p{100 * analysis.quantile:g}", "treatment's quantile minus control's"
    return "Differences", "treatment minus control"


def _p_value_histogram(histograms: Histograms, compared_with: Histograms | None) -> Chart:
    shares, even = _p_value_shares(histograms), 1 / _BARS
    y, y_ticks = share_axis(max(1.5 * even, shares.max(), _p_value_shares(compared_with or histograms).max()))
    plane, edges, tallest = Plane(_P_AXIS, y), np.linspace(0, 1, _BARS + 1), int(shares.argmax())
    return Chart(
        "p-values",
        f"Histogram of p-values. Each bar should hold {even:.0%}; the tallest, from {edges[tallest]:.2f} "
        f"to {edges[tallest + 1]:.2f}, holds {percent(shares[tallest])}.",
        _P_TICKS,
        y_ticks,
        {
            "bars": plane.bars(edges, shares),
            "ideal": plane.line([0, 1], [even, even]),
        },
    )


def _p_value_shares(histograms: Histograms) -> NDArray[np.float64]:
    counts = np.reshape(histograms.p_value_counts, (_BARS, -1)).sum(axis=1)
    shares: NDArray[np.float64] = counts / counts.sum()
    return shares


def _ecdf(histograms: Histograms) -> Chart:
    below = np.cumsum([0, *histograms.p_value_counts]) / sum(histograms.p_value_counts)
    edges = np.linspace(0, 1, len(below))
    y, y_ticks = share_axis(1)
    plane, furthest = Plane(_P_AXIS, y), int(np.abs(below - edges).argmax())
    return Chart(
        "Cumulative p-values",
        "The share of p-values below each level, which should follow the diagonal. It is furthest off at "
        f"{edges[furthest]:.2f}, with {percent(below[furthest])}.",
        _P_TICKS,
        y_ticks,
        {"line": plane.line(edges, below), "ideal": plane.line([0, 1], [0, 1])},
    )


def _differences(histograms: Histograms, analysis: Analysis) -> Chart:
    title, estimate = _estimate_names(analysis)
    scale, unit = (100, "%") if analysis.effect == "relative" else (1, "")
    low, high = histograms.difference_range
    mean, sd = histograms.difference_mean, histograms.difference_sd
    shares = np.divide(histograms.difference_counts, sum(histograms.difference_counts))
    edges = np.linspace(low, high, len(shares) + 1)
    # With an outlier the estimates span less than their normal curve, so the axis leaves room for its tails.
    x = Axis(min(low, mean - 2 * sd), max(high, mean + 2 * sd))
    curve = np.linspace(x.start, x.end, 61) if sd else np.empty(0)
    normal = np.exp(-(((curve - mean) / sd) ** 2) / 2) * (edges[1] - edges[0]) / (sd * math.sqrt(math.tau))
    y, y_ticks = share_axis(max(shares.max(), normal.max(initial=0.01)))
    plane, step = Plane(x, y), round_step(x.end - x.start, 4)
    ticks = [step * count for count in range(math.ceil(x.start / step), math.floor(x.end / step) + 1)]
    return Chart(
        title,
        f"Histogram of {estimate}, which should follow the normal curve. "
        f"Its mean is {number(mean)} and its standard deviation {number(sd)}.",
        x.ticks(ticks, lambda tick: formats.compact(scale * tick) + unit),
        y_ticks,
        {"bars fine": plane.bars(edges, shares), "ideal": plane.line(curve, normal)},
    )

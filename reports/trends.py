"""Error rates against their bands: size by size, and look by look."""

import math

import numpy as np

from aavalid.model.results import Result, SafeRange
from aavalid.reports import formats
from aavalid.reports.bands import DIRECTIONS, LEGEND, direction_bands, rate_bands
from aavalid.reports.charts import Axis, Chart, Plane, round_step


def looks_curve(result: Result) -> Chart | None:
    if not (looks := result.looks):
        return None
    bands, last = rate_bands(result), looks.days[-1]
    y, y_ticks = bands.axis(looks.false_positive_rates, looks.rates_from_day)
    x, step = Axis(0, last + 0.5), max(1, math.ceil(round_step(last, 5)))
    plane = Plane(x, y)
    shapes = bands.shapes(plane)
    for style, rates in [("higher", looks.rates_from_day), ("rate", looks.false_positive_rates)]:
        shapes |= {f"line {style}": plane.line(looks.days, rates), f"dots {style}": plane.dots(looks.days, rates)}
    legend = {"rate": "significant by this day", "higher": "in all, if looks start on this day", **LEGEND}
    if day := looks.safe_from_day:
        shapes["thumb"], legend["thumb"] = plane.line([day, day], [y.start, y.end]), "safe to look"
    description = f"The share of A/A tests that were significant at some look, up to day {last}."
    ticks = x.ticks(range(step, last + 1, step), "{:g}".format)
    return Chart("False positives by day of the experiment", description, ticks, y_ticks, shapes, legend=legend)


def size_curve(safe_range: SafeRange, result: Result) -> Chart | None:
    """Each direction where there are two, since a lopsided metric's total can look perfect."""
    curve = [point for point in safe_range.curve if point.false_positive_rate is not None]
    if not curve:
        return None
    sizes = np.log10([point.size for point in safe_range.curve])
    # The rule of thumb may not apply, or lie far off the curve; then only the text beside the chart speaks of it.
    thumb = math.log10(safe_range.rule_of_thumb_size) if safe_range.rule_of_thumb_size else math.inf
    is_rule_in_view = sizes[0] - 1 < thumb < sizes[-1] + 1
    reach = [*sizes, thumb] if is_rule_in_view else sizes
    x = Axis(min(reach) - 0.12, max(reach) + 0.12)

    directions = direction_bands(result)
    rates = {"rate": np.array([point.false_positive_rate for point in curve])}
    if directions:
        rates = {
            "higher": np.array([point.higher_rate for point in curve]),
            "lower": np.array([point.lower_rate for point in curve]),
        }
    bands = directions or rate_bands(result)
    y, y_ticks = bands.axis(*rates.values())
    plane, rated = Plane(x, y), np.log10([point.size for point in curve])
    shapes, legend = bands.shapes(plane), dict(DIRECTIONS) if directions else {"rate": "false positives"}
    legend |= LEGEND
    if beyond := [size for size, point in zip(sizes, safe_range.curve, strict=True) if point.extrapolated]:
        edge = min(math.log10(result.ids or 1), beyond[0])
        shapes["extrapolated"], legend["extrapolated"] = plane.box(xs=(edge, x.end)), "extrapolated"
    if is_rule_in_view:
        shapes["thumb"], legend["thumb"] = plane.line([thumb, thumb], [y.start, y.end]), "rule of thumb"
    for style, values in rates.items():
        shapes |= {f"line {style}": plane.line(rated, values), f"dots {style}": plane.dots(rated, values)}
    # Uneven p-values fail a size whose rates lie in the band, so the verdict is marked too.
    for verdict in ("borderline", "invalid"):
        if marked := [math.log10(point.size) for point in curve if point.verdict == verdict]:
            shapes[f"mark {verdict}"] = plane.dots(marked, np.full(len(marked), y.start))
            legend[f"mark {verdict}"] = f"{verdict} size"
    ticks = x.ticks(range(math.ceil(x.start), math.floor(x.end) + 1), lambda power: formats.compact(10**power))
    description = f"Error rates from {curve[0].size:,} to {curve[-1].size:,} IDs, which the table gives too."
    return Chart("Error rates by number of IDs", description, ticks, y_ticks, shapes, legend=legend)

"""Error rates against their bands: night by night, and size by size."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from aavalid.history.snapshot import Timeline
from aavalid.model.results import Result, SafeRange
from aavalid.reports import formats
from aavalid.reports.charts import Axis, Chart, Flag, Plane, Tick, runs, share_axis
from aavalid.reports.strips import as_date
from aavalid.stats.verdict import Band

_MOST_DOTS = 45
_FLAGS = {"regressed": "▼", "recovered": "▲", "redefined": "◆"}
_DIRECTIONS = {"lower": "false losses", "higher": "false wins"}


@dataclass(frozen=True)
class Bands:
    """In rates, where the limits are in multiples of alpha."""

    ideal: float
    valid: Band
    tolerated: Band

    def shapes(self, plane: Plane) -> dict[str, str]:
        return {"tolerated": plane.box(ys=self.tolerated), "band": plane.box(ys=self.valid)}

    def axis(self, *rates: NDArray[np.float64]) -> tuple[Axis, list[Tick]]:
        return share_axis(float(np.nanmax(np.concatenate([[1.1 * self.tolerated[1]], *rates]))))


def rate_bands(result: Result) -> Bands:
    return _bands(result.alpha, result.limits.valid_rate, result.limits.invalid_rate)


def direction_bands(result: Result) -> Bands | None:
    """A one-sided test errs in one direction only, so its rate says it all."""
    if result.settings.get("alternative", "two-sided") != "two-sided":
        return None
    return _bands(result.alpha / 2, result.limits.valid_direction, result.limits.invalid_direction)


def _bands(ideal: float, valid: Band, tolerated: Band) -> Bands:
    return Bands(ideal, (ideal * valid[0], ideal * valid[1]), (ideal * tolerated[0], ideal * tolerated[1]))


def rates_over_time(timeline: Timeline, result: Result) -> list[Chart]:
    days = timeline.as_of.astype("datetime64[D]").astype(float)
    margin = max((days[-1] - days[0]) / 50, 0.1)
    x = Axis(days[0] - margin, days[-1] + margin)
    # A suspect load's rate is passed over, so it is left out of the line as an error is.
    known = ~(np.isnan(timeline.false_positive_rate) | timeline.suspect)
    stretches = [run for run in runs(known) if known[run.start]]
    ticks, flags = _date_ticks(timeline, x, days), _flags(timeline, x, days)
    span = f"from {formats.day(as_date(timeline.as_of[0]))} to {formats.day(as_date(timeline.as_of[-1]))}"

    def trace(plane: Plane, style: str, rates: NDArray[np.float64]) -> dict[str, str]:
        dotted = known if len(days) <= _MOST_DOTS else [run.stop - 1 for run in stretches]
        return {
            f"line {style}": "".join(plane.line(days[run], rates[run]) for run in stretches),
            f"dots {style}": plane.dots(days[dotted], rates[dotted]),
        }

    bands = rate_bands(result)
    y, y_ticks = bands.axis(timeline.rate_high[known])
    plane = Plane(x, y)
    low, high = timeline.rate_low, timeline.rate_high
    shapes = bands.shapes(plane) | {
        "interval": "".join(plane.ribbon(days[run], low[run], high[run]) for run in stretches),
        **trace(plane, "rate", timeline.false_positive_rate),
        "gaps": plane.dots(days[~known], np.zeros((~known).sum())),
    }
    legend = {"interval": "99% interval", "band": "valid", "tolerated": "borderline"}
    legend |= {} if known.all() else {"gaps": "no rate"}
    charts = [Chart("False positives", f"The false-positive rate {span}.", ticks, y_ticks, shapes, flags, legend)]

    if directions := direction_bands(result):
        y, y_ticks = directions.axis(timeline.lower_rate[known], timeline.higher_rate[known])
        plane = Plane(x, y)
        shapes = directions.shapes(plane) | trace(plane, "higher", timeline.higher_rate)
        shapes |= trace(plane, "lower", timeline.lower_rate)
        description = f"The rates of false losses and false wins {span}."
        charts.append(Chart("Each direction", description, ticks, y_ticks, shapes, flags, _DIRECTIONS))
    return charts


def _date_ticks(timeline: Timeline, x: Axis, days: NDArray[np.float64]) -> list[Tick]:
    """The first and last nights, and one between if it stands clear of both."""
    middle = int(np.abs(days - (days[0] + days[-1]) / 2).argmin())
    nights = {0, len(days) - 1} | ({middle} if 40 < x.percent(days[middle]) < 60 else set())
    return [Tick(x.percent(days[night]), formats.day(as_date(timeline.as_of[night]))) for night in sorted(nights)]


def _flags(timeline: Timeline, x: Axis, days: NDArray[np.float64]) -> list[Flag]:
    return [
        Flag(x.percent(days[night]), glyph, event, as_date(timeline.as_of[night]))
        for event, glyph in _FLAGS.items()
        for night in np.flatnonzero(timeline.redefined if event == "redefined" else timeline.change == event)
    ]


def size_curve(safe_range: SafeRange, result: Result) -> Chart | None:
    """Each direction where there are two, since a lopsided metric's total can look perfect."""
    curve = [point for point in safe_range.curve if point.false_positive_rate is not None]
    if not curve:
        return None
    sizes = np.log10([point.size for point in safe_range.curve])
    # The rule of thumb may not apply, or lie far off the curve; then only the text beside the chart speaks of it.
    thumb = math.log10(safe_range.rule_of_thumb_size) if safe_range.rule_of_thumb_size else math.inf
    thumb_is_near = sizes[0] - 1 < thumb < sizes[-1] + 1
    reach = [*sizes, thumb] if thumb_is_near else sizes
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
    shapes, legend = bands.shapes(plane), dict(_DIRECTIONS) if directions else {"rate": "false positives"}
    legend["band"] = "valid"
    if beyond := [size for size, point in zip(sizes, safe_range.curve, strict=True) if point.extrapolated]:
        edge = min(math.log10(result.ids or 1), beyond[0])
        shapes["extrapolated"], legend["extrapolated"] = plane.box(xs=(edge, x.end)), "extrapolated"
    if thumb_is_near:
        shapes["thumb"], legend["thumb"] = plane.line([thumb, thumb], [y.start, y.end]), "rule of thumb"
    for style, values in rates.items():
        shapes |= {f"line {style}": plane.line(rated, values), f"dots {style}": plane.dots(rated, values)}
    ticks = x.ticks(range(math.ceil(x.start), math.floor(x.end) + 1), lambda power: formats.compact(10**power))
    description = f"Error rates from {curve[0].size:,} to {curve[-1].size:,} IDs, which the table gives too."
    return Chart("Error rates by number of IDs", description, ticks, y_ticks, shapes, legend=legend)

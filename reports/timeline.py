"""A series' history: its rates night by night, and its episodes, edits and gaps with their dates."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from aavalid.history.episodes import Episode, episodes
from aavalid.history.snapshot import Series, Timeline
from aavalid.messages.edits import edits_listed
from aavalid.messages.formats import counted
from aavalid.model.tracked import TrackedResult
from aavalid.reports import formats
from aavalid.reports.bands import DIRECTIONS, LEGEND, Bands, direction_bands, rate_bands
from aavalid.reports.charts import Axis, Chart, Flag, Plane, Tick, runs

_MOST_DOTS = 45
_MOST_TICKS = 4
_DAYS_FOR_MONTH_TICKS = 90
_LONGEST_STEP = 1.5  # As a multiple of the usual step. Months differ in length, but a skipped run doubles the step.
_STEPS_OF_A_SCHEDULE = 3
_FLAGS = {"regressed": "▼", "worsened": "▽", "recovered": "▲", "redefined": "◆"}


@dataclass(frozen=True)
class Event:
    first: date
    kind: str
    when: str
    what: str


def events(series: Series) -> list[Event]:
    """Episodes and edits, newest first."""
    found = [
        Event(edit.as_of, "redefined", formats.day(edit.as_of), f"Redefined: {edits_listed(edit.edits)}.")
        for edit in series.redefinitions
    ]
    found += (_episode_event(episode, series.timeline.as_of[-1].item()) for episode in episodes(series.timeline))
    found += [
        Event(day, "worsened", formats.day(day), "It got much worse.")
        for day in series.timeline.as_of[series.timeline.worsened].tolist()
    ]
    return sorted(found, key=lambda event: event.first, reverse=True)


def unchecked_stretches(timeline: Timeline) -> list[Event]:
    """Nights that failed for one reason, and nights with no run, newest first."""
    dates, found = timeline.as_of.tolist(), []
    for run in runs(np.where(timeline.judged, "judged", timeline.reason)):
        if not timeline.judged[run.start]:
            what = f"{'Suspect load.' if timeline.suspect[run.start] else 'Error:'} {timeline.reason[run.start]}"
            found.append(Event(dates[run.start], "error", _span(dates[run.start], dates[run.stop - 1]), what))
    for night in np.flatnonzero(_follows_gap(timeline)):
        first, last = dates[night - 1] + timedelta(days=1), dates[night] - timedelta(days=1)
        found.append(Event(first, "unchecked", _span(first, last), "Not run."))
    return sorted(found, key=lambda event: event.first, reverse=True)


def _span(first: date, last: date) -> str:
    return " to ".join(dict.fromkeys(map(formats.day, (first, last))))


def _episode_event(episode: Episode, newest: date) -> Event:
    """Where it was not judged every night, as in a weekly backfill, the days and the checks are both given."""
    days = ((episode.recovered or newest + timedelta(days=1)) - episode.first).days
    what = f"Broken for {counted(days, 'night')}"
    what += {"new": " from its first check", "rejudged": " from an upgrade of aavalid"}.get(episode.onset, "")
    if episode.nights < days:
        what += f", and judged on {episode.nights:,} of them"
    if borderline := episode.nights - episode.broken_nights:
        what += f". It was borderline on {counted(borderline, 'night')}"
    if episode.recovered is None:
        return Event(episode.first, "regressed", f"Since {formats.day(episode.first)}", f"{what}.")
    end = "An upgrade of aavalid then judged it differently" if episode.rejudged else "It then recovered"
    return Event(episode.first, "regressed", _span(episode.first, episode.recovered), f"{what}. {end}.")


def rates_over_time(series: Series, result: TrackedResult) -> list[Chart]:
    timeline = series.timeline
    days = timeline.as_of.astype(float)
    margin = max((days[-1] - days[0]) / 50, 0.1)
    x = Axis(days[0] - margin, days[-1] + margin)
    # A suspect load's rate is passed over, so it is left out of the line as an error is.
    known = timeline.judged & ~np.isnan(timeline.false_positive_rate)
    stretches = [run for run in runs(np.where(known, np.cumsum(_follows_gap(timeline)), -1)) if known[run.start]]
    ticks, flags = _date_ticks(timeline, x), _flags(timeline, x, days)
    span = f"from {formats.day(timeline.as_of[0].item())} to {formats.day(timeline.as_of[-1].item())}"
    # An edit can change alpha or the limits, so each definition's nights stand against its own bands.
    edits = [float(np.datetime64(edit.as_of).astype(float)) - 0.5 for edit in series.redefinitions]
    periods = list(
        zip(pairwise([x.start, *edits, x.end]), [*(edit.before for edit in series.redefinitions), result], strict=True)
    )

    def frame(
        bands_of: Callable[[TrackedResult], Bands | None], *rates: NDArray[np.float64]
    ) -> tuple[Plane, list[Tick], dict[str, str]]:
        banded = [(xs, bands) for xs, its_result in periods if (bands := bands_of(its_result))]
        y, y_ticks = max((bands for _, bands in banded), key=lambda bands: bands.borderline[1]).axis(*rates)
        boxes = [bands.shapes(Plane(x, y), xs) for xs, bands in banded]
        return Plane(x, y), y_ticks, {style: "".join(box[style] for box in boxes) for style in boxes[0]}

    def trace(plane: Plane, style: str, rates: NDArray[np.float64]) -> dict[str, str]:
        dotted = known if len(days) <= _MOST_DOTS else [run.stop - 1 for run in stretches]
        return {
            f"line {style}": "".join(plane.line(days[run], rates[run]) for run in stretches),
            f"dots {style}": plane.dots(days[dotted], rates[dotted]),
        }

    plane, y_ticks, shapes = frame(rate_bands, timeline.rate_high[known])
    low, high = timeline.rate_low, timeline.rate_high
    shapes["interval"] = "".join(plane.ribbon(days[run], low[run], high[run]) for run in stretches)
    shapes |= trace(plane, "rate", timeline.false_positive_rate)
    legend = {"interval": "99% interval", **LEGEND}
    marks = [
        ("gaps", ~timeline.judged, "error or suspect load"),
        ("no-rate", timeline.judged & ~known, "untestable"),
    ]
    for style, nights, text in marks:
        if nights.any():
            shapes[style], legend[style] = plane.dots(days[nights], np.zeros(nights.sum())), text
    title = "False positives at the last look" if result.last_look else "False positives"
    charts = [Chart(title, f"The false-positive rate {span}.", ticks, y_ticks, shapes, flags, legend, span)]

    if result.analysis.is_two_sided and known.any():
        plane, y_ticks, shapes = frame(direction_bands, timeline.lower_rate[known], timeline.higher_rate[known])
        shapes |= trace(plane, "higher", timeline.higher_rate) | trace(plane, "lower", timeline.lower_rate)
        description = f"The rates of false losses and false wins {span}."
        charts.append(Chart("Each direction", description, ticks, y_ticks, shapes, flags, DIRECTIONS))
    return charts


def _follows_gap(timeline: Timeline) -> NDArray[np.bool_]:
    """A step that repeats is a schedule, such as a weekly backfill's. A gap is longer than the schedules beside it."""
    steps = np.diff(timeline.as_of).astype(int)
    if len(steps) < 2:
        return np.concatenate([[False], steps > _LONGEST_STEP])
    is_new_pace = np.maximum(steps[1:], steps[:-1]) > _LONGEST_STEP * np.minimum(steps[1:], steps[:-1])
    schedules = [run for run in runs(np.cumsum([0, *is_new_pace])) if run.stop - run.start >= _STEPS_OF_A_SCHEDULE]
    usual = np.full(len(steps), steps.min())
    for place, run in enumerate(schedules):
        start = schedules[place - 1].stop if place else 0
        stop = schedules[place + 1].start if schedules[place + 1 :] else len(steps)
        usual[start:stop] = np.maximum(usual[start:stop], steps[run].min())
    return np.concatenate([[False], steps > _LONGEST_STEP * usual])


def _date_ticks(timeline: Timeline, x: Axis) -> list[Tick]:
    """Evenly spaced days, or firsts of months, counted back from the last."""
    first, last, one_day = timeline.as_of[0], timeline.as_of[-1], np.timedelta64(1, "D")
    days = np.arange(first, last + one_day, one_day)
    by_month = len(days) > _DAYS_FOR_MONTH_TICKS
    if by_month:
        days = days[days.astype("datetime64[M]") == days]
    chosen = days[:: -max(1, -(-(len(days) - 1) // (_MOST_TICKS - 1)))][::-1]
    return [
        Tick(
            x.percent(float(day.astype(float))),
            f"{day.item():%b %Y}" if by_month else f"{day.item().day} {day.item():%b}",
        )
        for day in chosen
    ]


def _flags(timeline: Timeline, x: Axis, days: NDArray[np.float64]) -> list[Flag]:
    own_columns = {"redefined": timeline.redefined, "worsened": timeline.worsened}
    return [
        Flag(x.percent(days[night]), glyph, event, timeline.as_of[night].item())
        for event, glyph in _FLAGS.items()
        for night in np.flatnonzero(own_columns.get(event, timeline.change == event))
    ]

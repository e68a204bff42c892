"""News of metrics: one breaks, gets much worse, recovers, or can't be checked."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self

import numpy as np

from aavalid.alerts.debounce import has_ended_since, is_unconfirmed
from aavalid.alerts.escaping import escaped, escaped_name, escaped_names
from aavalid.alerts.news import Announcement, Forget, Heading, News, NewsKey, Story, Told, is_unheard
from aavalid.history.episodes import NIGHTS_TO_CONFIRM, Recovery, incident_of, record_text, recovery
from aavalid.history.snapshot import Series, Snapshot
from aavalid.history.upgrades import previous_rules_verdict
from aavalid.messages import wording
from aavalid.messages.descriptions import describe, pending_change
from aavalid.messages.page_names import page_path
from aavalid.messages.remedies import advice
from aavalid.messages.tracked import cause_name, upgrade_clause
from aavalid.model.results import severity
from aavalid.model.tracked import TrackedResult


@dataclass(frozen=True, kw_only=True)
class SeriesNews(News):
    series: Series
    result: TrackedResult
    recovery: Recovery | None = None

    @property
    def incident(self) -> Hashable:
        if self.recovery and self.recovery.upgrade:
            return self.recovery.upgrade
        return incident_of(self.result, self.series.definition.source), self.recovery

    @property
    def rank(self) -> tuple[Any, ...]:
        return severity(self.result)

    def story(self, subjects: Sequence[Sequence[Self]]) -> Story:
        result, opening = self.result, self._opening(is_one=len(subjects) == 1)
        if len(subjects) == 1:
            brief = f"{opening}: {escaped_name(result.metric if result.is_unchecked else _name(self))}"
            opening = brief if self.heading is Heading.REJUDGED else opening  # No sentence below names it.
        else:
            brief = opening = f"{opening}: {self._together(subjects)}"
        sentences = [escaped(sentence) for sentence in self._sentences()]
        if not result.is_unchecked and self.heading is not Heading.REJUDGED:
            if others := subjects[0][1:]:
                sentences.append(f"Also {escaped_names([_name(item) for item in others])}.")
            sentences += [record_text(self.series.timeline), escaped(f"Checked: {describe(result)}.")]
        return Story(brief, " ".join(filter(None, [f"{opening}.", *sentences])), page_path(result.metric))

    def _opening(self, *, is_one: bool) -> str:
        result = self.result
        if self.heading is Heading.WORSE:
            return f"Worse since {result.as_of}"
        if self.heading is Heading.REJUDGED:
            return "No longer counted as broken"
        if result.onset == "new":
            return f"Broken at {'its' if is_one else 'their'} first check, on {result.broken_since}"
        if result.onset == "rejudged":
            return f"Found broken by the upgrade, on {result.broken_since}"
        return f"Broken since {result.broken_since}" if result.broken_since else self.heading.value[0].capitalize()

    def _sentences(self) -> list[str]:
        """They leave out the effect of peeking, which has an alert of its own."""
        result = self.result.without_peeking()
        if self.recovery and self.recovery.upgrade:
            return [f"That is only because {self.recovery.upgrade}."]
        if self.recovery:
            return [wording.headline(result), self.recovery.text, pending_change(result.analysis) or ""]
        parts = [wording.headline(result), wording.explanation(result), advice(result), *wording.notes(result)]
        if result.acknowledged_until:
            parts.append(f"Its acknowledgement ran out on {result.acknowledged_until}.")
        return parts

    def _together(self, subjects: Sequence[Sequence[Self]]) -> str:
        sources = {own[0].series.definition.source for own in subjects}
        of_source = f" of the source {escaped_name(min(sources))}" if len(sources) == 1 else ""
        cause = self.result.cause if self.result.broken_since else None
        why = f", for one cause, {cause_name(cause)}" if cause else ""
        return f"{len(subjects):,} metrics{of_source}{why} ({escaped_names([own[0].subject for own in subjects])})"


def episode_news(snapshot: Snapshot, told: Told) -> Iterator[News]:
    for series in snapshot.series:
        if (result := series.judged) is None:
            continue
        key = _key("broken", result)
        if result.broken_since:
            if _is_start_unheard(series, result, snapshot.as_of, told):
                heading = Heading.BROKEN if result.broken_since == snapshot.as_of else Heading.STILL_BROKEN
                yield _news(snapshot, key, heading, series, result)
        elif key in told:
            ended = recovery(series, told[key].as_of)
            if _was_replaced_after_upgrade(series, result, told[key]):
                ended = replace(ended, upgrade=upgrade_clause(result))
            if ended.rejudged or ended.valid_nights >= NIGHTS_TO_CONFIRM:
                heading = Heading.REJUDGED if ended.rejudged else Heading.RECOVERED
                yield _news(snapshot, key, heading, series, result, ended)


def worsenings(snapshot: Snapshot, told: Told) -> Iterator[News]:
    """Only for a channel that was told of the episode before it got worse. Any other gets the episode's start."""
    for series in snapshot.series:
        worse, judged = series.last_worsened, series.judged
        if not (worse and judged) or judged.is_acknowledged(snapshot.as_of):
            continue
        start, key = told.get(_key("broken", worse)), _key("worsened", worse)
        if start is None or start.as_of >= worse.night or _is_start_unheard(series, judged, snapshot.as_of, told):
            continue
        if is_unheard(key, told) or told[key].as_of < worse.night:
            yield _news(snapshot, key, Heading.WORSE, series, worse)


def failures(snapshot: Snapshot, told: Told) -> Iterator[News | Forget]:
    failing = {_key("failing", series.latest) for series in snapshot.series if series.latest.is_unchecked}
    for series in snapshot.series:
        key = _key("failing", series.latest)
        if key not in failing:
            if key in told:
                yield Forget(key)
        elif not key.segment or key._replace(segment="") not in failing:  # Segments fail with their metric.
            has_run_since = key in told and series.judged is not None and series.judged.night >= told[key].as_of
            if is_unheard(key, told) or has_run_since:
                yield _news(snapshot, key, Heading.NOT_CHECKED, series, series.latest)


def _is_start_unheard(series: Series, result: TrackedResult, today: date, told: Told) -> bool:
    if result.is_acknowledged(today):
        return False
    heard = told.get(_key("broken", result))
    if heard and not heard.delivered:
        return True
    return (not heard or has_ended_since(series.timeline, heard.as_of)) and not is_unconfirmed(series.timeline, result)


def _was_replaced_after_upgrade(series: Series, result: TrackedResult, heard: Announcement) -> bool:
    """Whether a newer release ran the announced night again, and found no episode where the older one still may."""
    is_that_night = series.timeline.as_of == np.datetime64(heard.as_of)
    return (
        heard.rules_version < result.rules_version
        and bool(np.isnat(series.timeline.broken_since[is_that_night]).all())
        and previous_rules_verdict(result) != result.metric_verdict
    )


def _news(
    snapshot: Snapshot,
    key: NewsKey,
    heading: Heading,
    series: Series,
    result: TrackedResult,
    ended: Recovery | None = None,
) -> SeriesNews:
    return SeriesNews(
        key=key,
        as_of=result.night,
        heading=heading,
        subject=key.metric,
        owner=snapshot.listings[key.metric].owner,
        is_end=ended is not None,
        series=series,
        result=result,
        recovery=ended,
    )


def _key(kind: str, result: TrackedResult) -> NewsKey:
    return NewsKey(kind, result.catalog_metric, result.segment or "", result.split)


def _name(item: SeriesNews) -> str:
    return f"{item.result.metric} at {item.result.split}"

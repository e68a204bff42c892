"""An episode runs from the night on which a metric breaks until it is valid again."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from numpy.typing import NDArray

from aavalid.history.snapshot import Series, Timeline
from aavalid.messages.edits import edits_listed
from aavalid.messages.formats import counted
from aavalid.messages.tracked import upgrade_clause
from aavalid.model.rates import BROKEN_VERDICTS
from aavalid.model.tracked import Edit, Onset, TrackedResult

NIGHTS_TO_CONFIRM = 3
"""Windows overlap and simulations are noisy, so one or two nights across a limit prove little."""
RECORD_NIGHTS = 90


@dataclass(frozen=True, kw_only=True)
class Episode:
    first: date
    onset: Onset
    nights: int
    """The number of nights on which it was judged, borderline ones included."""
    broken_nights: int
    recovered: date | None
    """The night on which it ended."""
    rejudged: bool
    """An upgrade of aavalid ended it."""


@dataclass(frozen=True)
class Recovery:
    valid_nights: int
    edits: tuple[Edit, ...]
    upgrade: str | None = None
    """Where an upgrade of aavalid ended the episode, so that nothing has recovered: a clause that says how."""

    @property
    def rejudged(self) -> bool:
        return self.upgrade is not None

    @property
    def text(self) -> str:
        if self.upgrade:
            return f"It no longer counts as broken, only because {self.upgrade}."
        why = (
            f"Its definition changed: {edits_listed(self.edits)}"
            if self.edits
            else "The data changed; its definition did not"
        )
        return f"It has had {counted(self.valid_nights, 'valid night')} since it was broken. {why}."


def incident_of(result: TrackedResult, source: str) -> Hashable:
    """A key that is equal for metrics with the same fault, so that the alerts and the report group them."""
    if result.suspect:
        return result.as_of, source, result.shortfall and (result.shortfall.of, result.shortfall.segment)
    if result.is_unchecked:
        return result.as_of, result.reason
    if result.broken_since is None:
        return source, result.edits
    has_cause = result.cause not in (None, "unknown")
    began = "worsened" if result.worsened else (result.broken_since, result.onset)
    return source, began, result.cause, None if has_cause else result.key.metric


def episodes(timeline: Timeline) -> list[Episode]:
    """Oldest first."""
    found, is_broken, ends = [], _broken_nights(timeline), np.flatnonzero(_ends(timeline)).tolist()
    starts = np.flatnonzero(timeline.broken_since == timeline.as_of).tolist()
    for start, end in zip(starts, [*ends, None], strict=False):
        in_episode = timeline.broken_since == timeline.as_of[start]
        episode = Episode(
            first=timeline.as_of[start].item(),
            onset=timeline.change[start].item(),
            nights=int(in_episode.sum()),
            broken_nights=int((in_episode & is_broken).sum()),
            recovered=None if end is None else timeline.as_of[end].item(),
            rejudged=end is not None and timeline.change[end].item() == "rejudged",
        )
        found.append(episode)
    return found


def record_text(timeline: Timeline) -> str:
    """Such as 'Invalid in 17 of its last 65 checks.' Errors and suspect loads don't count.

    Nor do nights before an upgrade that changed the series' standing, since they were judged by other rules.
    """
    since = max(np.flatnonzero(timeline.change == "rejudged"), default=0)
    verdicts = timeline.verdict[since:][timeline.judged[since:]][-RECORD_NIGHTS:].tolist()
    if len(verdicts) < 2:
        return ""
    told = [verdict for verdict in BROKEN_VERDICTS if verdict in verdicts] or [verdicts[-1]]
    count = sum(map(verdicts.count, told))
    return f"{' or '.join(told).capitalize()} in {count} of its last {len(verdicts)} checks."


def recovery(series: Series, since: date = date.min) -> Recovery:
    """What followed the last broken night, as far as it lies on or after `since`."""
    timeline = series.timeline
    broken = timeline.as_of[_broken_nights(timeline)]
    first = max(since, broken[-1].item() + timedelta(days=1)) if len(broken) else since
    is_after = timeline.as_of >= np.datetime64(first)
    valid = timeline.judged & (timeline.verdict == "valid") & is_after
    edits = [edit for redefined in series.redefinitions if redefined.as_of >= first for edit in redefined.edits]
    is_rejudged = (is_after & (timeline.change == "rejudged")).any()
    return Recovery(
        int(valid.sum()), tuple(edits), upgrade_clause(series.judged or series.latest) if is_rejudged else None
    )


def _broken_nights(timeline: Timeline) -> NDArray[np.bool_]:
    return np.isin(timeline.verdict, BROKEN_VERDICTS) & timeline.judged


def _ends(timeline: Timeline) -> NDArray[np.bool_]:
    return np.isin(timeline.change, ["recovered", "rejudged"]) & np.isnat(timeline.broken_since)

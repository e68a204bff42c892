"""An episode runs from the night on which a metric breaks until it is valid again."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import date

import numpy as np

from aavalid.history.snapshot import Series, Timeline
from aavalid.messages.edits import edits_listed
from aavalid.messages.wording import counted
from aavalid.model.results import BROKEN_VERDICTS
from aavalid.model.tracked import Edit, TrackedResult

NIGHTS_TO_CONFIRM = 3
"""Windows overlap and simulations are noisy, so one or two nights across a limit prove little."""
RECORD_NIGHTS = 90


@dataclass(frozen=True)
class Episode:
    first: date
    broken_nights: int
    recovered: date | None


@dataclass(frozen=True)
class Recovery:
    valid_nights: int
    edits: tuple[Edit, ...]

    @property
    def text(self) -> str:
        why = (
            f"Its definition changed: {edits_listed(self.edits)}"
            if self.edits
            else "The data changed; its definition did not"
        )
        return f"It has had {counted(self.valid_nights, 'valid night')} since it was broken. {why}."


def is_acknowledged(result: TrackedResult, day: date) -> bool:
    """Whether the result's episode is quiet on that day. One that began after the acknowledgement never is."""
    return result.acknowledged_until is not None and day <= result.acknowledged_until


def incident_of(result: TrackedResult, source: str) -> Hashable:
    """Equal for metrics that are in one trouble together, which the alerts and the report then tell once."""
    if result.is_unchecked:
        return result.as_of, (source, None) if result.suspect else (None, result.reason)
    if result.broken_since is None:
        return source, result.edits
    has_cause = result.cause not in (None, "unknown")
    return source, result.broken_since, result.cause, None if has_cause else result.key.metric


def episodes(timeline: Timeline) -> list[Episode]:
    """Oldest first."""
    starts = timeline.broken_since[np.isin(timeline.verdict, BROKEN_VERDICTS) & timeline.judged]
    ends = [*timeline.as_of[timeline.change == "recovered"].tolist(), None]
    firsts, counts = np.unique(starts, return_counts=True)
    return [Episode(*episode) for episode in zip(firsts.tolist(), counts.tolist(), ends, strict=False)]


def record_text(timeline: Timeline) -> str:
    """Such as 'Invalid on 17 of the last 65 nights.' Errors and suspect loads don't count."""
    verdicts = timeline.verdict[timeline.judged][-RECORD_NIGHTS:].tolist()
    if len(verdicts) < 2:
        return ""
    told = [verdict for verdict in BROKEN_VERDICTS if verdict in verdicts] or [verdicts[-1]]
    count = sum(map(verdicts.count, told))
    return f"{' or '.join(told).capitalize()} on {count} of the last {len(verdicts)} nights."


def recovery(series: Series, since: date = date.min) -> Recovery:
    """What followed the last broken night, as far as it lies on or after `since`."""
    timeline = series.timeline
    broken = timeline.as_of[np.isin(timeline.verdict, BROKEN_VERDICTS) & timeline.judged]
    first = max(since, (broken[-1] + 1).item()) if len(broken) else since
    valid = timeline.judged & (timeline.verdict == "valid") & (timeline.as_of >= np.datetime64(first))
    edits = [edit for redefined in series.redefinitions if redefined.as_of >= first for edit in redefined.edits]
    return Recovery(int(valid.sum()), tuple(edits))

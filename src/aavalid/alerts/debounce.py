"""When a change is too fresh to announce. A rate that hovers at a limit crosses it back and forth by chance."""

from datetime import date
from itertools import groupby

import numpy as np

from aavalid.history.episodes import NIGHTS_TO_CONFIRM
from aavalid.history.error_size import error_size
from aavalid.history.snapshot import Timeline
from aavalid.model.rates import BROKEN_VERDICTS
from aavalid.model.tracked import TrackedResult

_NEAR_THE_LIMIT = 1.5  # An error size. Under the default limits it is 8.75% false positives.


def is_unconfirmed(timeline: Timeline, result: TrackedResult) -> bool:
    """Whether a long-borderline metric has only just crossed the limit, and has not yet stayed there."""
    in_episode = timeline.as_of >= np.datetime64(result.broken_since)
    before = timeline.verdict[timeline.judged & ~in_episode][-NIGHTS_TO_CONFIRM:].tolist()
    since = timeline.verdict[timeline.judged & in_episode].tolist()
    longest = max(len(list(nights)) for is_broken, nights in groupby(since, BROKEN_VERDICTS.__contains__) if is_broken)
    return (
        before == ["borderline"] * NIGHTS_TO_CONFIRM
        and longest < NIGHTS_TO_CONFIRM
        and not timeline.redefined[in_episode].any()
        and error_size(result).size <= _NEAR_THE_LIMIT
    )


def has_ended_since(timeline: Timeline, day: date) -> bool:
    """Whether the incident that was announced on that day is over. A relapse before its end is part of it."""
    since = timeline.judged & (timeline.as_of >= np.datetime64(day))
    if (since & (timeline.change == "rejudged") & np.isnat(timeline.broken_since)).any():
        return True
    stretches = groupby(timeline.verdict[since].tolist(), BROKEN_VERDICTS.__contains__)
    return any(list(nights).count("valid") >= NIGHTS_TO_CONFIRM for _, nights in stretches)

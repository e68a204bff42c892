"""When a change is too fresh to announce. A rate that hovers at a limit crosses it back and forth by chance."""

from datetime import date
from itertools import groupby

import numpy as np

from aavalid.history.episodes import NIGHTS_TO_CONFIRM
from aavalid.history.snapshot import Timeline
from aavalid.model.results import BROKEN_VERDICTS
from aavalid.model.tracked import TrackedResult


def is_unconfirmed(timeline: Timeline, result: TrackedResult) -> bool:
    """Whether a long-borderline metric has only edged over the limit, and has not yet stayed there."""
    in_episode = timeline.as_of >= np.datetime64(result.broken_since)
    before = timeline.verdict[timeline.judged & ~in_episode][-NIGHTS_TO_CONFIRM:].tolist()
    since = timeline.verdict[timeline.judged & in_episode].tolist()
    longest = max(len(list(nights)) for is_broken, nights in groupby(since, BROKEN_VERDICTS.__contains__) if is_broken)
    return (
        before == ["borderline"] * NIGHTS_TO_CONFIRM
        and longest < NIGHTS_TO_CONFIRM
        and not timeline.redefined[in_episode].any()
        and _is_near_the_limits(result)
    )


def has_recovered_since(timeline: Timeline, day: date) -> bool:
    """Whether an incident has ended since then. A relapse before its end is part of it."""
    verdicts = timeline.verdict[timeline.judged & (timeline.as_of >= np.datetime64(day))].tolist()
    stretches = groupby(verdicts, BROKEN_VERDICTS.__contains__)
    return any(list(nights).count("valid") >= NIGHTS_TO_CONFIRM for _, nights in stretches)


def _is_near_the_limits(result: TrackedResult) -> bool:
    """No measure is further past its invalid limit than the borderline band is wide."""
    if result.false_positive_rate is None:
        return False
    limits = result.limits
    measures = [(result.false_positive_rate / result.alpha, limits.valid_rate, limits.invalid_rate)]
    if result.analysis.is_two_sided:
        for rate in (result.lower_rate, result.higher_rate):
            measures.append((2 * (rate or 0) / result.alpha, limits.valid_direction, limits.invalid_direction))
    if result.ks_distance is not None:
        measures.append((result.ks_distance, (0, limits.valid_ks), (0, limits.invalid_ks)))
    is_ceiling = result.analysis.promise == "at_most_alpha"
    return all(
        (is_ceiling or value >= 2 * invalid[0] - valid[0]) and value <= 2 * invalid[1] - valid[1]
        for value, valid, invalid in measures
    )

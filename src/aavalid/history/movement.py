"""What changed in the data between two nights."""

from aavalid.model.results import Movement, Result

_NOTABLE_RATIO = 1.25


def what_moved(before: Result, now: Result) -> tuple[Movement, ...]:
    """The properties that changed by a quarter or more."""
    if before.evidence is None or now.evidence is None or not before.ids or not now.ids:
        return ()
    old, new = before.evidence, now.evidence
    movements = [
        (Movement("ids", before.ids, now.ids), _differ(before.ids, now.ids)),
        (
            Movement("zero_share", old.zero_share, new.zero_share),
            # From 99% to 99.9% zeros is a small step in the share, and a tenth of the events.
            _differ(1 - old.zero_share, 1 - new.zero_share) or abs(old.zero_share - new.zero_share) >= 0.1,
        ),
        (
            Movement("largest_value", old.largest_value, new.largest_value),
            _differ(old.largest_value, new.largest_value),
        ),
        (
            Movement("skewness", old.skewness, new.skewness),
            _differ(old.skewness, new.skewness) and abs(old.skewness - new.skewness) >= 0.5,
        ),
    ]
    return tuple(movement for movement, is_notable in movements if is_notable)


def _differ(before: float, now: float) -> bool:
    smaller, larger = sorted([abs(before), abs(now)])
    return before * now < 0 or (larger > 0 and larger >= _NOTABLE_RATIO * smaller)

"""What changed in the data between two nights."""

from dataclasses import dataclass

from aavalid.model.results import Result
from aavalid.model.tracked import Movement

NOTABLE_RATIO = 1.25  # Smaller moves happen between any two windows.
_NOTABLE_ZERO_SHARE = 0.1
NOTABLE_SKEWNESS = 0.5  # Near zero, any move is a large ratio.


@dataclass(frozen=True)
class RawShape:
    """The data before any cap, transform or covariate."""

    mean: float
    largest_value: float
    zero_share: float
    skewness: float


def raw_shape(result: Result) -> RawShape | None:
    """Format 1 stored only what the test saw, which is raw only if nothing was adjusted."""
    evidence, analysis = result.evidence, result.analysis
    if evidence is None:
        return None
    if evidence.raw_mean is not None and evidence.raw_skewness is not None:
        return RawShape(evidence.raw_mean, evidence.largest_value, evidence.zero_share, evidence.raw_skewness)
    if analysis.is_capped or analysis.transform or analysis.covariates:
        return None
    return RawShape(evidence.mean, evidence.largest_value, evidence.zero_share, evidence.skewness)


def what_moved(before: Result, now: Result) -> tuple[Movement, ...]:
    """The properties of the raw data that changed by a quarter or more."""
    if not before.ids or not now.ids:
        return ()
    movements = [(Movement("ids", before.ids, now.ids), _differ(before.ids, now.ids))]
    if (old := raw_shape(before)) and (new := raw_shape(now)):
        movements += [
            (
                Movement("zero_share", old.zero_share, new.zero_share),
                # From 99% to 99.9% zeros is a small step in the share, and a tenth of the events.
                _differ(1 - old.zero_share, 1 - new.zero_share)
                or abs(old.zero_share - new.zero_share) >= _NOTABLE_ZERO_SHARE,
            ),
            (
                Movement("largest_value", old.largest_value, new.largest_value),
                _differ(old.largest_value, new.largest_value),
            ),
            (
                Movement("skewness", old.skewness, new.skewness),
                _differ(old.skewness, new.skewness) and abs(old.skewness - new.skewness) >= NOTABLE_SKEWNESS,
            ),
        ]
    return tuple(movement for movement, is_notable in movements if is_notable)


def _differ(before: float, now: float) -> bool:
    smaller, larger = sorted([abs(before), abs(now)])
    return before * now < 0 or (larger > 0 and larger >= NOTABLE_RATIO * smaller)

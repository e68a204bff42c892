"""A result as users see it: what the simulation found, and what history says of it."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, Self

from aavalid.model.remedies import Remedy
from aavalid.model.results import Cause, Result

Change = Literal["new", "regressed", "still_broken", "recovered", "drifting", "steady", "rejudged"]
"""`rejudged` takes the place of `regressed` and `recovered` where an upgrade of aavalid alone is the reason."""
Onset = Literal["new", "regressed", "rejudged"]

FEWEST_WINDOWS = 3
"""The windows that a long run needs. With fewer, one broken window says no more than its own night did."""


@dataclass(frozen=True)
class Movement:
    """How one property of the data differs from an earlier night."""

    name: Literal["ids", "zero_share", "largest_value", "skewness"]
    before: float
    now: float


@dataclass(frozen=True)
class Edit:
    """One key of a metric's definition that changed. None is its default; SQL is named, and not quoted."""

    key: str
    before: str | None = None
    now: str | None = None


@dataclass(frozen=True)
class Shortfall:
    """Why a load is suspect: a count of IDs that is far below its usual one."""

    of: Literal["source", "values", "nonzero", "segment", "missing_segment"]
    """What is short: the IDs that loaded, those with a value, those not at zero, a segment, or one that is gone."""
    ids: int
    usual_ids: int
    segment: str | None = None


@dataclass(frozen=True, kw_only=True)
class Worsening:
    """The earlier night of an episode that tonight is much worse than."""

    as_of: date
    cause: Cause | None
    false_positive_rate: float | None
    has_new_cause: bool
    """Otherwise the cause is the same, and the error has at least doubled."""
    was_earlier_release: bool = False
    """That night was judged by another release of aavalid, whose causes may differ."""


@dataclass(frozen=True, kw_only=True)
class LongRun:
    """A series over stored windows that don't overlap, back from this night, under this night's definition."""

    windows: int
    broken_windows: int
    conservative_windows: int = 0
    """Those of the broken windows in which the test only lost power."""
    false_positive_rate: float | None
    lower_rate: float | None
    higher_rate: float | None
    """Means over the windows that could be tested. Where the team peeks, they are the last look's."""
    is_broken: bool = False
    """There are enough windows to tell, and the broken ones put a mean rate above its valid limit."""
    remedy: Remedy | None = None
    remedy_as_of: date | None = None
    """Where it is broken in the long run: the first remedy of its worst window, and that window's date."""


@dataclass(frozen=True, kw_only=True)
class TrackedResult(Result):
    """The field names are part of the public contract. With no history, they are all None."""

    change: Change | None = None
    redefined: bool | None = None
    broken_since: date | None = None
    onset: Onset | None = None
    """During an episode, the `change` of its first night. `new` means that it was broken at its first check."""
    worsened: bool | None = None
    worsened_from: Worsening | None = None
    long_run: LongRun | None = None
    suspect: bool | None = None
    """The load may be partial, so the night is not judged."""
    shortfall: Shortfall | None = None
    acknowledged_until: date | None = None
    """Set where the catalog's acknowledgement was written for this episode."""
    moved: tuple[Movement, ...] | None = None
    """During an episode, how the data differs from the last valid night, or from the night of `worsened_from`."""
    edits: tuple[Edit, ...] | None = None
    """How the definition changed: during an episode since the night of `moved`, and else since the night before."""

    @classmethod
    def of(cls, result: Result) -> Self:
        return result if isinstance(result, cls) else cls(**vars(result))

    @property
    def night(self) -> date:
        """`as_of`, which every stored result has."""
        assert self.as_of is not None
        return self.as_of

    @property
    def starts_episode(self) -> bool:
        return self.broken_since is not None and self.broken_since == self.as_of

    @property
    def is_broken_in_long_run(self) -> bool:
        """It is not broken tonight, but it is over its past windows."""
        return self.broken_since is None and self.long_run is not None and self.long_run.is_broken

    @property
    def is_unchecked(self) -> bool:
        return self.verdict == "error" or bool(self.suspect)

    def is_acknowledged(self, day: date) -> bool:
        """Whether its episode is quiet on that day. One that began after the acknowledgement never is."""
        return self.acknowledged_until is not None and day <= self.acknowledged_until

    def acknowledgement_ran_out(self, day: date) -> bool:
        return self.acknowledged_until is not None and self.acknowledged_until < day

    @property
    def is_flagged(self) -> bool:
        """It broke or got much worse on this night, and no one has acknowledged it."""
        is_news = self.starts_episode or bool(self.worsened)
        return is_news and self.as_of is not None and not self.is_acknowledged(self.as_of)

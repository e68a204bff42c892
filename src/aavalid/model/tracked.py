"""A result as users see it: what the simulation found, and what history says of it."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, Self

from aavalid.model.results import Result

Change = Literal["new", "regressed", "still_broken", "recovered", "drifting", "steady"]


@dataclass(frozen=True)
class Movement:
    """How one property of the data differs from the last valid night."""

    name: Literal["ids", "zero_share", "largest_value", "skewness"]
    before: float
    now: float


@dataclass(frozen=True)
class Edit:
    """One key of a metric's definition that changed. None is its default; SQL is named, and not quoted."""

    key: str
    before: str | None = None
    now: str | None = None


@dataclass(frozen=True, kw_only=True)
class TrackedResult(Result):
    """The field names are part of the public contract. With no history, they are all None."""

    change: Change | None = None
    redefined: bool | None = None
    broken_since: date | None = None
    suspect: bool | None = None
    acknowledged_until: date | None = None
    """Set where the catalog's acknowledgement was written for this episode."""
    moved: tuple[Movement, ...] | None = None
    edits: tuple[Edit, ...] | None = None
    """How the definition changed: during an episode since the last valid night, and else since the night before."""

    @classmethod
    def of(cls, result: Result) -> Self:
        return result if isinstance(result, cls) else cls(**vars(result))

    @property
    def starts_episode(self) -> bool:
        return self.broken_since is not None and self.broken_since == self.as_of

    @property
    def is_unchecked(self) -> bool:
        return self.verdict == "error" or bool(self.suspect)

"""What a result is about. Labels are made for display, and are never parsed back."""

from dataclasses import dataclass

from aavalid.model.splits import Comparison


@dataclass(frozen=True)
class Segment:
    column: str
    level: str

    @property
    def label(self) -> str:
        return f"{self.column}={self.level}"


@dataclass(frozen=True)
class SeriesKey:
    """One metric, or one segment of it, at one comparison of arms: what history follows from night to night."""

    metric: str
    """The name in the catalog."""
    segment: Segment | None
    comparison: Comparison

    @property
    def name(self) -> str:
        """Such as 'revenue[country=UK]'."""
        return f"{self.metric}[{self.segment.label}]" if self.segment else self.metric

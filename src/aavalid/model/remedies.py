"""A proven change of settings."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """A change of settings that came out valid, and did so again on fresh replicates."""

    description: str
    """An instruction in lower case, such as 'cap at p99'."""
    settings: dict[str, Any]
    """Keyword arguments for `validate`, to lay over the metric's own."""
    yaml: str
    """The same settings as lines for the catalog."""
    false_positive_rate: float
    lower_rate: float
    higher_rate: float
    ks_distance: float | None
    simulations: int
    removed_share: float | None = None
    """The share of the metric's total that a cap removes."""
    ratio_change: float | None = None
    """How far a cap moves a ratio, relative to what it was."""
    detectable_lift: float | None = None
    detectable_lift_change: float | None = None
    """Relative to the metric as it is: -0.4 means that the detectable lift is 40% smaller."""
    changes_question: bool = False
    extrapolated: bool = False

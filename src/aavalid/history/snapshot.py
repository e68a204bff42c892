"""History as it stood on one date: everything that the report and the alerts read."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aavalid.model.alerting import Acknowledgement
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.grouping import grouped
from aavalid.model.splits import Comparison, Split
from aavalid.model.tracked import Edit, TrackedResult


@dataclass(frozen=True)
class Definition:
    """What a result was computed from. The SQL is as the user wrote it, without its comments."""

    source: str
    sql: str
    window_days: int | None
    fingerprint: str
    """Equal for equal SQL (spacing aside) and equal keys."""
    population_sql: str | None = None
    metric_keys: dict[str, Any] = field(default_factory=dict)
    source_keys: dict[str, Any] | None = None
    """Format 1 didn't store them."""


@dataclass(frozen=True, kw_only=True)
class Listing:
    """What the catalog says of a metric, apart from its definition."""

    name: str
    owner: str | None = None
    tags: tuple[str, ...] = ()
    description: str | None = None
    acknowledged: Acknowledgement | None = None
    splits: tuple[Split, ...] = ()
    segments: tuple[str, ...] = ()
    platform_id: str | None = None

    @property
    def comparisons(self) -> list[Comparison]:
        return [comparison for split in self.splits for comparison in split.comparisons]


@dataclass(frozen=True)
class Timeline:
    """One entry per stored night, oldest first. Rates are NaN, and text is '', where they don't apply.

    Verdicts and rates are the metric's own: where the team peeks, those of the last look.
    """

    as_of: NDArray[np.datetime64]
    verdict: NDArray[np.str_]
    change: NDArray[np.str_]
    broken_since: NDArray[np.datetime64]
    redefined: NDArray[np.bool_]
    worsened: NDArray[np.bool_]
    suspect: NDArray[np.bool_]
    judged: NDArray[np.bool_]
    false_positive_rate: NDArray[np.float64]
    rate_low: NDArray[np.float64]
    rate_high: NDArray[np.float64]
    lower_rate: NDArray[np.float64]
    higher_rate: NDArray[np.float64]
    reason: NDArray[np.object_]
    """Why a night was not judged."""


@dataclass(frozen=True)
class Redefinition:
    as_of: date
    edits: tuple[Edit, ...]
    before: TrackedResult
    """The last result of the earlier definition."""


@dataclass(frozen=True)
class Series:
    """One metric at one split. Results have their change fields filled in, and no draws."""

    latest: TrackedResult
    """The newest result, which may be an error or suspect."""
    judged: TrackedResult | None
    """The newest result that is neither."""
    last_valid: TrackedResult | None
    """The newest valid result before `judged`."""
    definition: Definition
    timeline: Timeline
    redefinitions: tuple[Redefinition, ...] = ()
    failed_rerun: TrackedResult | None = None
    """A later run of the date of `latest` that failed, and so didn't replace it."""
    last_worsened: TrackedResult | None = None
    """The newest result of the open episode that is `worsened`."""
    pending_edits: tuple[Edit, ...] = ()
    """How today's catalog differs from the definition of `judged`, such as by a fix that awaits its first night."""


@dataclass(frozen=True)
class StoredExperiment:
    latest: ExperimentResult
    """The newest check, which may be an error."""
    checked: ExperimentResult | None
    """The newest check that is not."""
    findings_since: dict[str, date]
    """The first night of each key that its `findings` have ever had."""


@dataclass(frozen=True)
class Snapshot:
    as_of: date
    series: tuple[Series, ...]
    """In the catalog's order, without the metrics, splits and segment levels that have left."""
    listings: dict[str, Listing]
    """The catalog's metrics as they stood."""
    departed: tuple[TrackedResult, ...] = ()
    """The last result of each series that has left."""
    retired: dict[str, date] = field(default_factory=dict)
    """Metrics that have left the catalog, with the date on which each was last checked."""
    retired_listings: dict[str, Listing] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    """Today's name for each earlier one."""
    is_past: bool = False
    experiments: tuple[StoredExperiment, ...] = ()
    """In order of name, finished ones included."""

    @cached_property
    def replaced_splits(self) -> dict[str, list[TrackedResult]]:
        """By metric: the last result of each split that the catalog no longer lists for it."""
        replaced = (result for result in self.departed if result.key.metric in self.listings and not result.segment)
        return grouped(replaced, lambda result: result.key.metric)

    @cached_property
    def earlier_names(self) -> dict[str, list[str]]:
        return grouped(self.renamed, lambda earlier: self.renamed[earlier])

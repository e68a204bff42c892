"""Each metric's state at each split, on the date of the page."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Literal

import numpy as np

from aavalid.history.episodes import NIGHTS_TO_CONFIRM, Recovery, recovery
from aavalid.history.snapshot import Listing, Series, Snapshot
from aavalid.messages.page_names import page_path
from aavalid.model.alerting import Acknowledgement
from aavalid.model.grouping import grouped
from aavalid.model.results import severity
from aavalid.model.series import SeriesKey
from aavalid.model.tracked import Edit, TrackedResult
from aavalid.stats.limits import Verdict

State = Verdict | Literal["suspect", "unchecked"]
_REPLACED_SPLIT_IS_NEWS = timedelta(days=28)


@dataclass(frozen=True, kw_only=True)
class Check:
    """One metric, or one of its segments, at one split."""

    key: SeriesKey
    listing: Listing
    as_of: date
    """The page's date."""
    stale_after_days: int
    series: Series | None = None
    """None if it was never checked."""
    fault: TrackedResult | None = None
    """An error or a suspect load that is newer than the verdict. A segment shares its metric's."""
    replaced_splits: Sequence[TrackedResult] = ()
    """The last result of each split that the catalog no longer lists for the metric."""

    @property
    def name(self) -> str:
        return self.key.name

    @cached_property
    def split(self) -> str:
        return self.key.comparison.label

    @property
    def segment(self) -> str | None:
        return self.key.segment.label if self.key.segment else None

    @property
    def result(self) -> TrackedResult | None:
        """The newest result that is neither an error nor a suspect load."""
        return self.series.judged if self.series else None

    @cached_property
    def own_result(self) -> TrackedResult | None:
        """`result` at its last look alone. The report explains peeking once, for all metrics."""
        return self.result.without_peeking() if self.result else None

    @property
    def pending_edits(self) -> tuple[Edit, ...]:
        """How the catalog has changed since the verdict."""
        return self.series.pending_edits if self.series else ()

    @property
    def recently_replaced_splits(self) -> list[TrackedResult]:
        return [one for one in self.replaced_splits if one.as_of and self.as_of - one.as_of <= _REPLACED_SPLIT_IS_NEWS]

    @property
    def failed_rerun(self) -> TrackedResult | None:
        return self.series.failed_rerun if self.series else None

    @property
    def state(self) -> State:
        newest = self.fault or self.result
        return "unchecked" if newest is None else "suspect" if newest.suspect else newest.metric_verdict

    @property
    def age_days(self) -> int:
        return (self.as_of - self.result.as_of).days if self.result and self.result.as_of else 0

    @property
    def is_old(self) -> bool:
        """No run has tried it since its verdict, which is older than the page."""
        return self.age_days > 0 and not self.fault

    @property
    def is_stale(self) -> bool:
        return self.age_days > self.stale_after_days

    @property
    def is_current(self) -> bool:
        """Whether it was judged on the page's own date."""
        return self.result is not None and self.age_days == 0 and not self.fault

    @property
    def is_broken(self) -> bool:
        """A broken metric stays so through borderline nights, until it is valid."""
        return self.result is not None and self.result.broken_since is not None

    @property
    def acknowledged(self) -> Acknowledgement | None:
        return self.listing.acknowledged if self.result and self.result.is_acknowledged(self.as_of) else None

    @property
    def acknowledgement_ran_out(self) -> bool:
        return self.result is not None and self.result.acknowledgement_ran_out(self.as_of)

    @property
    def is_news(self) -> bool:
        return self.result is not None and self.result.is_flagged and self.is_current

    @cached_property
    def recovery(self) -> Recovery | None:
        """Set from its first valid night after an episode, until the night on which the alerts announce it."""
        if not (self.series and self.is_current) or self.is_broken:
            return None
        if not np.isin(self.series.timeline.change, ("recovered", "rejudged")).any():
            return None
        found = recovery(self.series)
        return found if self.state == "valid" and found.valid_nights <= NIGHTS_TO_CONFIRM else None

    @property
    def page(self) -> str:
        return page_path(self.name)

    @property
    def anchor(self) -> str:
        return "at-" + self.split.replace("/", "-").replace(" (", "-").removesuffix(")")

    @property
    def link(self) -> str:
        return f"{self.page}#{self.anchor}"


MetricChecks = list[Check]
"""Some or all of one metric's splits and segments, worst first."""


def all_checks(snapshot: Snapshot, stale_after_days: int) -> list[Check]:
    """Every stored series, and every split in the catalog that has none. The worst comes first."""
    stored = {series.latest.key: series for series in snapshot.series}
    listed = [
        SeriesKey(name, None, comparison)
        for name, listing in snapshot.listings.items()
        for comparison in listing.comparisons
    ]
    checks = [
        Check(
            key=key,
            listing=snapshot.listings[key.metric],
            as_of=snapshot.as_of,
            stale_after_days=stale_after_days,
            series=stored.get(key),
            replaced_splits=snapshot.replaced_splits.get(key.metric, ()),
            fault=_fault(stored.get(key), stored.get(SeriesKey(key.metric, None, key.comparison))),
        )
        for key in dict.fromkeys([*stored, *listed])
    ]
    return sorted(checks, key=_urgency)


def by_metric(checks: Iterable[Check]) -> list[MetricChecks]:
    return list(grouped(checks, lambda check: check.key.metric).values())


def _fault(series: Series | None, whole: Series | None) -> TrackedResult | None:
    """A source that fails leaves no result for the segments."""
    return next((one.latest for one in (whole, series) if one and one.latest.is_unchecked), None)


def _urgency(check: Check) -> tuple[object, ...]:
    result = check.result
    flawed = result is not None and result.metric_verdict != "valid"
    return (
        not check.is_news,
        not check.is_broken,
        check.acknowledged is not None,
        check.is_current,
        not flawed,
        severity(result) if result and flawed else (),
        check.name.casefold(),
        check.split,
    )

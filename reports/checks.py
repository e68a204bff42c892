"""Where each metric stands at each split, from the catalog and the history together."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from aavalid.history.episodes import is_acknowledged
from aavalid.history.snapshot import Series, Snapshot
from aavalid.messages.page_names import page_path
from aavalid.model.alerting import Acknowledgement
from aavalid.model.catalog import Catalog, Metric
from aavalid.model.results import Result, severity
from aavalid.stats.limits import Verdict

State = Verdict | Literal["suspect", "unchecked"]


@dataclass(frozen=True, kw_only=True)
class Check:
    """One metric, or one of its segments, at one split."""

    catalog_metric: str
    split: str
    metric: Metric
    series: Series | None = None
    """None if it was never checked."""
    stale: bool = False
    acknowledged: Acknowledgement | None = None

    @property
    def name(self) -> str:
        return self.series.latest.metric if self.series else self.catalog_metric

    @property
    def segment(self) -> str | None:
        return self.series.latest.segment if self.series else None

    @property
    def result(self) -> Result | None:
        """The verdict that stands."""
        return self.series.judged if self.series else None

    @property
    def fault(self) -> Result | None:
        """The newest result, if it is an error or a suspect load."""
        latest = self.series.latest if self.series else None
        return latest if latest and latest.is_unchecked else None

    @property
    def state(self) -> State:
        if not self.series:
            return "unchecked"
        return "suspect" if self.series.latest.suspect else self.series.latest.verdict

    @property
    def is_current(self) -> bool:
        return self.result is not None and not (self.fault or self.stale)

    @property
    def is_broken(self) -> bool:
        """A broken metric stays so through borderline nights, until it is valid."""
        return self.result is not None and (self.result.is_broken or self.result.broken_since is not None)

    @property
    def is_news(self) -> bool:
        return self.result is not None and self.result.starts_episode and self.is_current and not self.acknowledged

    @property
    def page(self) -> str:
        return page_path(self.name)

    @property
    def anchor(self) -> str:
        return "at-" + self.split.replace("/", "-").replace(" (", "-").removesuffix(")")

    @property
    def link(self) -> str:
        return f"{self.page}#{self.anchor}"


def all_checks(catalog: Catalog, snapshot: Snapshot) -> list[Check]:
    """Every stored series, and every split in the catalog that has none. The worst comes first."""
    checks = [_stored(catalog, snapshot.as_of, series) for series in snapshot.series]
    stored = {(check.name, check.split) for check in checks}
    checks += [
        Check(catalog_metric=name, split=comparison.label, metric=metric)
        for name, metric in catalog.metrics.items()
        for split in metric.splits
        for comparison in split.comparisons
        if (name, comparison.label) not in stored
    ]
    return sorted(checks, key=_urgency)


def _stored(catalog: Catalog, as_of: date, series: Series) -> Check:
    latest, judged = series.latest, series.judged
    metric = catalog.metrics[latest.catalog_metric]
    return Check(
        catalog_metric=latest.catalog_metric,
        split=latest.split,
        metric=metric,
        series=series,
        stale=judged is not None and (as_of - (judged.as_of or as_of)).days > catalog.stale_after_days,
        acknowledged=metric.acknowledged if judged and is_acknowledged(judged, as_of) else None,
    )


def _urgency(check: Check) -> tuple[object, ...]:
    result = check.result
    flawed = result is not None and result.verdict != "valid"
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

"""What the page of a metric, or of one of its segments, shows."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

from aavalid.history.catalog_reference import published_reference
from aavalid.history.definitions import definition_of, edits_between
from aavalid.history.snapshot import Definition, Snapshot
from aavalid.messages.edits import edits_listed
from aavalid.model.catalog import Catalog
from aavalid.model.grouping import grouped
from aavalid.model.tracked import TrackedResult
from aavalid.reports.checks import Check, MetricChecks
from aavalid.reports.equal_arms import with_equal_arms


@dataclass(frozen=True, kw_only=True)
class MetricPage:
    checks: list[Check]
    """One per split, worst first."""
    segments: list[MetricChecks]
    newest: TrackedResult | None
    definition: Definition | None
    """What the newest result was computed from, which the catalog may no longer say."""
    settings: dict[str, object]
    commands: dict[str, str]
    """Each command, by its purpose."""
    edited_since: str

    @property
    def worst(self) -> Check:
        return self.checks[0]

    @property
    def broken_segments(self) -> list[MetricChecks]:
        return [checks for checks in self.segments if checks[0].is_broken]

    @property
    def sections(self) -> list[list[Check]]:
        return with_equal_arms(self.checks, lambda check: None if check.fault else check.result)

    @property
    def window(self) -> tuple[date, date] | None:
        """Both days are included."""
        end = (self.newest and self.newest.as_of) or self.worst.as_of
        days = self.definition and self.definition.window_days
        return (end - timedelta(days=days), end - timedelta(days=1)) if days else None


@dataclass(frozen=True)
class GonePage:
    """A notice at the address of something renamed or retired, so that links in old alerts still work."""

    name: str
    successor: str | None = None
    last_checked: date | None = None
    parent: str | None = None
    """For a segment: its metric, if that is still in the catalog."""
    unsupported: str | None = None


def metric_pages(catalog: Catalog, snapshot: Snapshot, checks: list[Check]) -> list[MetricPage]:
    segments = grouped((check for check in checks if check.segment), lambda check: check.key.metric)
    return [
        _page(catalog, snapshot, own, list(grouped(segments.get(name, []), lambda check: check.name).values()))
        for name, own in grouped(checks, lambda check: check.name).items()
    ]


def gone_pages(catalog: Catalog, snapshot: Snapshot, checks: list[Check]) -> list[GonePage]:
    """A name that is in use again gets its normal page."""
    in_use = {check.name: check.key for check in checks}
    departed = {result.metric: result for result in sorted(snapshot.departed, key=lambda result: str(result.as_of))}
    pages = {
        name: GonePage(
            name,
            last_checked=result.as_of,
            parent=result.key.metric if result.key.metric in in_use else None,
            unsupported=catalog.unsupported.get(result.key.metric),
        )
        for name, result in departed.items()
    }
    for key in [*in_use.values(), *(result.key for result in departed.values())]:
        for earlier in snapshot.earlier_names.get(key.metric, []):
            name = replace(key, metric=earlier).name
            pages[name] = GonePage(name, successor=key.name)
    return [page for name, page in pages.items() if name not in in_use]


def _page(catalog: Catalog, snapshot: Snapshot, checks: list[Check], segments: list[MetricChecks]) -> MetricPage:
    name = checks[0].key.metric
    if snapshot.is_past and name not in catalog.metrics:
        name = snapshot.renamed.get(name, name)
    today = definition_of(catalog, name) if name in catalog.metrics else None
    stored = [check.series for check in checks if check.series]
    newest = max(stored, key=lambda series: str(series.latest.as_of), default=None)
    as_of = (newest and newest.latest.as_of) or snapshot.as_of
    return MetricPage(
        checks=checks,
        segments=segments,
        newest=newest.latest if newest else None,
        definition=newest.definition if newest else None if snapshot.is_past else today,
        settings=newest.latest.settings if newest else catalog.metrics[name].written() if today else {},
        commands=_commands(catalog, name, as_of, has_data=bool(newest and newest.latest.ids)) if today else {},
        edited_since=edits_listed(edits_between(newest.definition, today)) if newest and today else "",
    )


def _commands(catalog: Catalog, name: str, as_of: date, has_data: bool) -> dict[str, str]:
    reference, dated = published_reference(catalog), ("--as-of", as_of.isoformat())
    commands = {"To run it again, storing nothing": reference.command("run", "--metric", name, *dated, "--no-store")}
    if has_data:
        commands["To see the extreme IDs, live from the warehouse"] = reference.command("explain", *dated, metric=name)
    return commands

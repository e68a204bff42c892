"""What the page of a metric, or of one of its segments, shows."""

import shlex
from dataclasses import dataclass
from datetime import date, timedelta

from aavalid.history.snapshot import Definition
from aavalid.model.catalog import Catalog
from aavalid.reports.checks import Check
from aavalid.reports.overview import Finding, grouped


@dataclass(frozen=True, kw_only=True)
class MetricPage:
    checks: list[Check]
    """One per split, worst first."""
    segments: list[Finding]
    definition: Definition
    window: tuple[date, date] | None
    """Both days are included."""
    settings: dict[str, object]
    commands: dict[str, str]
    """By what each is for."""

    @property
    def lead(self) -> Check:
        return self.checks[0]


def metric_pages(catalog: Catalog, checks: list[Check], as_of: date) -> list[MetricPage]:
    by_name = grouped(checks, lambda check: check.name)
    segments = grouped((check for check in checks if check.segment), lambda check: check.catalog_metric)
    return [
        _page(catalog, own, list(grouped(segments.get(name, []), lambda check: check.name).values()), as_of)
        for name, own in by_name.items()
    ]


def _page(catalog: Catalog, checks: list[Check], segments: list[Finding], as_of: date) -> MetricPage:
    metric, name = checks[0].metric, checks[0].catalog_metric
    source = catalog.sources[metric.source]
    population_sql = source.population.query if source.population else None
    definition = Definition(metric.source, source.query, source.window_days, "", population_sql)
    settings = metric.written()
    # What the newest result was computed from, which the catalog may no longer say.
    if stored := [check.series for check in checks if check.series]:
        newest = max(stored, key=lambda series: series.latest.as_of or as_of)
        definition, settings, as_of = newest.definition, newest.latest.settings, newest.latest.as_of or as_of
    window_days = definition.window_days

    # The catalog's name alone: the report gets passed around, and a machine's paths are of no use to its readers.
    where = ["--catalog", catalog.path.name, "--as-of", as_of.isoformat()]
    explain = [*where, "--", name] if name.startswith("-") else [name, *where]
    return MetricPage(
        checks=checks,
        segments=segments,
        definition=definition,
        window=(as_of - timedelta(days=window_days), as_of - timedelta(days=1)) if window_days else None,
        settings=settings,
        commands={
            "To run it again, storing nothing": shlex.join(["aavalid", "run", "--metric", name, *where, "--no-store"]),
            "To see the extreme IDs, live from the warehouse": shlex.join(["aavalid", "explain", *explain]),
        },
    )

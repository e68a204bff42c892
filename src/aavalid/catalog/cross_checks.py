"""Faults that lie between keys or sections, each of which is sound alone.

The rules on sources and metrics serve files and frames too. Those that read SQL import its tokenizer only when there
is some, since a check of a small file would wait for it.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

from aavalid.catalog.faults import Fault
from aavalid.model.catalog import Catalog, Metric
from aavalid.model.experiments import ExperimentSettings
from aavalid.model.settings import MetricSettings
from aavalid.model.source import Source
from aavalid.storage.location import is_folder, lies_in


def source_faults(source: Source) -> Iterator[Fault]:
    if source.query:
        yield from _bind_faults(source)
    if source.population and source.grain != "event":
        yield Fault(("population",), "needs event rows, to count each ID from its entry; add `grain: event`")
    if source.population and source.event_time is None:
        yield Fault(("event_time",), "is missing; with a population, name the events' time column")
    if source.id in source.pre_experiment and not source.period:
        yield Fault(("pre_experiment",), f"{source.id} is the ID, which can't be adjusted for; leave it out")
    yield from _switchback_faults(source)
    yield from _arm_faults(source)


def _bind_faults(source: Source) -> Iterator[Fault]:
    from aavalid.sources.warehouse.sql_text import binds

    parts = {("query",): source, ("population", "query"): source.population, ("freshness", "query"): source.freshness}
    bound = {key: binds(part.query) for key, part in parts.items() if part}
    for key, names in bound.items():
        # Other names are left to the warehouse, where a colon may mean something else.
        for name in sorted(names - {"start", "end"}):
            if {"start", "end"} & set(name.split("_")) or name == "as_of":
                yield Fault(key[:-1], f"the SQL binds :{name}, which is never given; write :start or :end")
    if source.window_days is None and any("start" in names for names in bound.values()):
        yield Fault(("window_days",), "is missing, and the SQL binds :start; add the window's length, such as 28")


def _switchback_faults(source: Source) -> Iterator[Fault]:
    period, washout = source.period, source.washout
    if period and source.event_time is None:
        yield Fault(("period",), "needs the events' times; name their column as event_time")
    elif period and source.grain != "event":
        yield Fault(("period",), "needs event rows, to put each in its period; add `grain: event`")
    if period and source.population:
        yield Fault(("period",), "makes each ID in each period a unit, so no population enters; remove one of the two")
    if period and source.sample_ids:
        yield Fault(("sample_ids",), "samples IDs, but a switchback's units are its few places' periods; remove it")
    if washout and not period:
        yield Fault(("washout",), "is the start of a switchback's period, so it needs period")
    if washout and period and washout.seconds >= period.seconds:
        yield Fault(("washout",), f"must be shorter than the period of {period}, or no event is left")


def _arm_faults(source: Source) -> Iterator[Fault]:
    given = [key for key in ("arm", "control") if getattr(source, key) is not None]
    if given and source.query:
        yield Fault((given[0],), "is for a file or a frame; a catalog takes real experiments from `exposures`")
    elif given == ["control"]:
        yield Fault(("control",), "names a level of the arm column, so it needs arm")
    elif source.arm in (source.id, source.event_time, *source.pre_experiment) and given:
        yield Fault(("arm",), f"{source.arm} is the arm, so it can play no other part")


def metric_faults(metric: MetricSettings, source: Source) -> Iterator[Fault]:
    name = f"source {metric.source}" if isinstance(metric, Metric) else "the data"
    if source.grain == "event" and not metric.reads_events:
        yield Fault((), f"{name} has event rows; add `aggregate:` (such as sum) or `per: event`")
    if source.grain == "id" and metric.reads_events:
        yield Fault(
            ("aggregate" if metric.aggregate else "per" if metric.per == "event" else "numerator",),
            f"needs event rows, and {name} has a row per ID; remove it, or add `grain: event` there",
        )
    roles = {source.id: "source's ID" if source.query else "ID", source.arm: "arm", source.event_time: "time"}
    keys = ("numerator", "denominator") if metric.denominator is not None else ("column",)
    for key, measure in zip(keys, metric.measures, strict=True):
        if measure.column and measure.column in roles and measure.needs_numbers:
            yield Fault((key,), f"{measure.column} is the {roles[measure.column]}; name a measured column")
        for sql in filter(_has_comment, measure.filters):
            problem = "holds a comment, or a quote that is never closed; write only the condition"
            yield Fault(("filter" if sql == metric.filter else key,), problem)
    for key in ("covariates", "segments", "strata"):
        if source.id in getattr(metric, key) and not source.period:
            yield Fault((key,), f"{source.id} is the {roles[source.id]}, which has a level for every row; leave it out")
    yield from _time_faults(metric, source, name)


def _has_comment(sql: str) -> bool:
    """A metric's keys are stored and shown as they were written, and a comment may hold a password."""
    from aavalid.sources.warehouse.sql_text import without_comments

    return without_comments(sql) != sql


def _time_faults(metric: MetricSettings, source: Source, name: str) -> Iterator[Fault]:
    for key in [*metric.keys_from_entry, *(["looks"] if metric.looks else [])]:
        if source.grain != "event" or source.event_time is None:
            advice = f"give {name} `grain: event` and an" if source.query else "name their column as"
            yield Fault((key,), f"needs event rows with times; {advice} `event_time`")
        elif source.period and key != "looks":
            yield Fault((key,), f"counts from an ID's entry, and {name} is a switchback, which has none; remove it")
    if metric.pre_period_days and source.query and source.population is None:
        from aavalid.sources.warehouse.sql_text import binds

        if "start" not in binds(source.query):
            yield Fault(
                ("pre_period_days",),
                f"needs events from before each ID's entry; bind :start in the SQL of {name}, or give it a population",
            )


def name_faults(name: str, metrics: Mapping[str, Metric]) -> Iterator[Fault]:
    """History is kept by name, so no two metrics may claim the same one."""
    if name.endswith("]"):  # Most names can't clash, and a catalog may have thousands.
        for other_name, other in metrics.items():
            if any(name.startswith(f"{other_name}[{column}=") for column in other.segments):
                yield Fault((), f"this is how a segment of {other_name} is named; rename the metric")
    yield from rename_faults(name, metrics, "a metric")


def rename_faults(name: str, entries: Mapping[str, Metric | ExperimentSettings], what: str) -> Iterator[Fault]:
    for earlier in entries[name].renamed_from:
        for other_name, other in entries.items():
            if earlier == other_name:
                yield Fault(("renamed_from",), f"{earlier} is still {what} in the catalog; remove one of the two")
            elif other_name != name and earlier in other.renamed_from:
                yield Fault(("renamed_from",), f"{other_name} claims the history of {earlier} too; keep it on one")


def path_faults(catalog: Catalog, database: Path | None, inputs: list[Path]) -> Iterator[Fault]:
    """A run writes the history and the report's folder, so neither may be where something else lives."""
    kept = [*inputs, database] if database else inputs
    if catalog.history in kept:
        what = "the warehouse" if catalog.history == database else "part of the catalog"
        yield Fault(("history",), f"this file is {what}; name one of its own, such as history.duckdb")
    elif is_folder(catalog.history):
        yield Fault(("history",), "is a folder; name a file, such as history.duckdb")
    if held := [path for path in [*kept, catalog.history] if lies_in(path, catalog.report_dir)]:
        yield Fault(
            ("report_dir",),
            f"holds {held[0].name}, but the report is written over this folder; name one of its own, such as site",
        )
    elif isinstance(catalog.report_dir, Path) and catalog.report_dir.is_file():
        yield Fault(("report_dir",), "is a file; name a folder, such as site")

"""From a file's or a frame's columns to results: what `aavalid check` and `aavalid.validate` share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, Self

from aavalid.analysis.checks import analyse, failed
from aavalid.catalog.faults import metric_settings
from aavalid.errors import DataError, SettingsError
from aavalid.model.results import Result
from aavalid.model.settings import MetricSettings
from aavalid.model.suggestions import likely_ids, role_of
from aavalid.sources.data.table_options import table_options
from aavalid.sources.data.tables import TableData, from_table
from aavalid.sources.selection import Columns, Selection, Wanted, folded
from aavalid.sources.units import Spelling, copies_advice, guess_unit, pooled_arms, refuse_repeated_units
from aavalid.stats.machine import thread_count

_ANY_COLUMN = "\0any"


@dataclass(frozen=True, kw_only=True)
class Request:
    """What was asked for. It is checked before the data, which may be large, is read."""

    metrics: Mapping[str, MetricSettings]
    keys: dict[str, Any]
    """The metric keys as they were given, for the columns that are checked when none is named."""
    id: str | None
    pre_experiment: Sequence[str]
    rows_are_units: bool
    spell: Spelling

    def __post_init__(self) -> None:
        if self.rows_are_units and (self.id or self.has_events):
            raise SettingsError(f"{self.spell('rows_are_units', True)} can't go with an ID, or with rows as events")
        measures = [measure for settings in self.metrics.values() for measure in settings.measures]
        if self.id and any(measure.column == self.id and measure.needs_numbers for measure in measures):
            raise SettingsError(f"{self.id} is the ID; check a measured column")

    @property
    def has_events(self) -> bool:
        return any(settings.reads_events for settings in self.metrics.values())

    def wanted(self, metrics: Iterable[MetricSettings]) -> Wanted:
        metrics = list(metrics)
        measures = [measure for settings in metrics for measure in settings.measures]
        measured = [measure.column for measure in measures if measure.column and measure.needs_numbers]
        counted = [measure.column for measure in measures if measure.column and not measure.needs_numbers]
        return Wanted(
            ids=[*filter(None, [self.id]), *(name for name in counted if name != _ANY_COLUMN)],
            measured=None if any(m.column == _ANY_COLUMN for m in measures) else list(dict.fromkeys(measured)),
            covariates=[*(name for settings in metrics for name in settings.covariates), *self.pre_experiment],
            labels=[name for settings in metrics for name in (*settings.segments, *settings.strata)],
        )


def choose_metrics(names: Sequence[str], keys: dict[str, Any]) -> dict[str, MetricSettings]:
    """The named columns; or the one metric that the keys spell out; or else a stand-in for every column."""
    counts_rows = keys.get("aggregate") == "count" or (keys.get("aggregate") == "any" and keys.get("filter"))
    if not any(keys.get(key) for key in ("column", "numerator", "denominator")) and (names or not counts_rows):
        return {name: named_metric(name, keys) for name in names or [_ANY_COLUMN]}
    if len(names) > 1:
        raise SettingsError("column, numerator and denominator describe one metric, so give at most one name for it")
    only = metric_settings(**keys)
    name = "/".join(measure.column or str(measure.aggregate) for measure in only.measures)
    return {names[0] if names else name: only}


def named_metric(name: str, keys: dict[str, Any]) -> MetricSettings:
    """A metric's column is its name, unless its keys say otherwise."""
    return metric_settings(**keys if {"column", "numerator", "denominator"} & keys.keys() else keys | {"column": name})


@dataclass(frozen=True)
class TableCheck:
    metrics: Mapping[str, MetricSettings]
    source: TableData | None
    faults: dict[str, str]
    """The metrics that can't be checked, and why."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """Notes on what may change a verdict."""

    @classmethod
    def read(cls, columns: Columns, request: Request, *, strict: bool) -> Self:
        """With `strict`, a column that is missing raises DataError; without, it fails the metrics that need it."""
        asked = request.wanted(request.metrics.values())
        taken = {folded(name) for name in (*asked.ids, *(asked.measured or ()), *asked.covariates, *asked.labels)}
        free = [name for name in columns.names if folded(name) not in taken]
        guesses = request.id is None and not request.rows_are_units
        units = likely_ids(free) if guesses else []
        arms = [name for name in free if role_of(name) == "arm"]
        if guesses:
            request = replace(request, id=guess_unit(units, request.has_events, request.spell))
        wanted = replace(request.wanted(request.metrics.values()), looked_at=[*units, *arms], strict=strict)
        found = columns.read(wanted)
        metrics = request.metrics if wanted.measured is not None else _every_measured(found, request, columns)

        def read(names: list[str]) -> dict[str, Any]:
            return {name: found.table[name] for name in names if name not in found.faults}

        if guesses and not request.has_events:
            refuse_repeated_units(read(units), columns, request.spell)
        notes = [*found.notes, _unit_note(request)] if guesses else found.notes
        source, faults = _source(found, metrics, request, columns)
        return cls(metrics, source, faults, notes, pooled_arms(read(arms), request.spell))

    def run(self, advance: Callable[[], None] = lambda: None) -> list[Result]:
        """`advance` is called once per finished metric."""

        def check(name: str) -> list[Result]:
            try:
                if self.source is None or name in self.faults:
                    raise DataError(self.faults[name])
                return analyse(name, self.source.metric_data(self.metrics[name]), self.metrics[name])
            except DataError as error:
                return failed(name, self.metrics[name], str(error))
            finally:
                advance()

        if len(self.metrics) == 1:
            return check(*self.metrics)
        with ThreadPoolExecutor(thread_count()) as pool:
            return [result for results in pool.map(check, self.metrics) for result in results]


def _every_measured(found: Selection, request: Request, columns: Columns) -> dict[str, MetricSettings]:
    if not found.measured:
        names = ", ".join(filter(None, columns.names))
        raise DataError(
            f"no column is a measurement in numbers or booleans, out of {names:.300}; "
            f"name one with {request.spell('metric', 'COLUMN')}, to check it or to see why not"
        )
    return choose_metrics(found.measured, request.keys)


def _unit_note(request: Request) -> str:
    if request.id:
        return f"{request.id} is taken for the randomised unit. For another, give {request.spell('id', 'COLUMN')}."
    return f"Each row is taken for one randomised unit. To have that checked, give {request.spell('id', 'COLUMN')}."


def _source(
    found: Selection, metrics: Mapping[str, MetricSettings], request: Request, columns: Columns
) -> tuple[TableData | None, dict[str, str]]:
    """The rows per ID, and each fault. A column that could not be read fails only the metrics that need it."""
    needs = {name: request.wanted([settings]).named for name, settings in metrics.items()}
    faults = {name: found.faults[column] for name in metrics for column in needs[name] if column in found.faults}
    sound = {name: settings for name, settings in metrics.items() if name not in faults}
    if not sound:
        return None, faults
    try:
        options = table_options(id=request.id, pre_experiment=list(request.pre_experiment))
        return from_table(found.table, options, sound.values()), faults
    except DataError as error:
        copies = request.id and not request.has_events and copies_advice(columns, request.id)
        reason = f"the ID column {request.id!r} has repeated IDs; {copies}" if copies else str(error)
        return None, faults | dict.fromkeys(sound, reason)

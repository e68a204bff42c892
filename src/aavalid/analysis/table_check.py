"""From a file's or a frame's columns to results: what `aavalid check` and `aavalid.validate` share."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pyarrow as pa

from aavalid.analysis.pooled_arms import PooledArms
from aavalid.catalog.cross_checks import metric_faults, source_faults
from aavalid.catalog.faults import Fault, metric_settings, validated
from aavalid.errors import DataError, SettingsError
from aavalid.messages.formats import counted
from aavalid.model.definition import Measure
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.results import Result
from aavalid.model.settings import MetricSettings
from aavalid.model.source import Source
from aavalid.model.suggestions import role_of
from aavalid.sources.checks.rows import NullIdError, RepeatedIdError
from aavalid.sources.query.conditions import condition_columns
from aavalid.sources.query.value_sql import quoted
from aavalid.sources.selection import Selection, TableReader, Wanted, other_columns
from aavalid.sources.source_data import SourceData
from aavalid.sources.tables import TableData, from_table, rows_where
from aavalid.sources.unit_column import (
    Spelling,
    copies_advice,
    few_levels,
    guess_unit,
    refuse_repeated_units,
    unit_candidates,
)
from aavalid.stats.machine import thread_count

_ANY_COLUMN = "\0any"


def table_source(id: str | None = None, **keys: Any) -> Source:
    """A file or a frame as a source, from `validate`'s arguments or `check`'s options."""
    source, faults = validated(Source, {"query": "", "id": "" if id is None else id, **keys})
    _refuse(faults)
    assert source is not None, "a section with no fault is built"
    return source


def _refuse(faults: Iterable[Fault | str]) -> None:
    if lines := list(dict.fromkeys(map(str, faults))):
        raise SettingsError("\n".join(lines))


@dataclass(kw_only=True)
class CheckRequest:
    """What was asked for. It is checked before the data, which may be large, is read."""

    metrics: Mapping[str, MetricSettings]
    keys: dict[str, Any]
    """The metric keys as they were given, for the columns that are checked when none is named."""
    source: Source
    where: str | None = None
    """Its comments are removed, since it is shown on pages and in errors, and a comment may hold a password."""
    rows_are_units: bool
    spell: Spelling

    def __post_init__(self) -> None:
        self.source = source = self.source.for_metrics(self.metrics.values())
        if self.rows_are_units and (source.id or self.has_events):
            raise SettingsError(f"{self.spell('rows_are_units', True)} can't go with an ID, or with rows as events")
        _refuse(source_faults(source))
        if source.period and not source.id:
            raise SettingsError(f"a switchback needs the column of its places, as in {self.spell('id', 'city')}")
        _refuse(
            f"{name}: {fault}" if len(self.metrics) > 1 else fault
            for name, settings in self.metrics.items()
            for fault in metric_faults(settings, source)
        )
        try:
            if self.where:
                from aavalid.sources.warehouse.sql_text import shown_condition  # slow to import

                self.where = shown_condition(self.where)
            for sql in self.wanted(self.metrics.values()).conditions:
                condition_columns(sql)
        except DataError as error:
            raise SettingsError(str(error)) from None

    @property
    def has_events(self) -> bool:
        return self.source.grain == "event"

    def wanted(self, metrics: Collection[MetricSettings]) -> Wanted:
        source, measures = self.source, _measures(metrics)
        columns = [(measure.column, measure.needs_numbers) for measure in measures if measure.column]
        finds_columns = any(name == _ANY_COLUMN for name, _ in columns)
        conditions = [self.where] if self.where else []
        conditions += [sql for measure in measures for sql in measure.filters]
        return Wanted(
            ids=list(filter(None, [source.id])),
            measured=None if finds_columns else list(dict.fromkeys(name for name, is_number in columns if is_number)),
            times=list(filter(None, [source.event_time])),
            covariates=[*(name for settings in metrics for name in settings.covariates), *source.pre_experiment],
            conditions=conditions,
            labels=[*filter(None, [source.arm]), *(name for m in metrics for name in (*m.segments, *m.strata))],
            counted=[name for name, is_number in columns if not is_number and name != _ANY_COLUMN],
        )

    def with_source(self, **keys: str) -> "CheckRequest":
        """With a column that was guessed. The metrics were checked already, and a guess can't be the user's mistake."""
        guessed = copy(self)
        guessed.source = self.source.model_copy(update=keys)
        return guessed


def _measures(metrics: Iterable[MetricSettings]) -> list[Measure]:
    return [measure for settings in metrics for measure in settings.measures]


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
    source: SourceData | TableData | None
    faults: dict[str, str]
    """The metrics that can't be checked, and why."""
    notes: list[str] = field(default_factory=list)
    pooled: list[PooledArms] = field(default_factory=list)
    has_arms: bool = False

    @classmethod
    def read(cls, columns: TableReader, request: CheckRequest, *, strict: bool) -> Self:
        """With `strict`, a column that is missing raises DataError; without, it fails the metrics that need it."""
        asked, source = request.wanted(request.metrics.values()), request.source
        taken = [*asked.ids, *(asked.measured or ()), *asked.covariates, *asked.labels]
        free = list(other_columns(columns.names, taken).values())
        guesses = not source.id and not request.rows_are_units
        units = unit_candidates(columns, free) if guesses else []
        arms = [] if source.arm else [name for name in free if role_of(name) == "arm"]
        # In a real experiment, any column may show that the arms follow something other than the unit.
        others = list(other_columns(columns.names, asked.named).values()) if source.arm else []
        if guesses:
            request = request.with_source(id=guess_unit(units, request.has_events, request.spell) or "")
        wanted = replace(request.wanted(request.metrics.values()), looked_at=units + arms + others, strict=strict)
        found = columns.read(wanted)
        metrics = request.metrics if asked.measured is not None else _every_measured(found, request, columns)
        if request.where:
            found = replace(found, table=_rows_where(found, request.where))
        if guesses and not request.has_events:
            refuse_repeated_units(found.readable(units), columns, request.spell)
        notes = [*found.notes, *_unit_notes(request, guesses)]
        data, faults = _source(found, metrics, request, columns)
        data = data and replace(data, taken=(*data.taken, *(asked.measured or ())))
        pooled = [_pooled_arms(name, found, metrics, request, columns) for name in few_levels(found.readable(arms))]
        return cls(metrics, data, faults, notes, pooled, has_arms=bool(source.arm))

    def warnings(self) -> list[str]:
        """Notes on what may change a verdict. They take simulations of their own."""
        return [arms.warning() for arms in self.pooled]

    def experiment(
        self, name: str = "experiment", advance: Callable[[], None] = lambda: None
    ) -> ExperimentResult | None:
        """With arms, this stands in for `run`."""
        if not self.has_arms:
            return None
        from aavalid.analysis.experiments.table import check_arms  # slow to import

        assert not isinstance(self.source, SourceData), "only a file or a frame has arms"
        return check_arms(name, self.source, self.metrics, self.faults, advance)

    def run(self, advance: Callable[[], None] = lambda: None) -> list[Result]:
        """`advance` is called once per finished metric."""
        from aavalid.analysis.checks import analyse, failed  # slow to import, and a refused file needn't wait for it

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


def _pooled_arms(
    column: str, found: Selection, metrics: Mapping[str, MetricSettings], request: CheckRequest, columns: TableReader
) -> PooledArms:
    by_arm, faults = _source(found, metrics, request.with_source(arm=column), columns)
    sound = {name: settings for name, settings in metrics.items() if name not in faults}
    return PooledArms(column, request.spell("arm", column), by_arm, sound)


def _every_measured(found: Selection, request: CheckRequest, columns: TableReader) -> dict[str, MetricSettings]:
    if not found.measured:
        names = ", ".join(filter(None, columns.names))
        raise DataError(
            f"no column is a measurement in numbers or booleans, out of {names:.300}; "
            f"name one with {request.spell('metric', 'COLUMN')}, to check it or to see why not"
            f"{_event_advice(request, columns)}"
        )
    return choose_metrics(found.measured, request.keys)


def _event_advice(request: CheckRequest, columns: TableReader) -> str:
    """A log of events may have no numbers at all. Its metrics are then conversions, chosen by a text column."""
    if request.has_events:
        return ""
    free = other_columns(columns.names, request.wanted([]).named).items()
    kinds = [name for position, name in free if role_of(name) in (None, "label") and not columns.holds_times(position)]
    name = _as_identifier(kinds[0]) if kinds else "COLUMN"
    options = " and ".join([request.spell("aggregate", "any"), request.spell("filter", f"{name} = '...'")])
    return f". If the rows are events, check a conversion with {options}"


def _as_identifier(name: str) -> str:
    return name if name.isidentifier() else quoted(name)


def _rows_where(found: Selection, where: str) -> pa.Table:
    for name in condition_columns(where):
        if name in found.faults:
            raise DataError(f"in `where`, {found.faults[name]}")
    return rows_where(found.table, where)


def _unit_notes(request: CheckRequest, is_guess: bool) -> Iterator[str]:
    unit, other = request.source.id, request.spell("id", "COLUMN")
    if is_guess and unit:
        yield f"{unit} is taken for the randomised unit. For another, give {other}."
    elif is_guess:
        yield f"Each row is taken for one randomised unit. To have that checked, give {other}."
    if request.source.period:
        yield f"Each {unit} in each period counts as an ID. An A/A test can't see carry-over between periods."
    for days in sorted({settings.pre_period_days or 0 for settings in request.metrics.values()} - {0}):
        yield f"The pre-period is the first {counted(days, 'day')} of the data, and IDs enter after it."


def _source(
    found: Selection, metrics: Mapping[str, MetricSettings], request: CheckRequest, columns: TableReader
) -> tuple[TableData | None, dict[str, str]]:
    """The rows per ID, and each fault. A column that could not be read fails only the metrics that need it."""
    needs = {name: request.wanted([settings]).named for name, settings in metrics.items()}
    faults = {name: found.faults[column] for name in metrics for column in needs[name] if column in found.faults}
    sound = {name: settings for name, settings in metrics.items() if name not in faults}
    if not sound:
        return None, faults
    try:
        return from_table(found.table, request.source, sound.values()), faults
    except DataError as error:
        return None, faults | dict.fromkeys(sound, _with_way_out(error, request, columns))


def _with_way_out(fault: DataError, request: CheckRequest, columns: TableReader) -> str:
    """The rules on IDs are worded for a catalog too, and see only the columns that were read."""
    unit = request.source.id
    if isinstance(fault, NullIdError):
        return f"{fault}, as with {request.spell('where', f'{_as_identifier(unit)} IS NOT NULL')}"
    if isinstance(fault, RepeatedIdError) and (copies := copies_advice(columns, unit)):
        return f"the ID column {unit!r} has repeated IDs; {copies}"
    return str(fault)

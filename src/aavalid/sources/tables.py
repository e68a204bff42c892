"""Frames and files, as Arrow tables."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from aavalid.errors import DataError
from aavalid.model.metric_data import MetricData
from aavalid.model.settings import MetricSettings
from aavalid.model.source import Source
from aavalid.sources.arms import read_arms, refuse_missing_arms, rows_in_several_arms
from aavalid.sources.checks.rows import check_ids, refuse_no_rows
from aavalid.sources.columns import NUMERIC_KINDS, from_array, kind_of, matching_columns, plain
from aavalid.sources.event_table import read_events
from aavalid.sources.local_table import meets
from aavalid.sources.query.layout import Layout, Part
from aavalid.sources.source_data import SourceData
from aavalid.sources.values.unit_table import UnitTable, total


@dataclass(frozen=True, repr=False)
class TableData:
    sources: dict[int | None, SourceData]
    """By `pre_period_days`, since each pre-period starts the experiment on another day."""
    taken: tuple[str, ...] = ()
    """The columns that are the ID, the arm, the time, or a metric that was named."""

    def for_metric(self, settings: MetricSettings) -> SourceData:
        return self.sources[settings.pre_period_days]

    def metric_data(self, settings: MetricSettings) -> MetricData:
        """Raises DataError if the metric's columns are missing or break a rule."""
        return self.for_metric(settings).metric_data(settings)

    def unit_columns(self, settings: MetricSettings) -> dict[str, pa.ChunkedArray]:
        """In a real experiment, the other columns that have one value for each of the units of `for_metric`."""
        found = self.for_metric(settings).unit_columns()
        taken = {match for name in self.taken for match in matching_columns(name, list(found))}
        return {name: column for name, column in found.items() if name not in taken}


def metric_columns(schema: pa.Schema, id_column: str | None) -> list[str]:
    """The columns that could be metrics: the numeric and boolean ones, but for the ID."""
    ids = [] if id_column is None else matching_columns(id_column, schema.names)
    kinds = set(NUMERIC_KINDS) - {"unknown"}
    return [field.name for field in schema if kind_of(field.type) in kinds and field.name not in ids]


def from_table(table: pa.Table, source: Source, metrics: Iterable[MetricSettings]) -> TableData:
    """A DataError here fails every metric. Units that are in several arms are counted, and left out."""
    metrics = list(metrics)
    refuse_no_rows(table.num_rows)
    layout = Layout(table.schema.remove_metadata(), source.id, pre_experiment=source.pre_experiment)
    arm = None if source.arm is None else layout.attribute(source.arm)
    if arm:
        refuse_missing_arms(table[arm.column], arm.column)
    if source.for_metrics(metrics).grain == "event":
        sources = read_events(table, source, metrics)
        if arm:
            sources = {days: _in_one_arm(data, arm) for days, data in sources.items()}
    else:
        sources = {None: _read_units(table, layout, arm)}
    if arm:
        sources = {days: _with_arms(data, arm, source.control) for days, data in sources.items()}
    return TableData(sources, tuple(filter(None, [source.id, source.arm, source.event_time])))


def rows_where(table: pa.Table, where: str) -> pa.Table:
    try:
        kept = _filtered(table, meets(table, where))
    except DataError as error:
        raise DataError(f"in `where`, {error}") from None
    if not kept.num_rows:
        raise DataError(f"no row meets the condition {where!r}; check its spelling and its case")
    return kept


def _filtered(table: pa.Table, chosen: pa.ChunkedArray) -> pa.Table:
    # Arrow can't filter a view, but a dictionary must stay one: it marks a column as categorical.
    columns = (plain(column) if pa.types.is_string_view(column.type) else column for column in table.columns)
    return pa.table([column.filter(chosen) for column in columns], names=table.column_names)


def _read_units(table: pa.Table, layout: Layout, arm: Part | None) -> SourceData:
    """Each row is a unit already, so no SQL is needed, and the columns are not copied."""
    keys, left_out = {}, 0
    if layout.id_column:
        name = layout.id_part.column
        if arm and not table[name].null_count:
            is_mixed, left_out = rows_in_several_arms(table[name], table[arm.column])
            if left_out:
                table = _filtered(table, from_array(is_mixed.view(np.uint8) ^ 1).cast(pa.bool_()))
                _refuse_all_mixed(table.num_rows, arm)
        check_ids(table[name], name)
        keys = {layout.id_part: table[name]}
    columns = {Part("value", name): column for name, column in zip(table.column_names, table.columns, strict=True)}
    return SourceData(layout, (UnitTable(keys | columns),), units_in_several_arms=left_out)


def _in_one_arm(data: SourceData, arm: Part) -> SourceData:
    if not data.tables:
        return data
    is_mixed = total(data.tables[-1].columns, arm.total("varies")) > 0
    if not is_mixed.any():
        return data
    kept = np.flatnonzero(~is_mixed)
    _refuse_all_mixed(len(kept), arm)
    return SourceData(data.layout, tuple(t.at(kept) for t in data.tables), units_in_several_arms=int(is_mixed.sum()))


def _with_arms(data: SourceData, arm: Part, control: str | None) -> SourceData:
    if not data.tables:
        return data
    column = data.tables[-1].columns[arm]
    if data.layout.kind(arm) == "boolean":  # Our SQL gives 0 and 1.
        column = column.cast(pa.bool_())
    return replace(data, arms=read_arms(column, arm.column, control))


def _refuse_all_mixed(units_left: int, arm: Part) -> None:
    if not units_left:
        raise DataError(
            f"column {arm.column!r} puts every ID in more than one arm, so it is not the IDs that were randomised; "
            "check the ID and the arm"
        )

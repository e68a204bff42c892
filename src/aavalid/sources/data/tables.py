"""Frames and files, as Arrow tables."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from aavalid.errors import DataError
from aavalid.model.metric_data import MetricData
from aavalid.model.settings import MetricSettings
from aavalid.sources.columns import NUMERIC_KINDS, kind_of, matching_columns, plain
from aavalid.sources.data.arms import ids_in_two_arms, read_arms, refuse_missing_arms, refuse_mixed_arms
from aavalid.sources.data.event_table import EventTable
from aavalid.sources.data.id_checks import check_ids, refuse_no_rows
from aavalid.sources.data.local_sql import meets
from aavalid.sources.data.table_options import TableOptions
from aavalid.sources.data.units import Units
from aavalid.sources.query.layout import Layout, Part
from aavalid.sources.source_data import SourceData


@dataclass(frozen=True, repr=False)
class TableData:
    sources: dict[int | None, SourceData]
    """By `pre_period_days`, since each pre-period starts the experiment on another day."""

    def metric_data(self, settings: MetricSettings) -> MetricData:
        """Raises DataError if the metric's columns are missing or break a rule."""
        return self.sources[settings.pre_period_days].metric_data(settings)


def metric_columns(schema: pa.Schema, id_column: str | None) -> list[str]:
    """The columns that could be metrics: the numeric and boolean ones, but for the ID."""
    ids = [] if id_column is None else matching_columns(id_column, schema.names)
    kinds = set(NUMERIC_KINDS) - {"unknown"}
    return [field.name for field in schema if kind_of(field.type) in kinds and field.name not in ids]


def from_table(table: pa.Table, options: TableOptions, metrics: Iterable[MetricSettings]) -> TableData:
    """Rows are events if they have times, or if any metric reads events. A DataError here fails every metric."""
    metrics = list(metrics)
    refuse_no_rows(table.num_rows)
    if options.where is not None:
        table = rows_where(table, options.where)
    layout = Layout(table.schema.remove_metadata(), options.id, pre_experiment=options.pre_experiment)
    arm = None if options.arm is None else layout.attribute(options.arm).column
    if arm is not None:
        refuse_missing_arms(table[arm], arm)
    if options.event_time is not None or any(settings.reads_events for settings in metrics):
        events = EventTable(table, options, metrics)
        return TableData({days: events.read(days) for days in {settings.pre_period_days for settings in metrics}})
    if options.id is not None:
        ids = layout.id_part.column
        if arm is not None and not table[ids].null_count:
            refuse_mixed_arms(ids_in_two_arms(table[ids], table[arm]), arm)
        check_ids(table[ids], ids)
    columns = {Part("value", name): column for name, column in zip(table.column_names, table.columns, strict=True)}
    units = Units(columns, arms=None if arm is None else read_arms(table[arm], arm, options.control))
    return TableData({None: SourceData(layout, (units,))})


def rows_where(table: pa.Table, where: str) -> pa.Table:
    try:
        chosen = meets(table, where).cast(pa.bool_())
    except DataError as error:
        raise DataError(f"in `where`, {error}") from None
    # Arrow can't filter a view, but a dictionary must stay one: it marks a column as categorical.
    columns = (plain(column) if pa.types.is_string_view(column.type) else column for column in table.columns)
    kept = pa.table([column.filter(chosen) for column in columns], names=table.column_names)
    if not kept.num_rows:
        raise DataError(f"no row meets the condition {where!r}; check its spelling and its case")
    return kept

"""Frames and files, as Arrow tables."""

from collections.abc import Iterable

import pyarrow as pa

from aavalid.errors import DataError
from aavalid.model.settings import MetricSettings
from aavalid.sources.data.columns import NUMERIC_KINDS, kind_of, matching_columns, plain
from aavalid.sources.data.ids import check_ids, refuse_no_rows
from aavalid.sources.data.layout import Layout, Part
from aavalid.sources.data.per_id_sql import ROWS, PerIdSql
from aavalid.sources.data.source_data import SourceData


def metric_columns(schema: pa.Schema, id_column: str | None) -> list[str]:
    """The columns that could be metrics: the numeric and boolean ones, but for the ID."""
    ids = [] if id_column is None else matching_columns(id_column, schema.names)
    kinds = set(NUMERIC_KINDS) - {"unknown"}
    return [field.name for field in schema if kind_of(field.type) in kinds and field.name not in ids]


def from_table(
    table: pa.Table, id_column: str | None, metrics: Iterable[MetricSettings], pre_experiment: Iterable[str] = ()
) -> SourceData:
    """Rows are events if any metric reads events. With no ID column, each row is taken for an ID."""
    metrics = list(metrics)
    has_events = any(settings.reads_events for settings in metrics)
    layout = Layout(table.schema.remove_metadata(), id_column, has_events, pre_experiment=tuple(pre_experiment))
    refuse_no_rows(table.num_rows)
    if has_events:
        return SourceData(layout, (_aggregate(table, layout, metrics),))
    if id_column is not None:
        check_ids(table[layout.id_part.column], layout.id_part.column)
    columns = zip(table.column_names, table.columns, strict=True)
    return SourceData(layout, ({Part("value", name): column for name, column in columns},))


def _aggregate(table: pa.Table, layout: Layout, metrics: list[MetricSettings]) -> dict[Part, pa.ChunkedArray]:
    import duckdb

    if layout.id_column is None:
        raise DataError("`aggregate` and `per: event` group events by ID, so name the ID column")
    parts = list(dict.fromkeys(part for parts in layout.part_sets(metrics) for part in parts))
    # Columns go by position, since DuckDB can't tell `Spend` from `spend`.
    names = {part.column: f"c{place}" for place, part in enumerate([layout.id_part, *parts]) if part.column}
    sql = PerIdSql(layout, quote=names.__getitem__)
    with duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""}) as connection:
        try:
            connection.register(ROWS, pa.table({short: _scannable(table[name]) for name, short in names.items()}))
            sql.judge(connection.sql(sql.checks()).to_arrow_table())
            totals = connection.sql(sql.select(parts)).to_arrow_table().columns if parts else []
            return dict(zip(parts, totals, strict=True))
        except duckdb.Error as error:
            fault = type(error).__name__  # its text may quote an ID
    raise DataError(f"the events could not be aggregated ({fault}); check the columns' types and sizes")


def _scannable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """DuckDB reads no decimal of over 38 digits, and no column without a type."""
    if pa.types.is_decimal256(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.float64())
    return plain(column)

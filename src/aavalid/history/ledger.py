"""Adds batches to the history's tables, whether those are the file's or a reader's working copy."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from aavalid.history.batches import read_spooled
from aavalid.history.queries import fetch_table, run
from aavalid.model.catalog import Catalog


class Ledger:
    """History as today's catalog sees it: renamed metrics go by their new names."""

    def __init__(self, db: DuckDBPyConnection, catalog: Catalog, *, saves: bool) -> None:
        self.db = db
        self.catalog = catalog
        self.added_fields: dict[int, str] = {}
        self._saves = saves
        self.new_names = {
            old: new
            for new, metric in catalog.metrics.items()
            for old in metric.renamed_from
            if old not in catalog.metrics
        }
        stored = {name for (name,) in db.execute("SELECT DISTINCT metric FROM summaries").fetchall()}
        for old, new in self.new_names.items():
            if old in stored:
                run(db, "rename", old=old, new=new)

    def add_spooled(self, path: Path) -> None:
        batch = read_spooled(path, self.catalog.warehouse)
        names = [self.new_names.get(name, name) for name in batch["metric"].to_pylist()]
        self.db.register("waiting", batch.drop_columns("metric").append_column("metric", pa.array(names, pa.string())))
        self.add(fetch_table(self.db, "not_yet_stored"))

    def add(self, batch: pa.Table) -> range:
        """Returns the rows' result IDs. A row that gave way to a better result leaves its ID unused."""
        [(newest,)] = self.db.execute("SELECT coalesce(max(result_id), 0) FROM summaries").fetchall()
        first = max([newest, *self.added_fields]) + 1
        result_ids = range(first, first + len(batch))
        batch = batch.append_column("result_id", pa.array(result_ids, pa.int64()))
        self.added_fields.update(zip(result_ids, batch["fields"].to_pylist(), strict=True))
        for day in sorted(batch["as_of"].unique().to_pylist()):
            self._pin_acknowledgements()
            self._add_night(batch.filter(pc.field("as_of") == day))
        return result_ids

    def _add_night(self, night: pa.Table) -> None:
        db, replaced = self.db, []
        db.register("incoming", night)
        if is_rerun := run(db, "is_rerun").fetchall():
            run(db, "rerun_set_aside")
        run(db, "insert_summaries")
        if is_rerun:
            replaced = [result_id for (result_id,) in run(db, "rerun_settle").fetchall()]
            kept = db.sql("SELECT result_id FROM incoming SEMI JOIN summaries USING (result_id)").to_arrow_table()
            night = night.filter(pc.field("result_id").isin(kept["result_id"]))
        if self._saves:
            if replaced:
                run(db, "delete_details", ids=replaced)
            db.register("kept", night)
            run(db, "insert_details")

    def _pin_acknowledgements(self) -> None:
        metrics = self.catalog.metrics.items()
        if rows := [{"metric": name, **dict(metric.acknowledged)} for name, metric in metrics if metric.acknowledged]:
            self.db.register("acknowledged", pa.Table.from_pylist(rows))
            run(self.db, "pin_acknowledgements")

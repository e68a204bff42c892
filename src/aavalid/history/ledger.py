"""Adds batches to the history's tables, whether those are the file's or a reader's working copy."""

import json
from collections.abc import Callable, Collection
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from aavalid.history.batches import experiments_in, read_spooled
from aavalid.history.queries import fetch_table, run_sql
from aavalid.model.catalog import Catalog


class Ledger:
    """History as today's catalog sees it: renamed metrics and experiments go by their new names."""

    def __init__(
        self,
        db: DuckDBPyConnection,
        catalog: Catalog,
        *,
        saves: bool,
        archived: Callable[[Collection[int]], dict[int, str]],
    ) -> None:
        """`archived` gives the JSON of results that are kept outside the file, by their ID."""
        self.db = db
        self.catalog = catalog
        self._added_json: dict[int, str] = {}
        self._archived = archived
        self._saves = saves
        self.new_names = _new_names(db, catalog)
        stored = {name for (name,) in db.execute("SELECT DISTINCT metric FROM summaries").fetchall()}
        for old, new in self.new_names.items():
            if old in stored:
                run_sql(db, "rename", old=old, new=new)
        self._rename_experiments()

    def add_spooled(self, path: Path) -> None:
        batch = read_spooled(path, self.catalog.warehouse)
        names = [self.new_names.get(name, name) for name in batch["metric"].to_pylist()]
        self.db.register("waiting", batch.drop_columns("metric").append_column("metric", pa.array(names, pa.string())))
        self.add(fetch_table(self.db, "not_yet_stored").replace_schema_metadata(batch.schema.metadata))
        self._rename_experiments()

    def add(self, batch: pa.Table) -> range:
        """Returns the rows' result IDs. A rerun that is worse than the stored result is not added."""
        if experiments := experiments_in(batch):
            self._add_experiments(self._numbered(experiments)[0])
        batch, result_ids = self._numbered(batch.replace_schema_metadata())
        for day in sorted(batch["as_of"].unique().to_pylist()):
            self._record_acknowledgements()
            self._add_night(batch.filter(pc.field("as_of") == day))
        return result_ids

    def renamed(self) -> dict[str, str]:
        """Today's name for each that a metric has ever had."""
        return dict(self.db.execute("SELECT earlier, metric FROM renames").fetchall()) | self.new_names

    def stored_json(self, result_ids: set[int]) -> dict[int, str]:
        texts = {result_id: self._added_json[result_id] for result_id in result_ids & self._added_json.keys()}
        if missing := result_ids - texts.keys():
            # With a filter on `result_id` alone, DuckDB would read the text of nearly every row between them.
            rows = "SELECT rowid FROM history.details WHERE result_id IN (SELECT unnest(?::BIGINT[]))"
            texts.update(self.db.execute(f"FROM history.details WHERE rowid IN ({rows})", [[*missing]]).fetchall())
        if missing := result_ids - texts.keys():
            texts.update(self._archived(missing))
        return texts

    def _numbered(self, rows: pa.Table) -> tuple[pa.Table, range]:
        [(newest,)] = run_sql(self.db, "newest_result_id").fetchall()
        first = max([newest, *self._added_json]) + 1
        result_ids = range(first, first + len(rows))
        self._added_json.update(zip(result_ids, rows["fields"].to_pylist(), strict=True))
        return rows.append_column("result_id", pa.array(result_ids, pa.int64())), result_ids

    def _rename_experiments(self) -> None:
        experiments = self.catalog.experiments
        for new, settings in experiments.items():
            for old in set(settings.renamed_from) - experiments.keys():
                run_sql(self.db, "rename_experiment", old=old, new=new)

    def _add_experiments(self, checks: pa.Table) -> None:
        self.db.register("incoming", checks)
        superseded = [result_id for (result_id,) in run_sql(self.db, "insert_experiments").fetchall()]
        kept = checks.filter(~pc.field("result_id").isin(pa.array(superseded, pa.int64())))
        no_draws = pa.nulls(len(kept), pa.list_(pa.float32()))
        self._save_details(kept.append_column("p_values", no_draws).append_column("differences", no_draws), superseded)

    def _add_night(self, night: pa.Table) -> None:
        db, replaced = self.db, []
        db.register("incoming", night)
        if is_rerun := run_sql(db, "is_rerun").fetchall():
            run_sql(db, "rerun_set_aside")
        run_sql(db, "insert_summaries")
        if is_rerun:
            replaced = [result_id for (result_id,) in run_sql(db, "rerun_settle").fetchall()]
            kept = db.sql("SELECT result_id FROM incoming SEMI JOIN summaries USING (result_id)").to_arrow_table()
            night = night.filter(pc.field("result_id").isin(kept["result_id"]))
        self._save_details(night, replaced)

    def _save_details(self, kept: pa.Table, replaced_ids: list[int]) -> None:
        if self._saves:
            if replaced_ids:
                run_sql(self.db, "delete_details", ids=replaced_ids)
            self.db.register("kept", kept)
            run_sql(self.db, "insert_details")

    def _record_acknowledgements(self) -> None:
        metrics = self.catalog.metrics.items()
        if rows := [{"metric": name, **dict(metric.acknowledged)} for name, metric in metrics if metric.acknowledged]:
            self.db.register("acknowledged", pa.Table.from_pylist(rows))
            run_sql(self.db, "record_acknowledgements")


def _new_names(db: DuckDBPyConnection, catalog: Catalog) -> dict[str, str]:
    """Today's name for each earlier one. An imported metric that was renamed on its platform keeps its ID there."""
    renamed = {old: new for new, metric in catalog.metrics.items() for old in metric.renamed_from}
    if by_id := {metric.platform_id: name for name, metric in catalog.metrics.items() if metric.platform_id}:
        listings = run_sql(db, "listings", last=date.max).fetchall()
        stored = {old: json.loads(listing).get("platform_id") for old, _, listing in listings}
        renamed = {old: by_id[platform_id] for old, platform_id in stored.items() if platform_id in by_id} | renamed
    return {old: new for old, new in renamed.items() if old not in catalog.metrics}

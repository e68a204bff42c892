"""From a file and `check`'s options to results."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from aavalid.analysis.checks import failed
from aavalid.api import choose_metrics, validate_table
from aavalid.catalog.custom_tests import find_custom_tests_in
from aavalid.errors import SettingsError
from aavalid.model.results import Result
from aavalid.model.settings import MetricSettings
from aavalid.model.suggestions import likely_ids
from aavalid.sources.files.cells import ReadOptions
from aavalid.sources.files.reading import FileTable, Wanted, read_file

_ANY_COLUMN = "\0any"


@dataclass(frozen=True)
class FileCheck:
    file: FileTable
    metrics: dict[str, MetricSettings]
    id_column: str | None
    pre_experiment: list[str]

    @classmethod
    def read(
        cls,
        path: Path,
        options: ReadOptions,
        id_column: str | None,
        columns: list[str],
        pre_experiment: list[str],
        keys: dict[str, Any],
    ) -> Self:
        """The options are checked before the file, which may be large, is read."""
        metrics = choose_metrics(pa.schema({_ANY_COLUMN: pa.float64()}), columns, None, pre_experiment, keys)
        finds_columns = _ANY_COLUMN in metrics
        shared = next(iter(metrics.values()))
        if shared.reads_events and id_column is None:
            raise SettingsError("event rows are split by ID; name its column with --id")
        if id_column in columns and shared.aggregate != "count":
            raise SettingsError(f"{id_column} is the ID; give --metric a measured column")
        find_custom_tests_in(Path.cwd(), [shared])
        named = [column for settings in metrics.values() for column in settings.measured_columns]
        counted = named if shared.aggregate == "count" and shared.denominator is None else []
        wanted = Wanted(
            id=id_column,
            measured=None if finds_columns else [] if counted else named,
            labels=[*shared.segments, *counted],
            covariates=[*shared.covariates, *pre_experiment],
        )
        file = read_file(path, wanted, options)
        if finds_columns:
            metrics = choose_metrics(file.table.schema, file.measured, id_column, pre_experiment, keys)
        return cls(file, metrics, id_column, pre_experiment)

    @property
    def notes(self) -> list[str]:
        if self.id_column is not None:
            return self.file.notes
        likely = next(iter(likely_ids(self.file.measured)), "COLUMN")
        return [
            *self.file.notes,
            f"Each row is taken for one randomised unit. To have that checked, name the ID: --id {shlex.quote(likely)}",
        ]

    def run(self, advance: Callable[[], None]) -> list[Result]:
        """A column that could not be read is an error for its metric alone."""
        faults = {
            name: self.file.faults[column]
            for name, settings in self.metrics.items()
            for column in settings.measured_columns
            if column in self.file.faults
        }
        sound = {name: settings for name, settings in self.metrics.items() if name not in faults}
        results = [result for name, fault in faults.items() for result in failed(name, self.metrics[name], fault)]
        if sound:
            results += validate_table(self.file.table, sound, self.id_column, self.pre_experiment, advance=advance)
        order = list(self.metrics)
        return sorted(results, key=lambda result: order.index(result.catalog_metric))

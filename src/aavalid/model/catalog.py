"""What a catalog holds once it is loaded."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Self

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, JsonValue, PlainSerializer, PlainValidator, Secret, SecretStr, create_model
from pydantic.json_schema import SkipJsonSchema

from aavalid.errors import SettingsError
from aavalid.model.alerting import Acknowledgement, Alerts
from aavalid.model.analysis import Analysis, AnalysisSettings
from aavalid.model.experiments import ExperimentSettings, ExposureTables
from aavalid.model.fields import Names, Section
from aavalid.model.imports import DbtImport, GrowthBookImport
from aavalid.model.settings import MetricSettings
from aavalid.model.source import Source
from aavalid.model.suggestions import suggestion
from aavalid.storage.location import Location, parse_location

PathOrUrl = Annotated[Location, PlainValidator(parse_location, json_schema_input_type=str), PlainSerializer(str)]


def _check_cron(text: str) -> str:
    try:
        if len(text.split()) == 5 and CronSim(text, datetime.now(UTC)):
            return text
    except CronSimError:
        pass
    raise ValueError('not a cron of five fields; write "0 3 * * *" for 03:00 UTC each night')


class Metric(MetricSettings):
    source: str = Field(description="The name of the source that holds the metric's columns.")
    owner: str | None = Field(None, description="Who should act on a finding.")
    tags: Names = Field((), description="Labels to filter the report by.")
    description: str | None = Field(None, description="Shown on the metric's page.")
    acknowledged: Acknowledgement | None = Field(
        None, description="Stops alerts for a broken metric. It stays in the report."
    )
    renamed_from: Names = Field((), description="Earlier names, whose history carries over.")
    min_ids_ratio: float = Field(
        0.5, ge=0, le=1, description="A night with fewer IDs than this share of the usual number is a suspect load."
    )
    timeout_seconds: float = Field(3600, gt=0, description="A simulation that takes longer in a run becomes an error.")

    @property
    def platform_id(self) -> str | None:
        """An imported metric's ID on its platform. If it is renamed there, it keeps this, and so its history."""
        return None

    def in_experiment(self, keys: Mapping[str, Any]) -> Self:
        """As `changed`, for keys that say how the platform analyses one experiment. Raises ValueError."""
        return self.changed(keys)


class ImportedMetric(Metric):
    """A metric that a platform defines. Keys that the catalog lays over it change nothing there."""

    imported_id: str | None = Field(None, exclude=True)
    on_platform: dict[str, Any] = Field({}, exclude=True)
    """The settings that the platform holds, as it has them."""
    by_inference: dict[str, dict[str, Any]] = Field({}, exclude=True)
    """The keys that the import would give under each decision rule, such as the organisation's alpha for it."""

    @property
    def platform_id(self) -> str | None:
        return self.imported_id

    @property
    def analysis(self) -> Analysis:
        differing = [key for key, value in self.on_platform.items() if getattr(self, key) != value]
        # A key that only follows from another, as alpha does from inference, is not a change of its own.
        written = tuple(key for key in differing if key in self.model_fields_set)
        return replace(super().analysis, pending=written or tuple(differing))

    def changed(self, changes: Mapping[str, Any]) -> Self:
        origin = {"imported_id": self.imported_id, "on_platform": self.on_platform, "by_inference": self.by_inference}
        rule = AnalysisSettings(inference=changes["inference"]).inference if "inference" in changes else ""
        with_rule = self.by_inference.get(rule, {})
        return super().changed({**with_rule, **changes}).model_copy(update=origin)

    def in_experiment(self, keys: Mapping[str, Any]) -> Self:
        still_pending = {key: self.on_platform[key] for key in self.analysis.pending if key not in keys}
        return self.changed(keys).model_copy(update={"on_platform": still_pending})


_optional_keys: dict[str, Any] = {
    name: (field.rebuild_annotation(), Field(None, description=field.description))
    for name, field in Metric.model_fields.items()
    if name != "renamed_from"
}
Defaults = create_model(
    "Defaults", __base__=Section, __doc__="Keys for every metric that doesn't set them itself.", **_optional_keys
)


class Runner(Section):
    dask: str = Field(description="The address of a Dask scheduler, such as tcp://127.0.0.1:8786.")


class Catalog(Section):
    """Paths are absolute, defaults are laid under each metric, and SQL files are read into `query`."""

    path: Path
    warehouse: SecretStr = Field(
        description="Required: a SQLAlchemy URL. A database file's path is relative to the catalog."
    )
    warehouse_options: dict[str, Secret[JsonValue]] = Field(
        {}, description="Arguments for the driver's connect(), such as a key file. Kept as secret as the URL."
    )
    history: PathOrUrl = Field(
        Path("history.duckdb"),
        description="The DuckDB file that keeps results: a path, or an s3://, gs:// or az:// URL.",
    )
    history_wait_seconds: float = Field(30, ge=0, description="How long a run waits for a history that is held open.")
    keep_draws_days: int | None = Field(
        None,
        ge=1,
        description="Each run deletes the simulated draws of nights older than this; by default all are kept. "
        "Verdicts are always kept.",
    )
    report_dir: PathOrUrl = Field(
        Path("site"),
        description="Where the report is written: a folder, or an s3://, gs:// or az:// URL. "
        "It can't hold the catalog, the history or the warehouse.",
    )
    report_url: str | None = Field(None, description="Where readers open the report, for links in alerts.")
    stale_after_days: int = Field(2, ge=1, description="A verdict older than this is shown as stale.")
    schedule: Annotated[str, AfterValidator(_check_cron)] = Field(
        "0 3 * * *", description="The nightly run's cron, in UTC, for `aavalid serve`."
    )
    runner: Runner | None = Field(None, description="Runs the metrics on a Dask cluster, not on threads.")
    alerts: Alerts = Field(Alerts(), description="Where news is sent.")
    dbt: DbtImport | None = Field(None, description="Takes metrics from dbt's semantic layer.")
    growthbook: GrowthBookImport | None = Field(None, description="Takes metrics from GrowthBook's definitions.")
    exposures: ExposureTables = Field((), description="The table that logs real experiments' arms, or a list of them.")
    experiments: dict[str, ExperimentSettings] = Field(
        {}, description="What the exposure table can't say about an experiment, by its name there."
    )
    sources: dict[str, Source] = Field(description="The queries that metrics read, by name.")
    metrics: dict[str, Metric] = Field(description="The metrics to check, by name. Required without an import.")
    unsupported: SkipJsonSchema[dict[str, str]] = Field(default_factory=dict)
    """Imported metrics that can't be validated, each with the reason. They are listed, and never run."""
    unsupported_experiments: SkipJsonSchema[dict[str, str]] = Field(default_factory=dict)
    """The same for imported experiments."""
    unmatched_entries: SkipJsonSchema[dict[str, str]] = Field(default_factory=dict)
    """Entries under `metrics` whose imported metric is gone, each with a hint."""
    unavailable: SkipJsonSchema[dict[str, str]] = Field(default_factory=dict)
    """Metrics that are known only from the history, as their import failed tonight, each with the reason."""
    metric_files: SkipJsonSchema[dict[str, Path]] = Field(default_factory=dict)
    """The file of each entry that is written under `metrics`."""


LOADED_KEYS = ("path", "unsupported", "unsupported_experiments", "unmatched_entries", "unavailable", "metric_files")
"""The fields of a Catalog that loading fills in, and that no one writes."""


def select_metrics(catalog: Catalog, names: Iterable[str] | None) -> list[str]:
    """The named metrics, each once; all of them if none is named."""
    chosen = list(dict.fromkeys(names or catalog.metrics))
    if unknown := [name for name in chosen if name not in catalog.metrics]:
        raise SettingsError("\n".join(_why_absent(catalog, name) for name in unknown))
    return chosen


def _why_absent(catalog: Catalog, name: str) -> str:
    if name in catalog.unsupported:
        return f"{name} can't be checked: {catalog.unsupported[name]}"
    return f"the catalog has no metric {name!r}; {suggestion(name, catalog.metrics)}"


def metric_named(catalog: Catalog, name: str) -> str:
    """A segment's name, as results print it, stands for its metric."""
    if name not in catalog.metrics:
        name = next((metric for metric in catalog.metrics if name.startswith(f"{metric}[")), name)
    (name,) = select_metrics(catalog, [name])
    return name

"""The catalog's keys that take metrics from dbt or from GrowthBook."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field, create_model

from aavalid.model.fields import Names, Section
from aavalid.model.source import Source

SOURCE_KEYS = ("population", "pre_experiment", "freshness", "timeout_seconds", "retries", "max_rows", "max_memory_mb")
"""An import passes these on to every source that it makes."""

if TYPE_CHECKING:
    _SourceKeys = Source
else:
    _fields = {key: (field.annotation, field) for key, field in Source.model_fields.items() if key in SOURCE_KEYS}
    _SourceKeys = create_model("SourceKeys", __base__=Section, **_fields)


class Import(_SourceKeys):
    window_days: int = Field(ge=1, description="The length of a usual experiment.")
    metrics: Names = Field((), description="The metrics to import; by default, all that can be validated.")

    file_key: ClassVar[str]
    unit_key: ClassVar[str]
    implied: ClassVar[dict[str, str]] = {}
    """Metric keys that lie under the catalog's defaults."""

    @property
    def unit(self) -> str:
        return str(getattr(self, self.unit_key))


class DbtImport(Import):
    """Metrics that are compiled from dbt's semantic layer at each run."""

    manifest: Path = Field(description="The semantic_manifest.json that `dbt parse` writes, relative to the catalog.")
    entity: str = Field(description="The entity that experiments randomise on.")

    file_key: ClassVar[str] = "manifest"
    unit_key: ClassVar[str] = "entity"


class GrowthBookImport(Import):
    """Metrics that are compiled from GrowthBook's fact tables and fact metrics at each run."""

    file: Path = Field(description="A YAML or JSON file of factTables and factMetrics, relative to the catalog.")
    id: str = Field(description="The identifier type that experiments randomise on.")

    file_key: ClassVar[str] = "file"
    unit_key: ClassVar[str] = "id"
    implied: ClassVar[dict[str, str]] = {"platform": "growthbook"}

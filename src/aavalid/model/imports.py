"""The catalog's keys that take metrics from dbt or from GrowthBook."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from pydantic import AfterValidator, Field, SecretStr, create_model, model_validator

from aavalid.model.fields import Names, Section
from aavalid.model.source import Source

SOURCE_KEYS = (
    "population",
    "pre_experiment",
    "freshness",
    "sample_ids",
    "timeout_seconds",
    "retries",
    "max_rows",
    "max_memory_mb",
)
"""An import passes these on to every source that it makes."""

_HOST = r"[\w-]{1,63}(\.[\w-]{1,63})*|\[[\da-fA-F:]+\]"
_API_URL = re.compile(rf"https?://({_HOST})(:(?P<port>\d{{1,5}}))?(/[\w.~/-]*)?", re.ASCII)
_LAST_PORT = 65_535

if TYPE_CHECKING:
    _SourceKeys = Source
else:
    _fields = {key: (field.annotation, field) for key, field in Source.model_fields.items() if key in SOURCE_KEYS}
    _SourceKeys = create_model("SourceKeys", __base__=Section, **_fields)


class Import(_SourceKeys):
    window_days: int = Field(ge=1, description="The length of a usual experiment.")
    metrics: Names = Field((), description="The metrics to import; by default, all that can be checked.")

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


def parse_api_url(text: str) -> str:
    """Without the API's own path. Raises ValueError, which doesn't repeat the text, since it may hold a password."""
    url = re.sub(r"(/api(/v\d+)?)?/*$", "", text.strip())
    if not (match := _API_URL.fullmatch(url)) or int(match["port"] or 0) > _LAST_PORT:
        raise ValueError("write the API's address alone, such as https://api.growthbook.io; the key goes under `token`")
    return url


def parse_token(token: SecretStr) -> SecretStr:
    """Raises ValueError. An HTTP client would quote a token that can't be sent."""
    if not re.fullmatch(r"[!-~]+", text := token.get_secret_value().strip()):
        raise ValueError("is empty, or holds a space or an unusual character; copy the key again")
    return SecretStr(text)


class GrowthBookImport(Import):
    """Metrics that are compiled from GrowthBook's definitions at each run."""

    url: Annotated[str, AfterValidator(parse_api_url)] | None = Field(
        None, description="The address of GrowthBook's API, such as https://api.growthbook.io."
    )
    token: Annotated[SecretStr, AfterValidator(parse_token)] | None = Field(
        None, description="A read-only API key, as ${GROWTHBOOK_TOKEN}."
    )
    file: Path | None = Field(
        None, description="In place of `url`: a metrics.yml, or a file or folder of the API's saved replies."
    )
    data_source: str | None = Field(
        None, description="The ID or name of this warehouse's data source, if several are of its type."
    )
    experiments: bool = Field(False, description="Also import the experiments, with their exposure queries.")
    id: str = Field(description="The identifier type that experiments randomise on.")

    file_key: ClassVar[str] = "file"
    unit_key: ClassVar[str] = "id"
    implied: ClassVar[dict[str, str]] = {"platform": "growthbook"}

    @model_validator(mode="after")
    def _require_one_origin(self) -> Self:
        if (self.url is None) == (self.file is None):
            raise ValueError("give either `url` and `token`, or `file`")
        if (self.url is None) != (self.token is None):
            raise ValueError('`url` and `token` go together; write the key as `token: "${GROWTHBOOK_TOKEN}"`')
        return self

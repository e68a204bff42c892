"""What a catalog holds once it is loaded."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, create_model

from aavalid.errors import SettingsError
from aavalid.settings import MetricSettings, Names
from aavalid.suggestions import suggestion


def _check_cron(text: str) -> str:
    try:
        if len(text.split()) == 5 and CronSim(text, datetime.now(UTC)):
            return text
    except CronSimError:
        pass
    raise ValueError('not a cron of five fields; write "0 3 * * *" for 03:00 UTC each night')


def _check_blocks(names: tuple[str, ...]) -> tuple[str, ...]:
    if not all(re.fullmatch(r"[\w-]+/[\w-]+", name) for name in names):
        raise ValueError("name each block as type-slug/name, such as slack-webhook/metrics; URLs go under `urls`")
    return names


def _listed_urls(urls: object) -> object:
    """A variable with an empty default, as in ${SLACK_URL:-}, makes a channel optional."""
    return [url for url in (urls if isinstance(urls, list | tuple) else [urls]) if url]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Population(Section):
    """Who entered the experiment, and when."""

    query: str = Field(description="SQL that gives the source's ID column and an entry time; or `sql`, a file.")
    entry_time: str = Field("entry_time", description="The column that holds the entry time.")


class Freshness(Section):
    query: str = Field(description="SQL that gives the time of the newest loaded data; or `sql`, a file.")
    max_lag_hours: float = Field(24, gt=0, description="How far before the window's end that time may be.")


class Source(Section):
    query: str = Field(description="SQL that may bind :start and :end; or `sql`, a file.")
    id: str = Field(description="The column that experiments randomise on.")
    window_days: int | None = Field(None, ge=1, description="start = end - window_days; end is the as-of date.")
    grain: Literal["id", "event"] = Field("id", description="Whether a row is one ID or one event.")
    event_time: str | None = Field(None, description="The events' time column, needed with a population.")
    population: Population | None = Field(None, description="Counts each ID once, from its first entry.")
    pre_experiment: Names = Field((), description="Columns that predate the experiment, which remedies may adjust for.")
    freshness: Freshness | None = Field(None, description="Refuses a load that has not arrived yet.")
    collapse: bool = Field(False, description="Have the warehouse collapse equal values to (value, count) rows.")
    timeout_seconds: float = Field(1800, gt=0, description="The time limit of each query.")
    retries: int = Field(3, ge=0, le=10, description="Further tries after a passing fault.")
    max_rows: int = Field(100_000_000, ge=1, description="A result with more rows is refused.")
    max_memory_mb: int | None = Field(
        None, ge=1, description="A larger result is refused; half of free memory by default."
    )


class Acknowledgement(Section):
    reason: str = Field(description="Why the finding can wait; the report shows it.")
    until: date = Field(description="The last date on which the current episode is quiet.")


class Metric(MetricSettings):
    source: str = Field(description="The name of the source that holds the metric's columns.")
    owner: str | None = Field(None, description="Who should act on a finding.")
    tags: Names = Field((), description="Labels to filter the report by.")
    description: str | None = Field(None, description="Shown on the metric's page.")
    acknowledged: Acknowledgement | None = Field(None, description="Quiets the current episode; it stays visible.")
    renamed_from: Names = Field((), description="Earlier names, whose history carries over.")
    min_ids_ratio: float = Field(
        0.5, ge=0, le=1, description="A result with under this share of the recent median of IDs is suspect."
    )


_optional_keys: dict[str, Any] = {
    name: (field.rebuild_annotation(), Field(None, description=field.description))
    for name, field in Metric.model_fields.items()
    if name != "renamed_from"
}
Defaults = create_model("Defaults", __base__=Section, __doc__="Keys laid under every metric.", **_optional_keys)


class Alerts(Section):
    urls: Annotated[tuple[SecretStr, ...], BeforeValidator(_listed_urls, json_schema_input_type=list[str] | str)] = (
        Field((), description="Apprise URLs, such as ${SLACK_URL}.")
    )
    blocks: Annotated[Names, AfterValidator(_check_blocks)] = Field(
        (), description="Prefect notification blocks, as type-slug/name."
    )


class Runner(Section):
    dask: str = Field(description="The address of a Dask scheduler, such as tcp://127.0.0.1:8786.")


class Catalog(Section):
    """Paths are absolute, defaults are laid under each metric, and SQL files are read into `query`."""

    path: Path
    warehouse: SecretStr = Field(description="A SQLAlchemy URL. A database file's path is relative to the catalog.")
    history: Path = Field(Path("history.duckdb"), description="The DuckDB file that keeps results.")
    history_wait_seconds: float = Field(30, ge=0, description="How long a run waits for a history that is held open.")
    report_dir: Path = Field(Path("site"), description="Where the report is written.")
    report_url: str | None = Field(None, description="Where readers open the report, for links in alerts.")
    stale_after_days: int = Field(2, ge=1, description="A verdict older than this is shown as stale.")
    schedule: Annotated[str, AfterValidator(_check_cron)] = Field(
        "0 3 * * *", description="The nightly run's cron, in UTC, for `aavalid serve`."
    )
    runner: Runner | None = Field(None, description="Runs the metrics on a Dask cluster, not on threads.")
    alerts: Alerts = Field(Alerts(), description="Where news is sent.")
    sources: dict[str, Source]
    metrics: dict[str, Metric]


def select_metrics(catalog: Catalog, names: Iterable[str] | None) -> list[str]:
    """The named metrics, each once; all of them if none is named."""
    chosen = list(dict.fromkeys(names or catalog.metrics))
    if unknown := [name for name in chosen if name not in catalog.metrics]:
        raise SettingsError(
            "\n".join(f"the catalog has no metric {name!r}; {suggestion(name, catalog.metrics)}" for name in unknown)
        )
    return chosen

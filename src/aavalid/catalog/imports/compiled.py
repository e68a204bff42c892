"""What every importer makes of a metric, and the SQL that they share."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic import SecretStr
from sqlglot import exp

from aavalid.errors import SettingsError
from aavalid.model.catalog import Catalog
from aavalid.model.experiments import ExperimentSettings, Exposures

TIME_COLUMN = "event_time"
END = exp.var(":end")
NEEDS_POPULATION = (
    "it is 1 for every ID that has a row, and without a `population` those are all the IDs; give the import one"
)


class UnsupportedError(Exception):
    """A metric can't be validated as it is defined. The message says why, and follows the metric's name."""


class DefinitionError(UnsupportedError):
    """A definition has a mistake, such as a typo. That is a fault of the catalog, unlike a feature that we lack."""


class UnavailableError(SettingsError):
    """A platform's API gave no whole answer. The catalog itself may be sound."""

    rest: Catalog | None = None
    """The catalog without that import and without experiments, if it has no fault."""


@dataclass(frozen=True)
class Api:
    url: str
    """With no path of the API's own."""
    token: SecretStr
    retries: int = 3


@dataclass
class Experiments:
    tables: list[Exposures] = field(default_factory=list)
    by_name: dict[str, ExperimentSettings] = field(default_factory=dict)
    unsupported: dict[str, str] = field(default_factory=dict)
    """The reason for each imported experiment that can't be checked."""


@dataclass(frozen=True)
class Compiled:
    source_name: str
    source: dict[str, Any]
    """The source's `query`, `id` and `event_time`."""
    keys: dict[str, Any]
    """The metric's keys."""
    platform_id: str | None = None
    by_inference: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The keys that the organisation's settings would give under each decision rule."""


@dataclass(frozen=True)
class MetricContext:
    """What the catalog says about a metric that is to be compiled."""

    unit: str
    has_population: bool
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The catalog's defaults and the metric's own entry, parsed, and with no default filled in."""
    attributes: Sequence[str] = ()
    """The columns that are wanted beside the metric's, such as its segments."""

    def refuse(self, keys: Sequence[str], reason: str) -> None:
        """Raises UnsupportedError if any of these keys is set, since it would give this metric a wrong result."""
        if used := [key for key in keys if self.settings.get(key)]:
            raise UnsupportedError(f"{reason}, so it can't have `{used[0]}`; write `{used[0]}: null` in its entry")

    def refuse_for_lookback(self) -> None:
        self.refuse(("looks", "pre_period_days"), "its window counts back from the experiment's last day")


class Importer(Protocol):
    """Compiles another tool's definitions into the warehouse's SQL and our keys."""

    held_keys: frozenset[str]
    """The metric keys whose values the platform holds. A catalog that overrides one no longer says what runs there."""
    held_defaults: frozenset[str]
    """Those of them that `defaults` override too. For the rest, `defaults` say what the platform is set to."""

    @property
    def names(self) -> list[str]: ...

    @property
    def units(self) -> list[str]:
        """What experiments could randomise on."""

    def compile(self, name: str, context: MetricContext) -> Compiled: ...


@dataclass(frozen=True)
class EventRows:
    """Rows, and the SQL that reads each column from them."""

    rows: str
    id: str
    time: str
    columns: Mapping[str, str]
    compared_time: str | None = None
    """The time that is compared with an ID's entry, where it is not `time`."""


def stacked(parts: Sequence[EventRows], unit: str, dialect: str, texts: Collection[str] = ()) -> dict[str, Any]:
    """A source of all the parts' events in the window. Each part is NULL in the columns of the others.

    The columns in `texts` are counted and not added, so they may be of any type.
    """
    names = list(dict.fromkeys(name for part in parts for name in part.columns))

    def column(part: EventRows, name: str) -> str:
        if name in part.columns and (len(parts) == 1 or name not in texts):
            return part.columns[name]
        # A bare NULL has no type, which PostgreSQL refuses in a union of three.
        return exp.cast(exp.var(part.columns.get(name, "NULL")), "text" if name in texts else "int").sql(dialect)

    selects, identifier = [], exp.to_identifier(unit, quoted=True).sql(dialect)  # It may be `user` or `order`.
    for part in parts:
        columns = [f"{part.id} AS {identifier}", f"{part.compared_time or part.time} AS {TIME_COLUMN}"]
        columns += [f"{column(part, name)} AS {name}" for name in names]
        selects.append(in_window(columns, part.rows, part.id, part.time))
    return {"query": "\nUNION ALL\n".join(selects), "id": unit, "event_time": TIME_COLUMN}


def in_window(columns: Sequence[str], rows: str, id_column: str, time: str) -> str:
    """The rows, named `f`, that can be randomised and lie in the window."""
    lines = [
        f"SELECT {', '.join(columns)}",
        f"FROM (\n{rows}\n) AS f",
        f"WHERE {id_column} IS NOT NULL AND {time} >= :start AND {time} < :end",
    ]
    return "\n".join(lines)


def before(time: exp.Expression, count: int, unit: str) -> exp.Expression:
    return exp.DateAdd(this=time, expression=exp.Literal.number(-count), unit=exp.var(unit.upper()))

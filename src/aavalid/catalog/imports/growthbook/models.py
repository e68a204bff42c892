"""GrowthBook's definitions, as its API and its metrics.yml spell them."""

from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from aavalid.model.fields import Names, Section, one_of

Unit = Literal["minutes", "hours", "days", "weeks"]
MINUTES: dict[str, int] = {"minutes": 1, "hours": 60, "days": 24 * 60, "weeks": 7 * 24 * 60}

# These say where a definition is kept or how a result is shown. They change no value and no test.
_DESCRIBING = {
    *("id", "organization", "datasource", "datasourceId", "projects", "managedBy", "dateCreated", "dateUpdated"),
    *("inverse", "displayAsPercentage", "metricAutoSlices", "targetMDE", "maxPercentChange"),
    *("riskThresholdSuccess", "riskThresholdDanger"),
}
_OPERATORS = (
    *("=", "!=", "<", "<=", ">", ">=", "between", "not_between", "in", "not_in", "is_null", "not_null"),
    *("is_true", "is_false", "contains", "not_contains", "starts_with", "ends_with", "sql_expr", "saved_filter"),
)


class Record(Section):
    """We read a few of its keys, and pass over the rest."""

    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False, extra="ignore")

    @model_validator(mode="before")
    @classmethod
    def _without_unread(cls, keys: Any) -> Any:
        if not isinstance(keys, dict):
            return keys
        return {key: value for key, value in keys.items() if value not in (None, "") and not cls._ignores(key)}

    @classmethod
    def _ignores(cls, key: str) -> bool:
        return False


class StrictRecord(Record):
    """Part of a metric. An unknown key is refused, since it may change the metric's values."""

    model_config = ConfigDict(extra="forbid")
    ignored: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def _ignores(cls, key: str) -> bool:
        return key in _DESCRIBING or key in cls.ignored


class Labelled(StrictRecord):
    name: str
    description: str | None = None
    owner: str | None = None
    owner_email: str | None = None
    """The API's `owner` may be a user's ID. It then gives this too."""
    tags: Names = ()
    archived: bool = False


class JsonField(Record):
    datatype: str | None = None


class Column(Record):
    column: str
    datatype: str | None = None
    json_fields: dict[str, JsonField] = Field(default_factory=dict)
    is_virtual: bool = False
    sql: str | None = None
    deleted: bool = False


class FactTable(Labelled):
    ignored = ("autoSliceUpdatesEnabled", "columnsError", "columnRefreshPending", "aggregatedFactTableSettings")

    sql: str
    user_id_types: Names
    event_name: str | None = None
    timestamp_column: str = "timestamp"
    columns: tuple[Column, ...] = ()

    @cached_property
    def virtual_columns(self) -> dict[str, str]:
        """The SQL of each."""
        return {one.column: one.sql for one in self.columns if one.is_virtual and one.sql and not one.deleted}

    def type_of(self, name: str) -> str | None:
        """GrowthBook's type of a column or of a path into JSON, if it is known."""
        head, _, path = name.partition(".")
        if name == self.timestamp_column:
            return "date"
        if (column := next((one for one in self.columns if one.column == head), None)) is None:
            return None
        return column.json_fields.get(path, JsonField()).datatype if path else column.datatype


class SavedFilter(StrictRecord):
    ignored = ("name", "description", "factTableId")

    value: str


class RowFilter(StrictRecord):
    operator: Annotated[str, one_of(dict.fromkeys(_OPERATORS), "an operator")]
    column: str | None = None
    values: tuple[str, ...] = ()


class ColumnRef(StrictRecord):
    fact_table_id: str
    column: str | None = None
    aggregation: Literal["sum", "max", "count distinct", "hll merge", "kll merge"] = "sum"
    filters: Names = ()
    inline_filters: dict[str, Names] = Field(default_factory=dict)
    row_filters: tuple[RowFilter, ...] | None = None
    aggregate_filter_column: str | None = None
    aggregate_filter: str | None = None

    @property
    def threshold_column(self) -> str | None:
        """The column whose total each ID must bring past `aggregateFilter`, where the metric counts IDs."""
        counts_ids = self.column in (None, "$$distinctUsers")
        return self.aggregate_filter_column if counts_ids and self.aggregate_filter else None

    @property
    def all_filters(self) -> tuple[RowFilter, ...]:
        """`filters` and `inlineFilters` are older spellings, which GrowthBook reads only without `rowFilters`."""
        if self.row_filters is not None:
            return self.row_filters
        inline = {name: tuple(filter(None, values)) for name, values in self.inline_filters.items()}
        return (
            *(RowFilter(operator="saved_filter", values=(name,)) for name in self.filters),
            *(RowFilter(operator="in", column=name, values=values) for name, values in inline.items() if values),
        )


class Capping(StrictRecord):
    type: Literal["none", "absolute", "percentile"] = "none"
    value: float = 0
    ignore_zeros: bool = False


class WindowSettings(StrictRecord):
    type: Literal["none", "conversion", "lookback"] = "none"
    delay_hours: float = 0
    delay_value: float | None = None
    delay_unit: Unit = "hours"
    window_value: float = 72
    window_unit: Unit = "hours"

    @property
    def delay_minutes(self) -> float:
        return self.delay_hours * 60 if self.delay_value is None else self.delay_value * MINUTES[self.delay_unit]

    @property
    def minutes(self) -> float:
        return self.window_value * MINUTES[self.window_unit]


class Quantile(StrictRecord):
    ignored = ("quantileEventCountColumn",)  # Only for sketches, which are refused

    type: Literal["event", "unit"]
    quantile: float
    ignore_zeros: bool = False


class Prior(StrictRecord):
    override: bool = False
    proper: bool = False
    mean: float = 0
    stddev: float = 0.3


class RegressionAdjustment(StrictRecord):
    override: bool = False
    enabled: bool = False
    days: int = 14


class Settings(StrictRecord):
    """What both kinds of metric may set."""

    capping_settings: Capping = Capping()
    window_settings: WindowSettings = WindowSettings()
    prior_settings: Prior = Prior()
    min_sample_size: float | None = None
    min_percent_change: float | None = None


class FactMetric(Labelled, Settings):
    ignored = ("funnelSettings",)  # Only for funnels, which are refused

    metric_type: Literal["proportion", "retention", "mean", "ratio", "quantile"]
    numerator: ColumnRef
    denominator: ColumnRef | None = None
    quantile_settings: Quantile | None = None
    regression_adjustment_settings: RegressionAdjustment = RegressionAdjustment()

    @property
    def is_event_quantile(self) -> bool:
        settings = self.quantile_settings
        return self.metric_type == "quantile" and settings is not None and settings.type == "event"


class MetricDefaults(Record):
    prior_settings: Prior = Prior()
    minimum_sample_size: float | None = None
    min_percentage_change: float | None = None


class Organisation(Record):
    """The settings that a new experiment starts with."""

    stats_engine: Literal["bayesian", "frequentist"]
    confidence_level: float = 0.95
    p_value_threshold: float = 0.05
    sequential_testing_enabled: bool = False
    sequential_testing_tuning_parameter: float = 5_000
    regression_adjustment_enabled: bool = False
    regression_adjustment_days: int = 14
    attribution_model: str = "firstExposure"
    metric_defaults: MetricDefaults = MetricDefaults()

    @property
    def inference(self) -> str:
        if self.stats_engine == "bayesian":
            return "bayesian"
        return "sequential" if self.sequential_testing_enabled else "fixed"

    @property
    def ignores_conversion_windows(self) -> bool:
        return self.attribution_model == "experimentDuration"


class ExposureQuery(Record):
    id: str
    identifier_type: str = ""
    sql: str = ""
    dimension_columns: Names = ()


class IdentifierJoin(Record):
    identifier_types: Names = ()
    sql: str = ""


class DataSource(Record):
    id: str
    name: str = ""
    type: str = ""
    assignment_queries: tuple[ExposureQuery, ...] = ()
    identifier_join_queries: tuple[IdentifierJoin, ...] = ()

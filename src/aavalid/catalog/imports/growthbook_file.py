"""GrowthBook's definitions, as the body of its bulk import and its metrics.yml spell them."""

from typing import Any, ClassVar, Literal

from pydantic import ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from aavalid.model.fields import Names, Section

Unit = Literal["minutes", "hours", "days", "weeks"]
MINUTES: dict[str, int] = {"minutes": 1, "hours": 60, "days": 24 * 60, "weeks": 7 * 24 * 60}


class _Data(Section):
    """An unknown key is refused, since it may change what the metric is."""

    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False)
    ignored: ClassVar[tuple[str, ...]] = ()
    """Keys that change no value and no test."""

    @model_validator(mode="before")
    @classmethod
    def _without_ignored(cls, keys: Any) -> Any:
        if not isinstance(keys, dict):
            return keys
        return {key: value for key, value in keys.items() if key not in cls.ignored and value not in (None, "")}


class _Labelled(_Data):
    name: str
    description: str | None = None
    owner: str | None = None
    tags: Names = ()
    archived: bool = False


class FactTable(_Labelled):
    ignored = ("datasource", "projects", "managedBy", "columns", "autoSliceUpdatesEnabled")

    sql: str
    user_id_types: Names
    event_name: str | None = None
    timestamp_column: str = "timestamp"


class SavedFilter(_Data):
    ignored = ("name", "description", "managedBy")

    value: str


class RowFilter(_Data):
    operator: str
    column: str | None = None
    values: tuple[str, ...] = ()


class ColumnRef(_Data):
    fact_table_id: str
    column: str | None = None
    aggregation: Literal["sum", "max", "count distinct"] = "sum"
    filters: Names = ()
    inline_filters: dict[str, Names] = Field(default_factory=dict)
    row_filters: tuple[RowFilter, ...] = ()
    aggregate_filter_column: str | None = None
    aggregate_filter: str | None = None


class Capping(_Data):
    type: Literal["none", "absolute", "percentile"] = "none"
    value: float = 0
    ignore_zeros: bool = False


class Window(_Data):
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


class Quantile(_Data):
    type: Literal["event", "unit"]
    quantile: float
    ignore_zeros: bool = False


class Prior(_Data):
    override: bool = False
    proper: bool = False
    mean: float = 0
    stddev: float = 0.3


class RegressionAdjustment(_Data):
    override: bool = False
    enabled: bool = False
    days: int = 14


class FactMetric(_Labelled):
    ignored = (
        *("datasource", "projects", "managedBy", "inverse", "displayAsPercentage", "metricAutoSlices", "targetMDE"),
        *("minPercentChange", "maxPercentChange", "riskThresholdSuccess", "riskThresholdDanger"),
    )

    metric_type: Literal["proportion", "retention", "mean", "ratio", "quantile"]
    numerator: ColumnRef
    denominator: ColumnRef | None = None
    capping_settings: Capping = Capping()
    window_settings: Window = Window()
    quantile_settings: Quantile | None = None
    prior_settings: Prior = Prior()
    regression_adjustment_settings: RegressionAdjustment = RegressionAdjustment()
    min_sample_size: float | None = None

    @property
    def is_event_quantile(self) -> bool:
        settings = self.quantile_settings
        return self.metric_type == "quantile" and settings is not None and settings.type == "event"

"""One metric of a scorecard, on an experiment's units."""

from dataclasses import dataclass, field

from aavalid.errors import DataError
from aavalid.model.metric_data import MetricData
from aavalid.model.settings import MetricSettings
from aavalid.sources.source_data import SourceData
from aavalid.stats.arrays import Floats, Positions


@dataclass(frozen=True)
class MeasuredMetric:
    name: str
    settings: MetricSettings
    data: MetricData
    units: Positions
    """For each row of the data, its row in the enrolment. A metric may leave some units out."""
    nulls: tuple[Floats, Floats] | None = None
    """Under `nulls: drop`, each unit's missing values, and how many values it should have."""
    before: dict[str, Floats] = field(default_factory=dict)
    """Pre-period values for each row, by their description. They are used only to check that the arms were alike."""


@dataclass(frozen=True)
class FailedMetric:
    name: str
    settings: MetricSettings
    reason: str
    is_early: bool = False
    """Nothing is wrong: the experiment has too little data for this metric so far."""


def measure(name: str, settings: MetricSettings, source: SourceData) -> MeasuredMetric | FailedMetric:
    """The source's units are the experiment's, in the order of its enrolment."""
    try:
        data, units = source.aligned_data(settings)
        nulls = source.null_counts(settings) if settings.nulls == "drop" else None
    except DataError as error:
        return FailedMetric(name, settings, str(error))
    return MeasuredMetric(name, settings, data, units, nulls)

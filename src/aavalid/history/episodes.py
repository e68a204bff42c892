"""An episode runs from the night on which a metric breaks until it is valid again."""

from datetime import date

from aavalid.model.catalog import Metric
from aavalid.model.results import Result


def is_acknowledged(metric: Metric, result: Result, day: date) -> bool:
    """Whether the result's episode is quiet on that day. One that began after the acknowledgement never is."""
    return (
        metric.acknowledged is not None and result.acknowledged_until is not None and day <= result.acknowledged_until
    )

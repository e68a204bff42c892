"""A metric's segments, each prepared as a metric of its own within the whole."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from aavalid.analysis.prepared import PreparedMetric
from aavalid.model.metric_data import MetricData
from aavalid.model.series import Segment
from aavalid.model.settings import MIN_SIZE, MetricSettings
from aavalid.stats.arrays import Flags


def segment_data(data: MetricData) -> Iterator[tuple[Segment, MetricData, Flags]]:
    """Each level's data, and which rows of the whole those are."""
    for column, factor in data.segments.items():
        for code in np.flatnonzero(np.bincount(factor.codes)).tolist():
            yield Segment(column, factor.levels[code]), data.within(factor, code), factor.codes == code


def prepare_segment(whole: PreparedMetric, part: MetricData, members: Flags) -> PreparedMetric:
    return PreparedMetric.of(part, _share_of(whole, part.ids), (whole, members))


def following(segment: PreparedMetric, whole: PreparedMetric) -> PreparedMetric:
    """The segment, under the changed settings of its whole metric."""
    assert segment.population
    if whole.rows is segment.population[0].rows:  # The change leaves the order of the rows as it was.
        return replace(segment, settings=_share_of(whole, segment.ids), population=(whole, segment.population[1]))
    return prepare_segment(whole, segment.data, segment.population[1])


def _share_of(whole: PreparedMetric, ids: int) -> MetricSettings:
    size = whole.settings.size
    return whole.settings.model_copy(update={"size": size and max(MIN_SIZE, round(size * ids / whole.data.ids))})

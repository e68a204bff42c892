"""Runs a metric's method and rule on one assignment that the test chooses, to hold them to another implementation."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from aavalid.analysis.ordering import aligned
from aavalid.analysis.prepared import PreparedMetric
from aavalid.analysis.table_check import table_source
from aavalid.model.settings import MetricSettings
from aavalid.sources.tables import from_table
from aavalid.stats.designs.assignments import Assignments
from aavalid.stats.designs.base import Allocation, Design
from aavalid.stats.engine.seeds import Batch

OUT, OTHER_ARM = -1, 2


class Given(Design):
    """Each row's stratum is its arm plus one."""

    def draw(self, batch):
        arms = range(len(self.allocation.shares))
        counts = np.stack([self.units.counts * (self.units.strata == arm + 1) for arm in arms])
        return Assignments.of_counts(counts[..., None])


def estimates_on_arms(frame, arms, members=None, **keys):
    """`arms` has 0, 1, OTHER_ARM or OUT for each row. An `id` column makes rows events, and `time` dates them."""
    settings = MetricSettings(**({} if "numerator" in keys else {"column": "x"}) | keys)
    columns = {name: np.asarray(frame[name]) for name in frame}
    columns["given"] = (np.asarray(arms, int) + 1 + 4 * (0 if members is None else members)).astype(str)
    options = table_source(id="id" if "id" in frame else None, event_time="time" if "time" in frame else None)
    read = settings.model_copy(update={"segments": ("given",)})
    data = from_table(pa.table(columns), options, [read]).metric_data(read)
    is_member, codes = np.divmod(np.array(data.segments["given"].levels, int)[data.segments["given"].codes], 4)
    rows = replace(aligned(data, settings), members=None if members is None else is_member > 0, strata=codes)
    metric = replace(PreparedMetric.of(data, settings), rows=rows)
    shares = tuple(np.mean(codes == arm + 1) for arm in range(max(2, codes.max())))
    design = Given(metric.measurements.units, Allocation(shares, np.mean(codes > 0)))
    return metric, metric.test.simulate(design, Batch(1, (0,))).estimates(0.0, settings.effect)


def on_arms(frame, arms, members=None, **keys):
    """The p-value and the difference."""
    metric, estimates = estimates_on_arms(frame, arms, members, **keys)
    return metric.rule.decide(estimates).p_values[0], estimates.differences[-1, 0]


def by_look(frame, arms, members=None, **keys):
    metric, estimates = estimates_on_arms(frame, arms, members, **keys)
    return metric.rule.p_values(estimates)[:, 0]

"""Where less is simulated to save time, the answer is that of the whole simulation."""

import numpy as np
import pandas as pd
import pytest

from aavalid.analysis.diagnosis import probes
from aavalid.analysis.prepared import PreparedMetric
from aavalid.analysis.segments import prepare_segment, segment_data
from aavalid.model.metric_data import Factor, MetricData
from aavalid.model.settings import MetricSettings
from aavalid.stats.designs.base import Allocation
from aavalid.stats.engine.seeds import Batch
from aavalid.stats.last_look import last_estimates
from benchmarks.generated import healthy_events
from tests.stats.given_arms import Given, estimates_on_arms


@pytest.mark.parametrize(
    "keys",
    [
        {"aggregate": "sum", "cap": "p95", "effect": "relative"},
        {"aggregate": "sum", "test": "skew_corrected"},
        {"aggregate": "sum", "test": "mann_whitney"},
        {"per": "event", "quantile": 0.8, "test": "woodruff"},
    ],
)
def test_the_last_look_alone_has_the_statistic_that_it_has_among_all_looks(keys):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(healthy_events(rng, 400, days=4))
    metric, expected = estimates_on_arms(frame, rng.choice(2, 400, p=[0.7, 0.3])[frame.id], looks="daily", **keys)
    design, effect = Given(metric.measurements.units, Allocation((0.7, 0.3))), metric.settings.effect
    alone = metric.experiment(metric.settings.splits[0].comparisons[0])
    once = alone.test_of(metric.measurements.at_last_look())
    for test in (metric.test, once):
        found = last_estimates(test.simulate(design, Batch(1, (0,))), effect)
        np.testing.assert_allclose(found.statistics, expected.statistics[-1:], rtol=1e-9)


@pytest.mark.parametrize("in_segment", [False, True])
def test_a_search_under_the_caps_of_all_ids_sees_the_rates_of_each_replicates_own(in_segment):
    rng = np.random.default_rng(0)
    values, part = rng.lognormal(0, 1.8, 4_000), Factor((rng.random(4_000) < 0.6).astype(np.int32), ("a", "b"))
    data = MetricData(values, segments={"part": part})
    metric = PreparedMetric.of(data, MetricSettings(column="x", cap="p99", splits="18/2"))
    if in_segment:
        metric = prepare_segment(metric, *next(segment_data(data))[1:])
    (comparison,) = metric.settings.splits[0].comparisons
    rough, exact = probes.rough_experiment(metric, comparison), metric.experiment(comparison)
    assert rough.cost < exact.cost / 2
    found, expected = (each.run([20_000], (0,)).judgement for each in (rough, exact))
    assert expected.lower.estimate > 3 * 0.025
    assert found.lower.estimate == pytest.approx(expected.lower.estimate, abs=0.012)
    assert found.higher.estimate == pytest.approx(expected.higher.estimate, abs=0.003)

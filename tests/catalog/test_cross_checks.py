import pytest

from aavalid.catalog.cross_checks import metric_faults, source_faults
from aavalid.model.catalog import Metric
from aavalid.model.source import Source

EVENTS = {
    "query": "SELECT * FROM t WHERE t >= :start",
    "id": "city",
    "window_days": 7,
    "grain": "event",
    "event_time": "t",
}
SWITCHBACK = {"period": "4h", "washout": "15m"}


def faults(source, metric):
    source, metric = Source(**EVENTS | source), Metric(**{"source": "s", "aggregate": "count"} | metric)
    return [str(fault) for fault in (*source_faults(source), *metric_faults(metric, source))]


@pytest.mark.parametrize(
    ("source", "metric", "message"),
    [
        ({"event_time": None}, {"looks": "daily"}, "needs event rows with times"),
        ({"event_time": None}, {"window": "1d"}, "needs event rows with times"),
        (SWITCHBACK | {"sample_ids": 10_000}, {}, "samples IDs"),
        ({"arm": "variant"}, {}, "from `exposures`"),
        ({"query": "SELECT * FROM t"}, {"pre_period_days": 7}, "bind :start"),
        ({}, {"strata": "city"}, "is the source's ID"),
        ({}, {"numerator": {"column": "city", "aggregate": "sum"}, "denominator": {}}, "is the source's ID"),
        ({}, {"filter": "x > 0 -- hunter2"}, "holds a comment"),
        ({"washout": "15m"}, {}, "needs period"),
        (SWITCHBACK | {"event_time": None}, {}, "needs the events' times"),
        (SWITCHBACK | {"population": {"query": "SELECT 1"}}, {}, "no population enters"),
        (SWITCHBACK, {"delay": "1h"}, "is a switchback"),
    ],
)
def test_keys_that_their_source_cannot_serve_are_refused(source, metric, message):
    (fault,) = faults(source, metric)
    assert message in fault


def test_a_switchbacks_place_may_be_a_stratum_or_a_covariate():
    metric = {"strata": "city", "covariates": "city", "looks": "daily", "filter": "note <> '-- none'"}
    assert faults(SWITCHBACK | {"pre_experiment": "city"}, metric) == []

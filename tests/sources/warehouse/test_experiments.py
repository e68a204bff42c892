from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from aavalid.errors import DataError
from aavalid.sources.warehouse import queries
from tests.sources.event_oracle import EXPOSURES, METRICS, SPANS, assert_matches, exposed, shop, with_looks
from tests.sources.warehouse.test_event_keys import EVENTS, QUERY, load


@pytest.fixture
def logged(warehouse):
    events, entries = shop()
    load(warehouse, events, entries)
    return warehouse, events, entries


def test_each_experiment_matches_pandas_on_its_own_ids_and_days(logged, monkeypatch):
    warehouse, events, entries = logged
    sent, read = [], queries.read
    monkeypatch.setattr(queries, "read", lambda *args, **keys: sent.append(args[2]) or read(*args, **keys))
    found = warehouse.experiments(QUERY, METRICS | with_looks(METRICS), EXPOSURES, SPANS, **EVENTS)
    assert found.keys() == SPANS.keys() - {"unseen"}
    assert sum("aavalid_entries" in sql for sql in sent) == 2, "one statement, and one for the quantiles of events"
    for name, reading in found.items():
        entered = exposed(entries, name)
        assert reading.source.ids.to_pylist() == sorted(entered.index)
        for metric, settings in reading.metrics.items():
            ids = reading.source.metric_ids(settings).to_pylist()
            assert_matches(reading.data(metric), ids, settings, events, entered, *SPANS[name], [5])


def test_metrics_stay_aligned_with_the_ids_that_are_asked_for(duck):
    load(duck, *shop())
    metrics = with_looks({name: METRICS[name] for name in ("revenue", "average", "p90")})
    reading = duck.experiments(QUERY, metrics, EXPOSURES, SPANS, **EVENTS)["it's odd"]
    ids = np.random.default_rng(0).permutation(reading.source.ids.to_pylist())[2:]
    chosen = reading.source.for_ids(pa.chunked_array([ids]))
    assert chosen.ids is None
    for name, settings in reading.metrics.items():
        data, units = chosen.aligned_data(settings)
        expected = {each: value for each, value in reading.by_id(name).items() if each in ids}
        assert dict(zip(ids[units], data.values, strict=True)) == expected
        assert data.activity.values[np.diff(data.activity.rows, append=-1) != 0].tolist() == data.values.tolist()
    with pytest.raises(DataError, match="lost 1 ID"):
        reading.source.for_ids(pa.chunked_array([[-1]]))


def test_an_experiment_with_no_events_has_zeros_and_a_broken_exposure_fails_no_other(duck):
    duck.table("t", "id INT, seen TIMESTAMP, x INT", [(9, "2024-02-20 10:00", None), (1, "2024-02-20 10:00", None)])
    rows = [("a", 1, "2024-02-21 08:00"), ("b", None, "2024-02-20"), ("b", 2, None), ("b", 9, "2024-02-20")]
    duck.table("e", "experiment TEXT, id INT, entry_time TIMESTAMP", rows)
    spans = dict.fromkeys("ab", (date(2024, 2, 20), date(2024, 2, 23)))
    metrics = {"x": {"aggregate": "count"}, "gaps": {"column": "x", "aggregate": "sum", "nulls": "drop"}}
    found = duck.experiments("FROM t", metrics, "FROM e", spans, **EVENTS)
    assert (found["a"].by_id(), found["b"].by_id()) == ({1: 0}, {9: 1})
    assert np.array(found["b"].source.null_counts(found["b"].metrics["gaps"])).tolist() == [[1], [1]]
    del spans["b"]
    assert duck.experiments("FROM t", metrics, "FROM e", spans, **EVENTS)["a"].by_id() == {1: 0}


def test_the_sources_own_population_still_gives_its_covariates(logged):
    warehouse, _, entries = logged
    population = {"query": "SELECT id, entry_time, id * 2 AS twice FROM entries"}
    metrics = {"x": {"aggregate": "count", "covariates": "twice"}}
    reading = warehouse.experiments(QUERY, metrics, EXPOSURES, SPANS, population=population, **EVENTS)["even"]
    expected = pd.Series(reading.data().covariates["twice"], list(reading.by_id()))
    assert expected.to_dict() == {each: each * 2 for each in exposed(entries, "even").index}

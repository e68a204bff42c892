"""The three scans of `sample_ids` run on every warehouse. These tables are tiny, so few IDs are left unsent."""

import pytest

from aavalid.errors import DataError
from tests.conformance.test_events import ENTERED, GAPPY, QUERY, SUM
from tests.sources.event_oracle import METRICS, with_looks
from tests.sources.warehouse.sampled import SampledReading, assert_samples


def assert_all_sample(engine, query, metrics, **source):
    sampled, whole = SampledReading(engine.catalog(query, metrics, **source), 8), engine.read(query, metrics, **source)
    for name in metrics:
        assert_samples(sampled, whole, name)


def test_a_row_per_id(engine):
    metrics = {name: {"column": name, "nulls": "drop"} for name in ("tiny", "price", "rough", "paid")}
    ratio = {"numerator": "exact", "denominator": "price", "covariates": "tiny", "segments": ["plan", "paid", "rough"]}
    assert_all_sample(engine, "SELECT * FROM users", metrics | {"ratio": ratio | {"nulls": "zero"}})


def test_events_with_looks(engine):
    metrics = {name: METRICS[name] for name in ("converted", "average", "cuped", "p90")}
    metrics |= {"gappy": GAPPY["drop"], "sides": SUM | {"segments": "side"}}
    assert_all_sample(engine, QUERY, with_looks(metrics), **ENTERED)


def test_rows_that_need_a_key_get_one_that_is_not_the_id(engine):
    catalog = engine.catalog(QUERY, {"x": SUM | {"looks": "daily"}}, **ENTERED)
    with_ids, without = (SampledReading(catalog, 8, keep_ids).data() for keep_ids in (True, False))
    assert sorted(with_ids.activity.values) == sorted(without.activity.values)


def test_a_repeated_id_is_found(engine):
    with pytest.raises(DataError, match="repeated ID"):
        SampledReading(engine.catalog("SELECT id, x FROM events"), 8)

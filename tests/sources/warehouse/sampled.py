"""Reads a source through sampling, and keeps what the warehouse sent."""

import numpy as np

from aavalid.sources.query.value_sql import ValueSql
from aavalid.sources.sampling.sampler import read_sample
from aavalid.sources.warehouse.queries import Queries
from tests.sources.warehouse.helpers import AS_OF, Reading


class SampledReading(Reading):
    """It takes any sample size, so that small tables can be sampled too."""

    def __init__(self, catalog, sample_ids, keep_ids=True):
        queries, metrics = Queries(catalog, catalog.sources["s"], AS_OF), list(catalog.metrics.values())
        self.sent = []

        def run(select):
            self.sent.append(queries.run(select))
            return self.sent[-1]

        values = ValueSql(queries.prepare(metrics), queries.dialect)
        super().__init__(
            catalog, read_sample(values, metrics, sample_ids, run, values.layout.key_parts if keep_ids else [])
        )


def assert_samples(sampled, whole, name):
    """The counts are exact, and each ID that was sent has the value that it has without sampling."""
    ours, theirs = sampled.data(name), whole.data(name)
    assert (ours.ids, ours.dropped_ids) == (theirs.ids, theirs.dropped_ids), name
    assert sampled.by_id(name).items() <= whole.by_id(name).items(), name
    for column, factor in theirs.segments.items():
        sizes = [ours.within(ours.segments[column], code).ids for code in range(len(factor.levels))]
        assert (ours.segments[column].levels, sizes) == (factor.levels, np.bincount(factor.codes).tolist()), name


def with_sample(catalog, sample_ids):
    """The catalog's own check asks for more IDs than a quick test can have."""
    sources = {name: each.model_copy(update={"sample_ids": sample_ids}) for name, each in catalog.sources.items()}
    return catalog.model_copy(update={"sources": sources})

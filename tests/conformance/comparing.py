"""Whether a warehouse gives what DuckDB gives."""

import numpy as np
import pytest

from aavalid.errors import DataError
from aavalid.model.metric_data import Factor

ARRAYS = ("values", "denominators", "event_squares")


def assert_conforms(engine, duck, query, metrics, failing=(), **source):
    """`failing` names the metrics that must be errors, so that two errors don't pass for agreement."""
    found, expected = (each.read(query, metrics, **source) for each in (engine, duck))
    for name in metrics:
        if name in failing:
            # Snowflake has names in upper case, and the name of a column's type is the driver's.
            assert found.fault(name).lower().split(" holds ")[0] == expected.fault(name).lower().split(" holds ")[0]
        else:
            assert_same(found, expected, name)
    return found


def assert_same(found, expected, name):
    ours, theirs = _cells(found, name), _cells(expected, name)
    assert ours.keys() == theirs.keys(), name
    for key, value in theirs.items():
        assert ours[key] == (value if isinstance(value, str) else pytest.approx(value, rel=1e-12)), (name, key)


def _cells(reading, name):
    """All that the simulation is given, keyed so that row order plays no part."""
    try:
        data = reading.data(name)
    except DataError as error:
        pytest.fail(f"{name}: {error}")
    columns = {field: getattr(data, field) for field in ARRAYS if getattr(data, field) is not None}
    for group in ("covariates", "segments", "candidate_covariates"):
        columns |= {(group, key.lower()): _labels(column) for key, column in getattr(data, group).items()}
    columns |= {("strata", key.lower()): column.codes for key, column in data.strata.items()}
    cells = {"dropped": data.dropped_ids}
    ids = [str(each) for each in reading.source.metric_ids(reading.metrics[name]).to_pylist()]
    assert len(set(ids)) == len(ids)
    cells |= {(each, key): v for key, column in columns.items() for each, v in zip(ids, column.tolist(), strict=True)}
    if activity := data.activity:
        cells["days"] = str((activity.first_day, activity.day_count))
        for field in columns.keys() & ARRAYS:
            entries = zip(activity.rows, activity.days.tolist(), getattr(activity, field), strict=True)
            cells |= {(ids[row], field, day): value for row, day, value in entries}
    if events := data.events:
        days = np.zeros(len(events.rows)) if events.days is None else events.days
        listed = sorted(zip([ids[row] for row in events.rows], days.tolist(), events.values, strict=True))
        cells |= {("event", place, each, day): value for place, (each, day, value) in enumerate(listed)}
    return cells


def _labels(column):
    return np.array(column.levels)[column.codes] if isinstance(column, Factor) else column

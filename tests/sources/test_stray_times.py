import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aavalid import validate
from aavalid.sources.checks.stray_times import stray_times

QUICK = {"id": "id", "event_time": "seen", "aggregate": "count", "simulations": 1000, "diagnose": False}


def month(*strays):
    rng = np.random.default_rng(0)
    seen = np.datetime64("2024-03-01T00:00:00") + rng.integers(0, 28 * 86_400, 900)
    seen = np.append(seen, np.array(strays, seen.dtype))
    return pd.DataFrame({"id": np.append(rng.integers(0, 300, 900), [7] * len(strays)).astype(int), "seen": seen})


@pytest.mark.parametrize(
    ("strays", "keys"),
    [
        (["2024-04-08"], {"window": "7d"}),
        (["2042-03-05", "2024-06-01"], {"delay": "7d"}),
        (["9999-12-31"] * 50, {"looks": "daily"}),
        (["1970-01-01"] * 50, {"pre_period_days": 7}),
        (["2023-03-05"], {"looks": "daily"}),
    ],
)
def test_a_stray_time_is_named_and_the_advice_gives_the_clean_result(strays, keys):
    (refused,) = validate(month(*strays), **QUICK, **keys)
    assert f"has {len(strays)} time" in refused.reason
    (where,) = re.findall("`where: (.+)`", refused.reason)
    (found,), (clean,) = validate(month(*strays), where=where, **QUICK, **keys), validate(month(), **QUICK, **keys)
    assert (found.ids, found.false_positive_rate) == (clean.ids, clean.false_positive_rate)
    assert clean.ids > 100


@pytest.mark.parametrize("keys", [{}, {"window": "7d", "in_progress": "include"}])
def test_a_metric_that_does_not_depend_on_the_end_is_not_refused(keys):
    assert validate(month("9999-12-31"), **QUICK, **keys)[0].ids == month().id.nunique()


@given(st.integers(0, 6), st.integers(3, 60), st.integers(1, 300))
def test_weekends_and_a_short_last_day_are_not_stray(first, length, rows):
    days = [day for day in range(first, first + length) if day % 7 < 5]
    assert stray_times(np.repeat(days, [*[rows] * (len(days) - 1), 1]), "seen") == (None, None)

import pytest
from pydantic import ValidationError

from aavalid.model.durations import parse_duration
from aavalid.model.settings import MetricSettings


@pytest.mark.parametrize(
    ("text", "seconds"), [("72h", 259_200), ("1.5 Days", 129_600), ("15m", 900), ("2w", 1_209_600)]
)
def test_durations(text, seconds):
    assert parse_duration(text).seconds == seconds


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"window": 72}, "not a duration"),
        ({"window": "1M"}, "not a duration"),
        ({"delay": "-1d"}, "not a duration"),
        ({"window": "0h"}, "would hold no event"),
        ({"window": "9999w"}, "at most 3,660 days"),
        ({"aggregate": None, "column": "x", "filter": "y > 0"}, "filter chooses among an ID's events"),
        ({"aggregate": "count_distinct"}, "name the metric's column"),
        ({"no_events": "zero"}, "for aggregate: mean or max"),
        ({"aggregate": "sum", "numerator": "x", "denominator": {}}, "needs a column, unless"),
        ({"aggregate": None, "numerator": "x", "denominator": {"aggregate": "count"}}, "give both"),
        ({"numerator": {"colum": "x"}, "denominator": "y"}, "numerator.colum"),
        ({"pre_period_days": 7, "quantile": 0.5}, "not quantiles"),
        ({"pre_period_days": 7, "covariates": "pre_period"}, "rename that column"),
    ],
)
def test_keys_that_make_no_sense_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message) as caught:
        MetricSettings(**{"aggregate": "count"} | keys)
    assert caught.value.error_count() == 1


def test_keys_are_stored_as_written_and_read_back():
    keys = {"numerator": {"column": "x", "aggregate": "sum"}, "denominator": "y", "aggregate": "count", "window": "72h"}
    settings = MetricSettings(**keys, delay="0h")
    assert settings.non_default() == keys
    assert MetricSettings(**settings.non_default()) == settings

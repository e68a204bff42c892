"""Tests that read their error from the gaps between values are judged by what fresh data would give."""

import numpy as np
import pytest

import aavalid


def checked(values, quantile=0.95, **keys):
    keys = {"platform": "growthbook", "min_lift": 0} if "test" not in keys else keys
    return aavalid.validate({"x": values}, "x", quantile=quantile, diagnose=False, **keys)[0]


def woodruff_on_fresh_data(draw, arm_size, quantile, z):
    """The false-positive rate of the difference, where every experiment has new values."""
    reach = 1.96 * np.sqrt(quantile * (1 - quantile) / arm_size)
    low, middle, high = np.quantile(draw((2, 6_000, arm_size)), [quantile - reach, quantile, quantile + reach], axis=2)
    errors = np.sqrt((((high - low) / (2 * 1.96)) ** 2).sum(axis=0))
    return np.mean(abs(middle[1] - middle[0]) > z * errors)


@pytest.mark.parametrize("keys", [{}, {"test": "price_bonett"}])
@pytest.mark.parametrize("decimals", [9, 1])
def test_healthy_samples_are_valid(decimals, keys):
    rng = np.random.default_rng(0)
    results = [checked(rng.lognormal(3, 1, 20_000).round(decimals), **keys) for _ in range(6)]
    assert [result.verdict for result in results] == ["valid"] * 6


def test_healthy_events_are_valid():
    rng = np.random.default_rng(0)
    for _ in range(4):
        ids = rng.integers(0, 3_000, 10_000)
        frame = {"id": ids, "x": rng.lognormal(3, 0.5, 3_000)[ids] * rng.lognormal(0, 1, len(ids))}
        keys = {"id": "id", "per": "event", "quantile": 0.95, "platform": "growthbook", "diagnose": False}
        assert aavalid.validate(frame, "x", **keys)[0].verdict == "valid"


def test_a_thin_tail_gives_the_rate_of_fresh_data():
    rng = np.random.default_rng(0)
    rates = [checked(rng.lognormal(3, 1, 400), 0.97, test="woodruff").false_positive_rate for _ in range(8)]
    fresh = woodruff_on_fresh_data(lambda shape: rng.lognormal(3, 1, shape), 200, 0.97, 1.966)
    assert fresh < 0.0375
    assert np.mean(rates) == pytest.approx(fresh, abs=0.01)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda values: values.round(-1),
        lambda values: np.where(abs(values - 104) < 8, 99.99, values),
        lambda values: np.where(values > np.quantile(values, 0.95), values + 60, values),
    ],
    ids=["coarse steps", "one popular price", "a hole at the quantile"],
)
def test_ties_and_holes_are_still_caught(spoil):
    assert checked(spoil(np.random.default_rng(0).lognormal(3, 1, 20_000))).verdict == "invalid"

"""Tests that read their error from the gaps between values are judged by what fresh data would give."""

import numpy as np
import pytest

import aavalid


def checked(values, quantile=0.95, **keys):
    keys = keys if "test" in keys else keys | {"platform": "growthbook", "min_lift": 0}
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


@pytest.mark.parametrize(("quantile", "size"), [(0.95, 1_000), (0.95, 6_000)])
def test_a_size_above_the_data_gives_the_rate_of_fresh_data(quantile, size):
    rng = np.random.default_rng(0)
    samples = [rng.lognormal(3, 1, 300) for _ in range(6)]
    rates = [checked(each, quantile, test="woodruff", size=size).false_positive_rate for each in samples]
    fresh = woodruff_on_fresh_data(lambda shape: rng.lognormal(3, 1, shape), size // 2, quantile, 1.96)
    assert np.mean(rates) == pytest.approx(fresh, abs=0.01)


@pytest.mark.parametrize("keys", [{}, {"test": "price_bonett"}])
@pytest.mark.parametrize("size", [30_000, 30_000_000])
def test_healthy_samples_are_valid_at_a_far_larger_size(size, keys):
    assert checked(np.random.default_rng(0).lognormal(5, 1.2, 600), size=size, **keys).verdict == "valid"


def test_real_ties_are_still_caught_at_a_larger_size():
    assert checked(np.random.default_rng(0).lognormal(2, 0.6, 600).round(), size=30_000).verdict == "invalid"


def test_looks_at_a_larger_size_give_the_rate_of_data_of_that_size():
    rng = np.random.default_rng(0)

    def rate(id_count, size):
        ids = np.repeat(np.arange(id_count), 1 + rng.poisson(3, id_count))
        frame = {
            "id": ids,
            "x": rng.lognormal(3, 0.8, id_count)[ids] * rng.lognormal(0, 0.6, len(ids)),
            "at": np.datetime64("2024-01-01") + rng.integers(0, 4 * 86_400, len(ids)).astype("timedelta64[s]"),
        }
        keys = {"id": "id", "per": "event", "event_time": "at", "looks": "daily", "platform": "growthbook"}
        return aavalid.validate(frame, "x", quantile=0.9, size=size, diagnose=False, **keys)[0].false_positive_rate

    assert rate(400, 20_000) == pytest.approx(rate(20_000, None), abs=0.02)


def test_a_thin_tail_is_advised_a_size_at_which_fresh_data_is_valid():
    rng = np.random.default_rng(0)
    (result,) = aavalid.validate({"x": rng.lognormal(5, 1.2, 600)}, quantile=0.985, platform="growthbook")
    assert result.verdict == "invalid"
    assert checked(rng.lognormal(5, 1.2, result.remedies[0].settings["size"]), 0.985).verdict == "valid"

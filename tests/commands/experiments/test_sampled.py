"""Experiments under `sample_ids`, against the same experiments read whole."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from aavalid.commands.experiments.checking import check_experiments
from aavalid.sources.warehouse import queries
from tests.commands.experiments.shop import EXPOSURES, USERS, Shop, day
from tests.sources.warehouse.sampled import with_sample

FIRST_ID, SAMPLE_IDS = 7 * 10**12, 500
SUM = {"column": "amount", "aggregate": "sum"}
FROM_SUMS = {
    "converted": {"aggregate": "any", "window": "1d", "test": "z"},
    "two orders": {"aggregate": "count", "threshold": ">=2", "effect": "relative"},
    "order value": {"column": "amount", "per": "event", "pre_period_days": 10, "effect": "relative"},
    "mean order": {"column": "amount", "aggregate": "mean", "looks": "daily"},
    "capped logs": SUM | {"cap": 150, "transform": "log1p", "pre_period_days": 7},
    "platform": {"aggregate": "count", "platform": "growthbook", "pre_period_days": 7}
    | {"cap": 3, "lower_cap": "p10", "cap_among": "nonzero"},
    "sequential": SUM | {"looks": "daily", "window": "2d", "inference": "sequential", "pre_period_days": 7},
}
OTHERS = {
    "p99": SUM | {"cap": "p99", "looks": "daily"},
    "median": {"column": "amount", "per": "event", "quantile": 0.5},
}


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """One experiment has three arms, an effect, and lost IDs on iOS. A small one reuses its arms."""
    shop = Shop(tmp_path_factory.mktemp("shop"))
    arms = shop.rng.choice(["control", "new", "other"], USERS)
    large = shop.expose("large", 0, 4, arms)
    small = shop.expose("small", 2, 5, np.where(arms == "new", "new", "control"))
    is_lost = (large.platform == "ios") & (large.arm == "other")
    shop.logs = [large[~is_lost], large[:20].assign(arm="new"), small[:600]]
    shop.orders.loc[(arms == "new")[shop.orders.user_id] & (shop.orders.ordered >= str(day(2))), "amount"] *= 1.2
    for table in (shop.orders, *shop.logs):
        table["user_id"] += FIRST_ID
    for log in shop.logs:
        log["account"] = log.user_id
    metrics = FROM_SUMS | OTHERS
    catalog = shop.catalog(metrics=metrics, exposures=EXPOSURES | {"segments": "platform", "metrics": list(metrics)})
    whole, sent, read = check_experiments(catalog, day(7)), [], queries.read
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(queries, "read", lambda *args, **keys: sent.append(read(*args, **keys)) or sent[-1])
        sampled = check_experiments(with_sample(catalog, SAMPLE_IDS), day(7))
    return sampled.experiments, whole.experiments, sent


def pairs(checked, names):
    (ours, _), (exact, _), _ = checked
    found = [(a, b) for a, b in zip(ours.results, exact.results, strict=True) if a.metric in names]
    assert len(found) == 2 * len(names)
    return found


@pytest.mark.parametrize("name", FROM_SUMS)
def test_the_result_comes_from_all_the_ids(checked, name):
    for ours, exact in pairs(checked, [name]):
        assert ours.sampled
        assert (ours.key, ours.ids) == (exact.key, exact.ids)
        for field in ("control_ids", "treatment_ids", "outcome", "day", "faded"):
            assert getattr(ours.observed, field) == getattr(exact.observed, field), field
        for field in ("control_level", "treatment_level", "difference", "lift", "p_value", "sample_ratio_p_value"):
            assert getattr(ours.observed, field) == pytest.approx(getattr(exact.observed, field), rel=1e-6), field
        chance, expected = ours.observed.randomisation_p_value, exact.observed.randomisation_p_value
        ties = 0.05 if name in ("converted", "two orders") else 0.01  # Shuffles of a yes or no often tie; coins don't.
        assert chance == pytest.approx(expected, abs=ties + 5 * stats.bernoulli.std(expected) / 1_000**0.5)
        assert chance <= ours.observed.adjusted_p_value <= 16 * chance + 1e-12


def test_a_percentile_cap_is_the_samples_and_a_quantile_has_only_a_verdict(checked):
    for ours, exact in pairs(checked, ["p99"]):
        assert ours.observed.treatment_level == pytest.approx(exact.observed.treatment_level, rel=1e-3)
    for ours, exact in pairs(checked, ["median"]):
        assert (ours.observed.control_ids, ours.observed.p_value) == (exact.observed.control_ids, None)
        assert ours.false_positive_rate is not None
        assert "needs more than each arm's sums" in ours.reason


def test_the_arms_and_their_problems_are_those_of_all_the_ids(checked):
    (ours, _), (exact, _), _ = checked
    assert (ours.arms, ours.left_out_ids) == (exact.arms, exact.left_out_ids)
    assert [each.kind for each in ours.problems] == ["several_arms", "sample_ratio", "shared_assignment"]
    assert ours.problems[:2] == exact.problems[:2]
    assert "one ID in 5" in ours.not_checked
    assert (ours.any_significant_rate, exact.not_checked) == (None, None)


def test_a_small_experiment_is_checked_as_without_the_key(checked):
    (_, ours), (_, exact), _ = checked
    assert ours.not_checked is None
    assert [each.to_dict() for each in ours.results] == [each.to_dict() for each in exact.results]


def test_no_id_is_sent(checked):
    columns = [column for table in checked[2] for column in table.columns if not pa.types.is_floating(column.type)]
    texts = {text for column in columns for text in column.cast(pa.string()).unique().to_pylist()}
    assert "control" in texts
    assert texts.isdisjoint(str(FIRST_ID + number) for number in range(USERS))


@pytest.mark.parametrize("sample_ids", [None, SAMPLE_IDS])
def test_a_covariate_that_ids_without_events_lack_is_refused(tmp_path, sample_ids):
    shop = Shop(tmp_path)
    shop.expose("test", 0, 4)["tenure"] = np.arange(USERS) % 9
    shop.orders["age"] = 20 + shop.orders.user_id % 50
    metrics = {
        "of events": SUM | {"covariates": "age", "nulls": "zero"},
        "of exposures": SUM | {"covariates": "tenure"},
        "mean": {"column": "amount", "aggregate": "mean", "covariates": "age", "nulls": "drop"},
    }
    catalog = shop.catalog(metrics=metrics, exposures=EXPOSURES | {"metrics": list(metrics)})
    (experiment,) = check_experiments(with_sample(catalog, sample_ids), day(7)).experiments
    (refused,) = (result for result in experiment.results if result.observed is None)
    assert refused.metric == "of events"
    assert "Add it to the query of `population` or `exposures`" in refused.reason


def test_a_metric_that_needs_every_id_is_told_that_the_experiment_is_what_is_sampled(tmp_path):
    shop = Shop(tmp_path)
    shop.expose("test", 0, 4)
    catalog = shop.catalog(
        metrics={"balanced": SUM | {"assignment": "balanced"}}, exposures=EXPOSURES | {"metrics": ["balanced"]}
    )
    (experiment,) = check_experiments(with_sample(catalog, SAMPLE_IDS), day(7)).experiments
    assert "remove `sample_ids` from every source of its scorecard" in experiment.results[0].reason

import pytest

from aavalid.commands.experiments.checking import check_experiments
from aavalid.commands.experiments.listing import lint_exposures
from aavalid.model.experiments import ExperimentSettings, Exposures
from tests.conformance.test_events import EVENTS, QUERY, SUM
from tests.sources.event_oracle import METRICS
from tests.sources.warehouse.helpers import AS_OF
from tests.sources.warehouse.sampled import with_sample

# `Test` and `test` are two experiments, whatever the collation. One ID of the first is in both arms.
LOG = """
    SELECT 'Test' AS experiment, id, CASE WHEN MOD(id, 2) = 0 THEN 0 ELSE 1 END AS arm, entry_time,
        'web' AS platform FROM entries
    UNION ALL SELECT 'Test', id, 0, entry_time, 'ios' FROM entries WHERE id = 3
    UNION ALL SELECT 'test', id, CASE WHEN id < 5 THEN 0 ELSE 1 END, entry_time, 'web' FROM entries"""


def checked(warehouse):
    catalog = warehouse.catalog(QUERY, {"x": SUM | {"simulations": 100}}, **EVENTS)
    exposures = Exposures(query=LOG, id="id", segments="platform")
    catalog = catalog.model_copy(update={"exposures": (exposures,), "experiments": {"test": ExperimentSettings()}})
    assert lint_exposures(catalog, AS_OF) == []
    found = check_experiments(catalog, AS_OF, finished=True)
    assert (found.errors, [each.error for each in found.experiments]) == ([], [None, None])
    return [
        (each.name, each.start, each.end, each.arms, each.left_out_ids, round(observed.p_value, 9))
        for each in found.experiments
        for observed in [each.results[0].observed]
    ]


def test_an_exposure_table_gives_duckdbs_experiments(engine, duck):
    expected = checked(duck)
    assert [(name, left_out) for name, *_, left_out, _ in expected] == [("Test", 1), ("test", 0)]
    assert checked(engine) == expected


def test_a_sampled_experiment_has_the_results_of_all_its_ids(engine, duck):
    metrics = {"x": SUM | {"cap": 40, "looks": "daily"}, "cuped": METRICS["cuped"] | {"transform": "log1p"}}

    def results(warehouse, sample_ids):
        catalog = warehouse.catalog(
            QUERY, {name: keys | {"simulations": 100} for name, keys in metrics.items()}, **EVENTS
        )
        exposures = Exposures(query=f"SELECT l.*, platform AS account FROM ({LOG}) AS l", id="id", segments="platform")
        catalog = with_sample(catalog.model_copy(update={"exposures": (exposures,)}), sample_ids)
        found = check_experiments(catalog, AS_OF, finished=True).experiments
        assert [(each.error, bool(each.not_checked)) for each in found] == [(None, bool(sample_ids))] * 2
        assert [r.reason for each in found for r in each.results if r.verdict == "error"] == []
        return [(each.arms, each.left_out_ids) for each in found], [
            r.observed.p_value for each in found for r in each.results
        ]

    (arms, p_values), (exact_arms, exact) = results(engine, 5), results(duck, None)
    assert (arms, p_values) == (exact_arms, pytest.approx(exact, rel=1e-6))

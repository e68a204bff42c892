from aavalid.commands.experiments.checking import check_experiments
from aavalid.commands.experiments.listing import lint_exposures
from aavalid.model.experiments import ExperimentSettings, Exposures
from tests.conformance.test_events import EVENTS, QUERY, SUM
from tests.sources.warehouse.helpers import AS_OF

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

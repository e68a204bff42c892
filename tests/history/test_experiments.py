from aavalid.model.observed import Observed
from tests.history.nights import ask, day, experiment, make_history, night, notebook


def test_a_finding_is_flagged_on_its_first_night_and_users_can_query_it(tmp_path):
    arms = {"control": "old", "treatment": "new", "control_ids": 500, "treatment_ids": 500}
    won = night(0, observed=Observed(**arms, p_value=0.01, outcome="higher", holds=False, randomisation_p_value=0.2))
    history = make_history(tmp_path)
    checks = [
        experiment(0),
        experiment(1, "sample_ratio"),
        experiment(2, "sample_ratio"),
        experiment(3, "sample_ratio", results=(won,)),
    ]
    flagged = [history.store([night(number)], [check]).flagged_experiments for number, check in enumerate(checks)]
    assert flagged == [[], [checks[1]], [], [checks[3]]]

    [stored] = history.snapshot().experiments
    assert stored.findings_since == {"sample_ratio": day(1), "does_not_hold:m:new": day(3)}
    assert stored.latest.results[0].observed == won.observed
    assert history.snapshot(day(0)).experiments[0].latest == checks[0]
    query = "select name, arms.new::int, problems[0] ->> 'kind' from experiments where as_of = '2026-01-02'"
    assert ask(tmp_path, query) == [("checkout", 500, "sample_ratio")]
    query = "select experiment, metric, treatment, outcome, holds, randomisation_p_value from experiment_results"
    assert ask(tmp_path, query) == [("checkout", "m", "new", "higher", False, 0.2)]


def test_a_rerun_replaces_a_check_unless_it_fails(tmp_path):
    history = make_history(tmp_path)
    for check in (experiment(0), experiment(0, "clustered"), experiment(0, error="No table.")):
        history.store([], [check])
    history.store([], [experiment(1, error="No table.")])
    [stored] = history.snapshot().experiments
    assert (stored.latest.error, stored.checked) == ("No table.", experiment(0, "clustered"))
    assert ask(tmp_path, "select count(*) from details") == [(2,)]


def test_experiments_wait_with_their_night_while_the_history_is_held(tmp_path):
    history = make_history(tmp_path, history_wait_seconds=0)
    history.store([night(0)])
    with notebook(tmp_path, read_only=True):
        assert history.store([night(1)], [experiment(1, "sample_ratio")]).spooled
    assert history.store([night(2)], [experiment(2, "sample_ratio")]).flagged_experiments == []
    assert ask(tmp_path, "select as_of from experiments order by as_of") == [(day(1),), (day(2),)]

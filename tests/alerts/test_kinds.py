"""Worsenings, faults in the settings, and real experiments."""

import pytest

from aavalid.alerts.dispatch import send_news
from aavalid.history.store import History
from aavalid.model.observed import Observed
from tests.history.nights import day, experiment, make_catalog, night, peeked, rated

ALERTS = {"blocks": "chat/all", "owners": {"growth": {"blocks": "chat/growth"}}}


@pytest.fixture
def run(tmp_path):
    """A nightly run. Returns each channel's title without its date, and keeps the bodies."""

    def run(*results, experiments=(), is_down=False, metric=None, **keys):
        catalog, sent = make_catalog(tmp_path, {"m": {"owner": "growth", **(metric or {})}}, alerts=ALERTS, **keys), {}

        def sender(name):
            def send(message):
                if is_down:
                    raise ConnectionError
                sent[name], run.body = message.title.partition(": ")[2], message.body

            return send

        history = History(catalog)
        history.store(results, experiments)
        send_news(catalog, history, {f"chat/{name}": sender(name) for name in ("all", "growth")})
        return sent

    return run


def broken(number, rate):
    return night(number, "invalid", **rated(rate))


def test_a_worsening_is_told_once_even_if_the_channel_was_down_that_night(run):
    assert run(broken(0, 0.1)) == {"growth": "1 broken"}
    assert f"Broken at its first check, on {day(0)}" in run.body
    assert run(broken(1, 0.3), is_down=True) == {}
    assert run(broken(2, 0.3)) == {"growth": "1 worse"}
    assert f"Worse since {day(1)}" in run.body
    assert run(broken(3, 0.3)) == {}


def test_a_channel_that_first_hears_of_an_episode_late_hears_of_it_once(run):
    metric = {"acknowledged": {"reason": "known", "until": day(1)}}
    assert run(broken(0, 0.1), broken(1, 0.3), metric=metric) == {}
    assert run(broken(2, 0.3), metric=metric) == {"growth": "1 still broken"}
    assert f"Its acknowledgement ran out on {day(1)}." in run.body
    assert run(broken(3, 0.3), metric=metric) == {}


def test_peeking_is_told_once_to_the_default_channels_and_hides_no_regression(run):
    assert run(peeked(0)) == {"all": "1 fault in the settings"}
    assert "40% of A/A tests" in run.body
    assert run(peeked(1, "invalid", cause="outliers")) == {"growth": "1 broken"}
    assert "20% of A/A tests" in run.body
    assert run(night(2, "invalid", cause="outliers")) == {}
    assert run(peeked(3, "invalid", cause="outliers")) == {"all": "1 fault in the settings"}


def test_each_finding_of_an_experiment_is_told_once_to_its_owner(run):
    def check(number, *problems):
        return run(experiments=[experiment(number, *problems, owner="growth")], report_url="https://r.example")

    assert check(0, "sample_ratio") == {"growth": "1 experiment in doubt"}
    assert "checkout. It has sample_ratio.\nhttps://r.example/experiments/checkout.html" in run.body
    assert check(1) == {}
    assert check(2, "sample_ratio", "clustered") == {"growth": "1 experiment in doubt"}
    assert "sample_ratio" not in run.body


def test_a_result_that_does_not_hold_is_not_news_again_when_its_metric_is_renamed(tmp_path):
    arms = {"control": "old", "treatment": "new", "control_ids": 500, "treatment_ids": 500}
    false_win = Observed(**arms, p_value=0.01, outcome="higher", holds=False, randomisation_p_value=0.2)
    messages, flagged = [], []
    for number, (name, keys) in enumerate([("m", {}), ("spend", {"renamed_from": "m"})]):
        catalog = make_catalog(tmp_path, {name: keys}, alerts={"blocks": "chat/all"})
        check = experiment(number, results=(night(number, metric=name, observed=false_win),))
        flagged += History(catalog).store([night(number, metric=name)], [check]).flagged_experiments
        send_news(catalog, History(catalog), {"chat/all": messages.append})
    assert (len(messages), len(flagged)) == (1, 1)


def test_a_renamed_experiment_keeps_its_history_and_is_not_told_of_again(tmp_path):
    messages = []

    def check(number, name, *problems, **keys):
        catalog = make_catalog(tmp_path, alerts={"blocks": "chat/all"}, exposures={"query": "e", "id": "id"}, **keys)
        history = History(catalog)
        flagged = history.store([], [experiment(number, *problems, name=name)]).flagged_experiments
        send_news(catalog, history, {"chat/all": messages.append})
        return len(flagged), len(messages), [stored.latest.name for stored in history.snapshot().experiments]

    assert check(0, "old", "sample_ratio") == (1, 1, ["old"])
    assert check(1, "new", "sample_ratio", experiments={"new": {"renamed_from": "old"}}) == (0, 1, ["new"])
    assert check(2, "new", "sample_ratio") == (0, 1, ["new"])
    assert check(3, "new", "sample_ratio", "clustered") == (1, 2, ["new"])


def test_experiments_that_one_error_stops_are_one_incident_told_once(run):
    def check(number, **fields):
        return run(experiments=[experiment(number, name=name, **fields) for name in ("a", "b")])

    assert check(0, error="No table.") == {"all": "2 experiments not checked"}
    assert (
        run.body == "No owner\n• 2 experiments not checked: a, b. The reason: No table."
    )  # The report has no address.
    assert check(1, error="No table.") == check(2) == {}
    assert check(3, error="No table.") == {"all": "2 experiments not checked"}

"""The flow behind the nightly and on-demand deployments, and `aavalid run`."""

from datetime import UTC, date
from pathlib import Path
from typing import Any

from prefect import State, flow
from prefect.runtime import flow_run

from aavalid.analysis.checks import failed
from aavalid.catalog.loading import load_catalog
from aavalid.commands.outcome import Outcome
from aavalid.flows.checking import add_experiments, check_metrics
from aavalid.flows.dates import refuse_future, refuse_undated_sources
from aavalid.flows.ending import final_state, held_history, problems_noted
from aavalid.flows.observer import observer
from aavalid.flows.persistence import history_to_write, local_report_url, opened_history
from aavalid.flows.workers import ClusterError, workers_for
from aavalid.history.outage import load_for_night
from aavalid.history.store import History, Stored
from aavalid.model.catalog import Catalog, select_metrics
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.results import Result
from aavalid.model.tracked import TrackedResult
from aavalid.tasks.notify import notify_owners
from aavalid.tasks.payload import Payload
from aavalid.tasks.render import render_report
from aavalid.tasks.store import store_results


@flow(name="aavalid", persist_result=False)
def validate_metrics(
    catalog: str = "aavalid.yaml",
    metrics: list[str] | None = None,
    as_of: date | None = None,
    store: bool = True,
    new_history: bool = False,
) -> State[Any]:
    """Runs A/A tests on a catalog's metrics, stores the results, renders the report and sends the news.

    Args:
        catalog: The catalog's path.
        metrics: The metrics to check; by default all, and the running experiments too.
        as_of: The day on which windows end; by default the run's scheduled date in UTC.
        store: Switch off for a trial, which stores, renders and sends nothing.
        new_history: Start with an empty history if there is none, even though nights were stored before.
    """
    outcome = Outcome()
    with problems_noted(outcome):
        loaded = observer().catalog or (load_for_night if store else load_catalog)(Path(catalog))
        names = select_metrics(loaded, metrics)
        due = flow_run.scheduled_start_time.astimezone(UTC).date()
        refuse_future(as_of or due)
        if store and as_of and as_of < due:  # A run that starts late is still the check of its night.
            refuse_undated_sources(loaded, names)
        night = as_of or due

        def check(history: History) -> tuple[list[Result], list[ExperimentResult]]:
            results = _check(outcome, loaded, history, names, night)
            if metrics or not loaded.exposures:
                return results, []
            with observer().progress_bar("Checking experiments", None):
                return results, add_experiments(outcome, loaded, history, night)

        if store:
            with history_to_write(outcome, loaded, new_history) as history:
                local_url = local_report_url(loaded, history)
                _add_stored(outcome, store_results(history, night, Payload(check(history))).take())
                _render_and_notify(outcome, loaded, history, local_url)
        else:
            with opened_history(loaded, new_history) as history:
                history.verify()
                _add_stored(outcome, history.trial(*check(history)))
    return final_state(outcome)


def _check(outcome: Outcome, catalog: Catalog, history: History, names: list[str], as_of: date) -> list[Result]:
    lost = {name: catalog.unavailable[name] for name in names if name in catalog.unavailable}
    names = [name for name in names if name not in lost]
    try:
        with workers_for(catalog) as workers, observer().progress_bar(f"Checking {as_of}", len(names)) as advance:
            results = check_metrics(catalog, history, names, as_of, workers, advance)
    except ClusterError as fault:  # As results, the fault reaches the report and the owners.
        results, lost = [], lost | dict.fromkeys(names, str(fault))
    results += [r.dated(as_of) for name, reason in lost.items() for r in failed(name, catalog.metrics[name], reason)]
    outcome.results = [TrackedResult.of(result) for result in results]  # They are shown even if storing fails.
    return results


def _add_stored(outcome: Outcome, stored: Stored) -> None:
    outcome.results = list(stored.results)
    outcome.flagged = [result for result in outcome.results if result.is_flagged]
    outcome.flagged_experiments = stored.flagged_experiments
    if stored.spooled:
        outcome.problems.append(held_history(stored))


def _render_and_notify(outcome: Outcome, catalog: Catalog, history: History, local_url: str | None) -> None:
    with problems_noted(outcome):
        outcome.report = render_report(Payload(catalog), history)
    linked = catalog.model_copy(update={"report_url": catalog.report_url or (local_url if outcome.report else None)})
    outcome.problems += notify_owners(Payload((linked, outcome)), history)

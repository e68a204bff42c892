"""How a flow run ends: what failed, what was found, and the Prefect state that says so."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import State, get_run_logger
from prefect.states import Completed, Failed

from aavalid.commands.outcome import Outcome, RunError
from aavalid.errors import AavalidError
from aavalid.flows.observer import observer, observing
from aavalid.flows.server.health import health_error
from aavalid.history.store import Stored
from aavalid.messages import experiment_news
from aavalid.messages.wording import sentence
from aavalid.tasks.payload import Payload
from aavalid.tasks.summarise import leave_summary, run_headline


def error_text(fault: BaseException) -> str:
    return str(fault) if isinstance(fault, AavalidError) else f"Crashed with {type(fault).__name__}: {fault}"


@contextmanager
def problems_noted(outcome: Outcome) -> Iterator[None]:
    """Records a step's failure as a problem, so that the run keeps the results that it already has."""
    try:
        yield
    except Exception as fault:
        if not isinstance(fault, AavalidError):
            get_run_logger().critical("A step crashed.", exc_info=True)
        outcome.problems.append(error_text(fault))


def held_history(stored: Stored) -> str:
    return (
        f"Another program holds the history open. The results are kept in {stored.spooled}; the next run stores them."
    )


def final_state(outcome: Outcome) -> State[Any]:
    observer().outcome = outcome
    logger = get_run_logger()
    for result in outcome.flagged + outcome.unchecked:
        text = sentence(result.without_peeking())
        logger.warning("%s at %s, as of %s: %s", result.metric, result.split, result.as_of, text)
    for experiment in outcome.flagged_experiments + outcome.unchecked_experiments:
        logger.warning("The experiment %s: %s", experiment.name, experiment_news.headline(experiment))
    for problem in outcome.problems:
        logger.error("%s", problem)
    summarised = leave_summary(Payload(outcome), return_state=True)
    observer().last_task_run = summarised.state_details.task_run_id
    if not summarised.is_completed():
        outcome.problems.append("The run's summary could not be left in Prefect.")
        if health_error():
            observer().on_server_lost()

    message = " ".join([f"{run_headline(outcome)}.", *outcome.problems])
    if outcome.exit_code == 2:
        return Failed(message=message, data=RunError(message, outcome))
    # Prefect walks through every number of a result to look for futures, and a command has the outcome already.
    return Completed(name=_state_name(outcome), message=message, data=None if observing.get(None) else outcome)


def _state_name(outcome: Outcome) -> str:
    if any(result.change == "regressed" or result.worsened for result in outcome.flagged):
        return "Regressed"
    if outcome.flagged:
        return "NewAndBroken"
    return "ExperimentInDoubt" if outcome.flagged_experiments else "Completed"

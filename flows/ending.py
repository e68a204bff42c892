"""How a flow run ends: what failed, what was found, and the Prefect state that says so."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import State, get_run_logger
from prefect.states import Completed, Failed

from aavalid.commands.outcome import Outcome, RunError
from aavalid.errors import AavalidError
from aavalid.flows.observer import observer, observing
from aavalid.history.episodes import is_acknowledged
from aavalid.history.store import Stored
from aavalid.messages.wording import sentence
from aavalid.model.tracked import TrackedResult
from aavalid.tasks.payload import Payload
from aavalid.tasks.summarise import headline, leave_summary


def describe(fault: BaseException) -> str:
    return str(fault) if isinstance(fault, AavalidError) else f"Crashed with {type(fault).__name__}: {fault}"


@contextmanager
def problems_noted(outcome: Outcome) -> Iterator[None]:
    """A step that fails doesn't take with it what the run has found so far."""
    try:
        yield
    except Exception as fault:
        if not isinstance(fault, AavalidError):
            get_run_logger().critical("A step crashed.", exc_info=True)
        outcome.problems.append(describe(fault))


def held_history(stored: Stored) -> str:
    return (
        f"Another program holds the history open. The results are kept in {stored.spooled}; the next run stores them."
    )


def findings_in(results: list[TrackedResult]) -> list[TrackedResult]:
    return [
        result
        for result in results
        if result.starts_episode and result.as_of and not is_acknowledged(result, result.as_of)
    ]


def final_state(outcome: Outcome) -> State[Any]:
    observer().outcome = outcome
    logger = get_run_logger()
    for result in outcome.findings + outcome.unchecked:
        logger.warning("%s at %s, as of %s: %s", result.metric, result.split, result.as_of, sentence(result))
    for problem in outcome.problems:
        logger.error("%s", problem)
    summarised = leave_summary(Payload(outcome), return_state=True)
    observer().last_task_run = summarised.state_details.task_run_id
    if not summarised.is_completed():
        outcome.problems.append("The run's summary could not be left in Prefect.")

    message = " ".join([f"{headline(outcome)}.", *outcome.problems])
    if outcome.exit_code == 2:
        return Failed(message=message, data=RunError(message, outcome))
    changes = {finding.change for finding in outcome.findings}
    name = "Regressed" if "regressed" in changes else "NewAndBroken" if changes else "Completed"
    # Prefect searches a result's every number for futures, and a command has the outcome already.
    return Completed(name=name, message=message, data=None if observing.get(None) else outcome)

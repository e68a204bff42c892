"""The flow behind `aavalid backfill`."""

from dataclasses import replace as with_fields
from datetime import date
from pathlib import Path
from typing import Any

from prefect import State, flow

from aavalid.catalog.loading import load_catalog
from aavalid.commands.outcome import Outcome, laid_over, verdict_counts
from aavalid.errors import AavalidError
from aavalid.flows.checking import add_experiments, check_metrics
from aavalid.flows.dates import Every, dates_between, refuse_undated_sources
from aavalid.flows.ending import final_state, held_history, problems_noted
from aavalid.flows.observer import observer
from aavalid.flows.persistence import history_to_write
from aavalid.flows.workers import workers_for
from aavalid.history.store import History
from aavalid.model.catalog import Catalog, select_metrics
from aavalid.model.tracked import TrackedResult
from aavalid.tasks.payload import Payload
from aavalid.tasks.render import render_report
from aavalid.tasks.store import store_results


@flow(name="aavalid-backfill", persist_result=False)
def backfill_metrics(
    first: date,
    last: date,
    every: Every = "day",
    catalog: str = "aavalid.yaml",
    metrics: list[str] | None = None,
    replace: bool = False,
    new_history: bool = False,
) -> State[Any]:
    """Checks past dates, oldest first. Its results are the last date's, and the news of the dates before.

    Args:
        first: The first as-of date.
        last: The last as-of date, included.
        every: The step between dates.
        catalog: The catalog's path.
        metrics: The metrics to check; by default all, and on the last date the running experiments too.
        replace: Check again what history already has.
        new_history: Start with an empty history if there is none, even though nights were stored before.
    """
    outcome = Outcome()
    with problems_noted(outcome):
        loaded = observer().catalog or load_catalog(Path(catalog))
        names = select_metrics(loaded, metrics or [])
        refuse_undated_sources(loaded, names)
        dates = dates_between(first, last, every)
        with history_to_write(outcome, loaded, new_history) as history:
            done = set() if replace else history.checked(dates)
            gaps = {day: missing for day in dates if (missing := [name for name in names if (name, day) not in done])}
            _fill(
                outcome, loaded, history, gaps, experiments_on=dates[-1] if loaded.exposures and not metrics else None
            )

            outcome.results = laid_over(history.results(dates[-1:], names), outcome.results)
            outcome.flagged = [result for result in outcome.results if result.as_of == dates[-1] and result.is_flagged]
            outcome.report = render_report(Payload(loaded), history)
    return final_state(outcome)


def _fill(
    outcome: Outcome, catalog: Catalog, history: History, gaps: dict[date, list[str]], experiments_on: date | None
) -> None:
    """Each date is stored before the next starts, so a backfill that is cut short resumes where it stopped."""
    total = sum(map(len, gaps.values()))
    with workers_for(catalog) as workers, observer().progress_bar("Backfilling", total) as advance:
        for number, (day, names) in enumerate(gaps.items(), start=1):
            results = check_metrics(catalog, history, names, day, workers, advance)
            experiments = add_experiments(outcome, catalog, history, day) if day == experiments_on else []
            stored = store_results(history, day, Payload((results, experiments))).take()
            outcome.flagged_experiments += stored.flagged_experiments
            observer().log_progress(f"{day} ({number} of {len(gaps)}): {verdict_counts(stored.results)}")
            outcome.results += [with_fields(r, p_values=None, differences=None) for r in stored.results if _is_news(r)]
            if stored.spooled:
                raise AavalidError(f"{held_history(stored)} The backfill stopped after {day}; run it again.")


def _is_news(result: TrackedResult) -> bool:
    has_changed = result.starts_episode or result.worsened or result.change in ("recovered", "rejudged")
    return bool(has_changed or result.is_unchecked)

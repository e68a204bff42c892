"""The run's summary, as a Prefect artifact."""

import re
import string

from prefect import task
from prefect.artifacts import create_markdown_artifact

from aavalid.commands.outcome import Outcome, verdict_counts
from aavalid.messages import experiment_news
from aavalid.messages.descriptions import describe
from aavalid.messages.findings import finding_sentence
from aavalid.messages.wording import sentence
from aavalid.model.findings import findings
from aavalid.model.results import severity
from aavalid.model.tracked import TrackedResult
from aavalid.tasks.payload import Payload

_MAX_TABLE_ROWS = 100


@task(name="summarise", task_run_name="summarise", persist_result=False)
def leave_summary(outcome: Payload[Outcome]) -> None:
    create_markdown_artifact(summary_markdown(outcome.contents), key="aavalid-summary")


def run_headline(outcome: Outcome) -> str:
    counts = {
        "flagged": len(outcome.flagged),
        "not checked": len(outcome.unchecked),
        "experiments in doubt": len(outcome.flagged_experiments),
        "experiments not checked": len(outcome.unchecked_experiments),
        "other problems": len(outcome.problems),
    }
    return ", ".join(f"{name}: {count}" for name, count in counts.items() if count).capitalize() or "Nothing to act on"


def summary_markdown(outcome: Outcome) -> str:
    blocks = [f"# {run_headline(outcome)}", verdict_counts(outcome.results)]
    blocks += [f"**Problem:** {_plain(problem)}" for problem in outcome.problems]
    blocks += [f"**Settings:** {_plain(finding_sentence(finding))}" for finding in findings(_newest_judged(outcome))]
    blocks += [
        f"**Experiment {_plain(experiment.name)}:** {_plain(experiment_news.headline(experiment))}"
        for experiment in outcome.experiments or ()
        if experiment.findings or experiment.is_unchecked
    ]
    flagged = {(result.key, result.as_of) for result in outcome.flagged}
    notable = [result.without_peeking() for result in outcome.results if _is_notable(result)]
    notable.sort(key=lambda one: ((one.key, one.as_of) not in flagged, not one.is_unchecked, severity(one)))
    if notable:
        header = ["| Metric | Checked | Split | As of | Verdict | Change | Summary |", "|---" * 7 + "|"]
        blocks.append("\n".join([*header, *map(_row, notable[:_MAX_TABLE_ROWS])]))
    if len(notable) > _MAX_TABLE_ROWS:
        blocks.append(f"And {len(notable) - _MAX_TABLE_ROWS} more.")
    if outcome.report:
        blocks.append(f"Report: {_plain(str(outcome.report))}")
    return "\n\n".join(filter(None, blocks))


def _newest_judged(outcome: Outcome) -> list[TrackedResult]:
    """A backfill's outcome has earlier dates too."""
    newest = max((result.as_of for result in outcome.results if result.as_of), default=None)
    return [result for result in outcome.results if result.as_of == newest and not result.is_unchecked]


def _is_notable(result: TrackedResult) -> bool:
    has_news = result.change in ("recovered", "rejudged") or result.is_unchecked or result.is_broken_in_long_run
    return has_news or result.metric_verdict != "valid" or bool(result.dropped_ids)


def _row(result: TrackedResult) -> str:
    verdict = "suspect" if result.suspect else result.verdict
    cells = (
        result.metric,
        describe(result),
        result.split,
        str(result.as_of),
        verdict,
        "worsened" if result.worsened else result.change or "",
        sentence(result),
    )
    return f"| {' | '.join(map(_plain, cells))} |"


def _plain(text: str) -> str:
    """Markdown reads any punctuation after a backslash as itself."""
    return re.sub(f"[{re.escape(string.punctuation)}]", r"\\\g<0>", " ".join(text.split()))

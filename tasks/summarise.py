"""The run's summary, as a Prefect artifact."""

import re
import string

from prefect import task
from prefect.artifacts import create_markdown_artifact

from aavalid.commands.outcome import Outcome, verdict_counts
from aavalid.messages.wording import describe, sentence
from aavalid.model.results import severity
from aavalid.model.tracked import TrackedResult
from aavalid.tasks.payload import Payload

MAX_ROWS = 100


@task(name="summarise", task_run_name="summarise", persist_result=False)
def leave_summary(outcome: Payload[Outcome]) -> None:
    create_markdown_artifact(summary_markdown(outcome.contents), key="aavalid-summary")


def headline(outcome: Outcome) -> str:
    counts = {
        "findings": len(outcome.findings),
        "not checked": len(outcome.unchecked),
        "other problems": len(outcome.problems),
    }
    return ", ".join(f"{name}: {count}" for name, count in counts.items() if count).capitalize() or "Nothing to act on"


def summary_markdown(outcome: Outcome) -> str:
    blocks = [f"# {headline(outcome)}", verdict_counts(outcome.results)]
    blocks += [f"**Problem:** {_plain(problem)}" for problem in outcome.problems]
    notable = [
        r for r in outcome.results if r.verdict != "valid" or r.change == "recovered" or r.is_unchecked or r.dropped_ids
    ]
    notable.sort(key=lambda result: (result not in outcome.findings, not result.is_unchecked, severity(result)))
    if notable:
        header = ["| Metric | Checked | Split | As of | Verdict | Change | Summary |", "|---" * 7 + "|"]
        blocks.append("\n".join([*header, *map(_row, notable[:MAX_ROWS])]))
    if len(notable) > MAX_ROWS:
        blocks.append(f"And {len(notable) - MAX_ROWS} more.")
    if outcome.report:
        blocks.append(f"Report: {_plain(str(outcome.report))}")
    return "\n\n".join(filter(None, blocks))


def _row(result: TrackedResult) -> str:
    verdict = "suspect" if result.suspect else result.verdict
    cells = (
        result.metric,
        describe(result),
        result.split,
        str(result.as_of),
        verdict,
        result.change or "",
        sentence(result),
    )
    return f"| {' | '.join(map(_plain, cells))} |"


def _plain(text: str) -> str:
    """Markdown reads any punctuation after a backslash as itself."""
    return re.sub(f"[{re.escape(string.punctuation)}]", r"\\\g<0>", " ".join(text.split()))

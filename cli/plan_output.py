"""What `aavalid plan` prints."""

import json
from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType

from aavalid.cli import layout, output
from aavalid.commands import plan_answers
from aavalid.commands.plan import Plan
from aavalid.commands.plan_answers import Answer
from aavalid.messages import wording
from aavalid.messages.findings import finding_sentence
from aavalid.messages.formats import percent
from aavalid.messages.results_json import results_json
from aavalid.model.findings import findings


def show_plan(plan: Plan, as_json: bool) -> None:
    answers = plan_answers.answers(plan)
    if as_json:
        document = json.loads(results_json(plan.results))
        for entry, answer in zip(document["results"], answers, strict=True):
            entry |= _json_fields(plan, answer)
        output.write(json.dumps(document | {"not_checked": plan.not_checked}) + "\n")
        return
    output.write(f"{plan_answers.QUESTION} {plan_answers.overall_answer(plan)}\n")
    output.show_rows(plan_answers.description(plan), [_row(plan, answer) for answer in answers])
    output.show_paragraphs(map(finding_sentence, findings(plan.results)))
    output.show_parts(part for answer in answers if answer.word != "yes" for part in _reasons(answer))
    output.show_paragraphs(plan_answers.unchecked_notes(plan))


def _json_fields(plan: Plan, answer: Answer) -> dict[str, Any]:
    duration = plan.durations.get(answer.result.metric)
    return {
        "can_run": answer.can_run,
        "can_run_reason": answer.reason,
        "days_needed": duration and duration.days_needed,
        "days_needed_verdict": duration.result.verdict if duration and duration.days_needed else None,
        "days_needed_reason": plan_answers.days_sentence(plan, duration)
        if duration and not duration.days_needed
        else None,
        "days_needed_remedy": duration and duration.remedy and duration.remedy.description,
    }


def _row(plan: Plan, answer: Answer) -> dict[str, str]:
    result = answer.result
    return {
        "metric": result.metric,
        "split": "" if result.split == plan.experiment.split.label else result.split,  # One of several treatments
        "answer": answer.word,
        "verdict": result.verdict,
        "IDs": "" if result.ids is None else f"{result.ids:,}",
        "false positives": "" if result.false_positive_rate is None else percent(result.false_positive_rate),
        "detects lift of": layout.lift_cell(result),
        f"days for {plan_answers.target(plan)}": plan_answers.days_text(plan.durations.get(result.metric)),
        "first remedy": result.remedies[0].description if result.remedies else "",
    }


def _reasons(answer: Answer) -> Iterator[RenderableType]:
    """Peeking and errors are told once, for all the metrics that share them."""
    result = answer.result
    if result.verdict == "error" and not answer.days:
        return
    has_own_fault = result.metric_verdict not in ("valid", "error")
    lines = wording.lines(result) if has_own_fault else []
    if not (has_own_fault and result.is_broken):
        lines.append(answer.finding)
    yield from layout.block(f"{result.metric} at {result.split}", answer.word, [*lines, answer.days])

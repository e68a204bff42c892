"""What `aavalid plan` prints, and its page."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from aavalid.cli import output
from aavalid.cli.options import write_page
from aavalid.messages import wording
from aavalid.messages.results_json import results_json
from aavalid.messages.wording import counted, percent
from aavalid.model.results import Result
from aavalid.project.plan import Duration, Plan


def show_plan(plan: Plan, as_json: bool) -> None:
    if as_json:
        entries = json.loads(results_json(plan.results))["results"]
        for entry in entries:
            entry |= _json_days(plan, entry["metric"])
        output.write(json.dumps({"results": entries, "not_checked": plan.not_checked}) + "\n")
        return
    output.show_rows(_title(plan), [_row(plan, result) for result in plan.results])
    findings = [wording.sentence(result) for result in plan.results if result.verdict not in ("valid", "error")]
    output.show_paragraphs([*findings, *_notes(plan)])


def write_plan(plan: Plan, path: Path) -> None:
    from aavalid.reports.single import render_single

    rows = [_row(plan, result) for result in plan.results]
    write_page(path, render_single(plan.results, _title(plan), notes=list(_notes(plan)), overview=rows))


def _json_days(plan: Plan, metric: str) -> dict[str, Any]:
    duration = plan.durations.get(metric)
    return {
        "days_needed": duration and duration.days_needed,
        "days_needed_verdict": duration.result.verdict if duration and duration.days_needed else None,
        "days_needed_reason": duration and _why_no_days(plan, duration),
    }


def _title(plan: Plan) -> str:
    experiment = plan.experiment
    where = f", where {experiment.where}" if experiment.where else ""
    return (
        f"{counted(experiment.days, 'day')} at {experiment.split.label}{where}, on the days before {experiment.as_of}"
    )


def _row(plan: Plan, result: Result) -> dict[str, str]:
    lift = result.sensitivity.detectable_lift if result.sensitivity else None
    row = {"metric": result.metric}
    if result.split != plan.experiment.split.label:  # one of several treatments
        row["split"] = result.split
    row |= {
        "verdict": result.verdict,
        "IDs": "" if result.ids is None else f"{result.ids:,}",
        "false positives": "" if result.false_positive_rate is None else percent(result.false_positive_rate),
        "detects lift of": percent(lift) if lift else "none" if result.sensitivity else "",
    }
    if plan.experiment.lift is not None:
        row[f"days for {_target(plan)}"] = _days(plan.durations.get(result.metric), result)
    return row | {"first remedy": result.remedies[0].description if result.remedies else ""}


def _target(plan: Plan) -> str:
    return f"{100 * (plan.experiment.lift or 0):g}%"


def _days(duration: Duration | None, planned: Result) -> str:
    if duration is None:
        return ""
    verdict = duration.result.verdict
    return {
        "found": f"{duration.days}" if verdict == planned.verdict == "valid" else f"{duration.days} ({verdict})",
        "past_data": "past the data",
        "past_limit": f"over {duration.days}",
        "error": "error",
    }[duration.ending]


def _why_no_days(plan: Plan, duration: Duration) -> str | None:
    result, days = duration.result, counted(duration.days, "day")
    lift = result.sensitivity and result.sensitivity.detectable_lift
    detects = f"a lift of {percent(lift)}" if lift else "no lift"
    return {
        "found": None,
        "past_data": f"{_target(plan)} needs more data than there is; all of it, at most {days}, detects {detects}",
        "past_limit": f"{_target(plan)} needs more than the data of the last {days}, which detects {detects}",
        "error": f"the window of {days} could not be checked: {result.reason}",
    }[duration.ending]


def _notes(plan: Plan) -> Iterator[str]:
    """Metrics that share a reason, such as a failed query, are told together."""
    errors = {result.metric: result.reason for result in plan.results if result.verdict == "error"}
    no_days = {name: _why_no_days(plan, duration) for name, duration in plan.durations.items()}
    for opening, reasons in (("Days for", no_days), ("Did not check", plan.not_checked), ("Error in", errors)):
        for reason in dict.fromkeys(filter(None, reasons.values())):
            yield f"{opening} {', '.join(name for name in reasons if reasons[name] == reason)}: {reason}"

"""What `aavalid plan` prints, and its page."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from aavalid.cli import output
from aavalid.cli.options import write_page
from aavalid.commands.plan import DaysNeeded, Plan
from aavalid.messages import wording
from aavalid.messages.results_json import results_json
from aavalid.messages.wording import counted, percent
from aavalid.model.results import Result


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


def _days(duration: DaysNeeded | None, planned: Result) -> str:
    if duration is None:
        return ""
    verdict = duration.result.verdict
    return {
        "found": f"{duration.days}" if verdict == planned.verdict == "valid" else f"{duration.days} ({verdict})",
        "past_data": "past the data",
        "past_limit": f"over {duration.days}",
        "error": "error",
    }[duration.ending]


def _why_no_days(plan: Plan, duration: DaysNeeded) -> str | None:
    if duration.ending in ("found", "error"):
        return _failure(duration)
    return f"{_shortfall(plan, duration)} {_detected(duration)}"


def _failure(duration: DaysNeeded) -> str | None:
    reason = f"the window of {counted(duration.days, 'day')} could not be checked: {duration.result.reason}"
    return reason if duration.ending == "error" else None


def _shortfall(plan: Plan, duration: DaysNeeded) -> str:
    need = "more data than there is" if duration.ending == "past_data" else "more data than a year's"
    return f"A lift of {_target(plan)} needs {need}. The data of the last {counted(duration.days, 'day')} detects"


def _detected(duration: DaysNeeded) -> str:
    lift = duration.result.sensitivity and duration.result.sensitivity.detectable_lift
    return percent(lift) if lift else "no lift"


def _notes(plan: Plan) -> Iterator[str]:
    """Metrics that share a reason, such as a failed query, are told together."""
    durations = plan.durations
    short = {name: _shortfall(plan, d) for name, d in durations.items() if d.ending in ("past_data", "past_limit")}
    for opening, names in _by_reason(short):
        yield f"{opening} {', '.join(f'{_detected(durations[name])} in {name}' for name in names)}."
    errors = {result.metric: result.reason for result in plan.results if result.verdict == "error"}
    failures = {name: _failure(duration) for name, duration in durations.items()}
    for opening, reasons in (("Did not check", plan.not_checked), ("Error in", errors), ("Days for", failures)):
        for reason, names in _by_reason(reasons):
            yield f"{opening} {', '.join(names)}: {reason}"


def _by_reason(reasons: Mapping[str, str | None]) -> Iterator[tuple[str, list[str]]]:
    for reason in dict.fromkeys(filter(None, reasons.values())):
        yield reason, [name for name in reasons if reasons[name] == reason]

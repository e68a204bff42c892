"""A plan's answer to "can I run this experiment?", for each metric and for all."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from aavalid.commands.plan import DaysNeeded, Plan
from aavalid.messages.formats import counted, percent
from aavalid.model.results import Result

QUESTION = "Can I run this experiment?"


@dataclass(frozen=True)
class Answer:
    result: Result
    can_run: bool | None
    """Its p-value can be trusted, and it detects the lift that was asked for. None if it could not be checked."""
    reason: str

    @property
    def word(self) -> str:
        if self.can_run and self.result.verdict == "borderline":
            return "yes, with care"
        return {True: "yes", False: "no", None: "unknown"}[self.can_run]


def answers(plan: Plan) -> list[Answer]:
    """One for each result, in their order."""
    return [_answer(plan, result) for result in plan.results]


def overall_answer(plan: Plan) -> str:
    """A metric with several treatments needs a yes for each."""
    by_metric: dict[str, set[bool | None]] = {}
    for answer in answers(plan):
        by_metric.setdefault(answer.result.metric, set()).add(answer.can_run)
    yes = sum(found == {True} for found in by_metric.values())
    no = sum(False in found for found in by_metric.values())
    unknown = len(by_metric) - yes - no + len(plan.not_checked)
    if not (yes or no):
        return "Unknown: no metric could be checked."
    if yes + no + unknown == 1:
        return "Yes." if yes else "No."
    if not (no or unknown):
        return f"Yes, for all {yes:,} metrics."
    if not (yes or unknown):
        return f"No, for all {no:,} metrics."
    counts = [(word, count) for word, count in (("yes", yes), ("no", no), ("unknown", unknown)) if count]
    (word, count), *others = counts
    return f"{word.capitalize()} for {counted(count, 'metric')}{''.join(f', {w} for {n:,}' for w, n in others)}."


def description(plan: Plan) -> str:
    planned = plan.experiment
    where = f", where {planned.where}" if planned.where else ""
    lift = f", to detect a lift of {target(plan)}" if planned.lift else ""
    days = counted(planned.days, "day")
    return f"{days} at {planned.split.label}{where}{lift}, judged on the days before {planned.as_of}."


def target(plan: Plan) -> str:
    return f"{100 * (plan.experiment.lift or 0):g}%"


def detectable_lift(result: Result) -> float | None:
    return result.sensitivity.detectable_lift if result.sensitivity else None


def days_text(duration: DaysNeeded | None) -> str:
    """For a table."""
    if duration is None:
        return ""
    verdict = duration.result.verdict
    return {
        "found": f"{duration.days}" if verdict == "valid" else f"{duration.days} ({verdict})",
        "past_data": f"over {duration.days} (all the data)",
        "past_limit": f"over {duration.days}",
        "error": "error",
    }[duration.ending]


def why_no_days(plan: Plan, duration: DaysNeeded) -> str | None:
    days = counted(duration.days, "day")
    if duration.ending == "found":
        return None
    if duration.ending == "error":
        return f"The window of {days} could not be checked: {duration.result.reason}"
    need = "more data than there is" if duration.ending == "past_data" else "more than a year of data"
    lift = detectable_lift(duration.result)
    detected = percent(lift) if lift else "no lift"
    return f"A lift of {target(plan)} needs {need}. The data of the last {days} detects {detected}."


def power_after_remedy(plan: Plan, result: Result) -> str:
    """The days needed were found under the analysis that was just rejected, and a remedy changes the power."""
    if plan.experiment.lift is None or not result.remedies:
        return ""
    lift = result.remedies[0].detectable_lift
    if lift is not None and lift <= plan.experiment.lift:
        return f"With its first remedy, it detects a lift of {percent(lift)} in these days."
    detects = f"only a lift of {percent(lift)}" if lift else "no lift"
    return f"With its first remedy, it detects {detects} in these days. Apply it, and plan again for the days needed."


def unchecked_notes(plan: Plan) -> Iterator[str]:
    """Metrics that share a reason, such as a failed query, are told together."""
    errors = {result.metric: result.reason for result in plan.results if result.verdict == "error"}
    for opening, reasons in (("Did not check", plan.not_checked), ("Error in", errors)):
        for reason, names in _by_reason(reasons):
            yield f"{opening} {', '.join(names)}: {reason}"


def _by_reason(reasons: Mapping[str, str | None]) -> Iterator[tuple[str, list[str]]]:
    for reason in dict.fromkeys(filter(None, reasons.values())):
        yield reason, [name for name in reasons if reasons[name] == reason]


def _answer(plan: Plan, result: Result) -> Answer:
    asked, lift, duration = plan.experiment.lift, detectable_lift(result), plan.durations.get(result.metric)
    is_too_weak = lift is None or (asked is not None and lift > asked)
    days = _days_needed(plan, duration) if duration and is_too_weak else ""
    if result.verdict == "error":
        return Answer(result, None, f"It could not be checked. {days}".strip())
    if result.verdict == "untestable":
        return Answer(result, False, f"It can't be tested. {days}".strip())
    if result.verdict == "invalid":
        cause = "" if result.cause in (None, "unknown") else f" (cause: {result.cause.replace('_', ' ')})"
        return Answer(
            result, False, f"Its result can't be trusted{cause}. {power_after_remedy(plan, result) or days}".strip()
        )
    if is_too_weak and not result.sensitivity:
        # A rank test or a custom test has no lift to measure.
        return Answer(result, None if asked else True, "Its result can be trusted, but its power is not known.")
    if is_too_weak:
        detects = f"only a lift of {percent(lift)}" if lift else "no lift"
        return Answer(result, False, f"It detects {detects}. {days}".strip())
    doubt = "Its error rates are borderline. " if result.verdict == "borderline" else ""
    is_longer = duration and duration.days_needed and duration.days < plan.experiment.days
    enough = f" {_days_needed(plan, duration)}" if duration and is_longer else ""
    return Answer(result, True, f"{doubt}It detects a lift of {percent(lift)} or more.{enough}")


def _days_needed(plan: Plan, duration: DaysNeeded) -> str:
    if reason := why_no_days(plan, duration):
        return reason
    verdict = duration.result.verdict
    caveat = "" if verdict == "valid" else f", at which length it is {verdict}"
    return f"A lift of {target(plan)} needs {counted(duration.days, 'day')}{caveat}."

"""A plan's answer to "can I run this experiment?", for each metric and for all."""

from collections.abc import Iterator
from dataclasses import dataclass

from aavalid.commands.plan import DaysNeeded, Plan
from aavalid.messages.descriptions import effect_name
from aavalid.messages.formats import capitalized, counted, percent, with_full_stop
from aavalid.messages.tracked import cause_name
from aavalid.model.grouping import grouped
from aavalid.model.results import Result

QUESTION = "Can I run this experiment?"


@dataclass(frozen=True)
class Answer:
    result: Result
    can_run: bool | None
    """Its p-value can be trusted, and it detects the lift that was asked for. None if it could not be checked."""
    finding: str
    """What the planned days show."""
    days: str = ""
    """The days that the lift needs, where they differ from the plan."""

    @property
    def reason(self) -> str:
        return f"{self.finding} {self.days}".strip()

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
    by_metric = grouped(answers(plan), lambda answer: answer.result.metric).values()
    yes = sum(all(answer.can_run for answer in own) for own in by_metric)
    no = sum(any(answer.can_run is False for answer in own) for own in by_metric)
    unknown = len(by_metric) - yes - no + len(plan.not_checked)
    if not (yes or no):
        return "Unknown: no metric could be checked."
    if yes + no + unknown == 1:
        return "Yes." if yes else "No."
    if not (unknown or (yes and no)):
        return f"{'Yes' if yes else 'No'}, for {'both' if yes + no == 2 else f'all {yes + no:,}'} metrics."
    counts = [(word, count) for word, count in (("yes", yes), ("no", no), ("unknown", unknown)) if count]
    (word, count), *others = counts
    return f"{word.capitalize()} for {counted(count, 'metric')}{''.join(f', {w} for {n:,}' for w, n in others)}."


def description(plan: Plan) -> str:
    planned = plan.experiment
    where = f", where {planned.where}" if planned.where else ""
    effect = "a drop" if {effect_name(result.analysis) for result in plan.results} == {"drop"} else "a lift"
    lift = f", to detect {effect} of {target(plan)}" if planned.lift else ""
    days = counted(planned.days, "day")
    return f"{days} at {planned.split.label}{where}{lift}, judged on the days before {planned.as_of}."


def target(plan: Plan) -> str:
    return f"{100 * (plan.experiment.lift or 0):g}%"


def days_text(duration: DaysNeeded | None) -> str:
    """For a table."""
    if duration is None:
        return ""
    verdict = duration.result.verdict
    text = {
        "found": f"{duration.days}" if verdict == "valid" else f"{duration.days} ({verdict})",
        "past_data": f"over {duration.days} (all the data)",
        "past_limit": f"over {duration.days}",
        "error": "error",
    }[duration.ending]
    return f"{text}, with the remedy" if duration.remedy else text


def days_sentence(plan: Plan, duration: DaysNeeded) -> str:
    days, result = counted(duration.days, "day"), duration.result
    effect = effect_name(result.analysis)
    if duration.ending == "error":
        text = f"the window of {days} could not be checked: {result.reason}"
    elif duration.ending == "found":
        caveat = "" if result.verdict == "valid" else f", at which length it is {result.verdict}"
        text = f"a {effect} of {target(plan)} needs {days}{caveat}."
    elif result.is_broken:
        text = f"more days don't help: on the data of the last {days}, it is {result.verdict}."
    else:
        need = "more data than there is" if duration.ending == "past_data" else "more than a year of data"
        detected = percent(lift) if (lift := result.detectable_lift) else f"no {effect}"
        text = f"a {effect} of {target(plan)} needs {need}. The data of the last {days} detects {detected}."
    return f"With its first remedy, {text}" if duration.remedy else capitalized(text)


def unchecked_notes(plan: Plan) -> Iterator[str]:
    """Metrics that share a reason, such as a failed query, are told together."""
    errors = {result.metric: result.reason for result in plan.results if result.verdict == "error"}
    for opening, reasons in (("Did not check", plan.not_checked), ("Error in", errors)):
        for reason in dict.fromkeys(filter(None, reasons.values())):
            names = ", ".join(name for name in reasons if reasons[name] == reason)
            yield f"{opening} {names}: {with_full_stop(reason)}"


def _answer(plan: Plan, result: Result) -> Answer:
    asked, lift, duration = plan.experiment.lift, result.detectable_lift, plan.durations.get(result.metric)
    days = days_sentence(plan, duration) if duration else ""
    if result.verdict == "error":
        return Answer(result, None, "It could not be checked.", days)
    if result.verdict == "untestable":
        return Answer(result, False, "It can't be tested.", days)
    if result.verdict == "invalid":
        cause = "" if result.cause in (None, "unknown") else f" (cause: {cause_name(result.cause)})"
        return Answer(result, False, f"Its result can't be trusted{cause}.", days)
    if not result.sensitivity:  # A rank test or a custom test has no lift to measure.
        return Answer(result, None if asked else True, "Its result can be trusted, but its power is not known.")
    effect = effect_name(result.analysis)
    if lift is None or (asked is not None and lift > asked):
        detected = f"only a {effect} of {percent(lift)}" if lift else f"no {effect}"
        return Answer(result, False, f"It detects {detected}.", days)
    doubt = "Its error rates are borderline. " if result.verdict == "borderline" else ""
    needs_fewer = duration and duration.days_needed and duration.days < plan.experiment.days
    finding = f"{doubt}It detects a {effect} of {percent(lift)} or more."
    return Answer(result, True, finding, days if needs_fewer else "")

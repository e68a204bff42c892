"""An experiment's problems, each with its evidence."""

from collections.abc import Mapping, Sequence
from datetime import date

from aavalid.messages.formats import counted, first_few, listed, number, p_value, percent
from aavalid.model.observed import ProblemKind

PROBLEM_TITLES: dict[ProblemKind, str] = {
    "sample_ratio": "The arms' sizes don't fit the plan",
    "several_arms": "Some IDs were in several arms",
    "unequal_before": "The arms differed before the experiment",
    "missing_values": "One arm lost more values",
    "shared_assignment": "The arms follow another experiment's",
    "clustered": "IDs were not assigned one by one",
}
NEXT_STEPS: dict[ProblemKind, str] = {
    "sample_ratio": "Look for IDs that one arm fails to log, as after a redirect or a crash, or for a change of split.",
    "several_arms": "Check that the arm is chosen by this ID, and that the split was not changed while it ran.",
    "unequal_before": "Check that exposure is logged at the same step in every arm, or restart with a new seed.",
    "missing_values": "Find out why one arm fails to record the value.",
    "shared_assignment": "Give each experiment its own seed, use the platform's newest hash, and restart.",
    "clustered": "Assign each ID on its own, or analyse the groups as the units.",
}


def arm_name(arm: str) -> str:
    """Beside a number, a bare 0 or B would be hard to read."""
    return f"arm {arm}" if len(arm) == 1 or arm.isdigit() else arm


def arm_sizes(arms: Sequence[str], sizes: Sequence[int]) -> str:
    return listed([f"{size:,} in {arm_name(arm)}" for arm, size in zip(arms, sizes, strict=True)])


def sample_ratio(arms: Sequence[str], sizes: Sequence[int], split: str, p: float, is_assumed: bool) -> str:
    plan = "an even split" if is_assumed else f"the planned {split}"
    return f"Of the IDs, there are {arm_sizes(arms, sizes)}, which doesn't fit {plan} ({p_value(p)})."


def sample_ratio_advice(is_assumed: bool) -> str:
    return "If that was the plan, give it as the experiment's split." if is_assumed else ""


def total_sizes(arms: Sequence[str], sizes: Sequence[int]) -> str:
    return f"In all, there are {arm_sizes(arms, sizes)}."


def mismatch_in(place: str, arms: Sequence[str], sizes: Sequence[int], split: str, p: float) -> str:
    return f"The mismatch lies {place}: {arm_sizes(arms, sizes)}, against a planned {split} ({p_value(p)})."


def in_levels(column: str, levels: Sequence[str]) -> str:
    return f"in {column} {first_few(levels, 'other level')}"


def in_days(first: date, last: date) -> str:
    return f"in the IDs that entered {f'on {first}' if first == last else f'from {first} to {last}'}"


def several_arms(count: int, others: int) -> str:
    verb = "was" if count == 1 else "were"
    return (
        f"{counted(count, 'ID')} ({percent(count / (count + others))}) {verb} in more than one arm, "
        f"and {verb} left out."
    )


def unequal_means(subject: str, means: Mapping[str, float], p: float) -> str:
    # Use the fewest digits that tell the means apart.
    formats = (number, "{:,.4g}".format, "{:,.5g}".format)
    written = next((each for each in formats if len(set(map(each, means.values()))) == len(means)), number)
    shown = [f"{written(mean)} in {arm_name(arm)}" for arm, mean in means.items()]
    return f"The arms differed before they entered: {subject} averages {listed(shown)} ({p_value(p)})."


def unequal_levels(column: str, p: float) -> str:
    return f"The arms differed before they entered: they have different mixes of {column} ({p_value(p)})."


def others_too(names: Sequence[str]) -> str:
    return f"The same goes for {first_few(names, 'other')}." if names else ""


def once_adjusted(metric: str, before: float, adjusted: float, alpha: float) -> str:
    if adjusted < alpha:
        return f"Adjusted for that, {metric} is still significant ({p_value(adjusted)})."
    return f"Adjusted for that, {metric} has {p_value(adjusted)} in place of {p_value(before)}."


def missing_values(metric: str, missing: Mapping[str, tuple[int, int]], p: float) -> str:
    """`missing` has each arm's missing values, and how many it should have."""
    parts = [f"{count:,} of {expected:,} in {arm_name(arm)}" for arm, (count, expected) in missing.items()]
    return (
        f"Values of {metric} are missing more often in one arm: {listed(parts)} ({p_value(p)}). "
        "The values that remain may not be comparable."
    )


def shared_assignment(other: str, shared_ids: int, other_arm: str, shares: Mapping[str, float], p: float) -> str:
    parts = [f"{percent(share)} of {arm_name(arm)}" for arm, share in shares.items()]
    return (
        f"The arms follow those of {other}. Among the {shared_ids:,} IDs in both, {listed(parts)} "
        f"are in its arm {other_arm} ({p_value(p)}), so the effects of the two are mixed up."
    )


def follows_column(column: str, groups: int, share: float, by_chance: float) -> str:
    if share == 1:
        return f"The arm never varies within one {column}, so there are only {groups:,} units."
    return (
        f"The arm follows {column}: {percent(share)} of pairs of IDs with the same {column} share an arm, "
        f"where chance gives {percent(by_chance)}."
    )


def follows_time(column: str, share: float, by_chance: float) -> str:
    return (
        f"The arms come in blocks of {column}, as when a cache serves them: {percent(share)} of IDs share an arm "
        f"with the next one, where chance gives {percent(by_chance)}."
    )


def by_cluster(clusters: str, metric: str, false_positive_rate: float, p: float) -> str:
    return (
        f"When whole {clusters} are shuffled, the test of {metric} has {percent(false_positive_rate)} "
        f"false positives, and the result has {p_value(p)}."
    )

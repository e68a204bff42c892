"""Sound experiments on shared IDs, whose assignment is checked night after night as they grow."""

import numpy as np

from aavalid.analysis.experiments.clustering import find_clustering
from aavalid.analysis.experiments.imbalance import find_imbalance, missing_values_problem
from aavalid.analysis.experiments.levels import EVERY_NIGHT
from aavalid.analysis.experiments.measured import MeasuredMetric
from aavalid.analysis.experiments.overlap import Assigned, shared_assignment_problem
from aavalid.analysis.experiments.sample_ratio import PlannedSplit, sample_ratio_problem
from aavalid.model.enrolment import Enrolment, Grouping
from aavalid.model.metric_data import Factor, MetricData
from aavalid.model.settings import MetricSettings
from aavalid.model.splits import parse_split
from aavalid.sources.query.timeline import DAY

IDS = 3_000
SPLITS = ("50/50", "90/10", "34/33/33", "98/2")
SETTINGS = MetricSettings(column="x", nulls="drop")


def accusations(rng, experiments, nights):
    """The kinds of problem of each experiment that was ever accused."""
    platforms = Factor(rng.choice(4, IDS, p=[0.5, 0.3, 0.17, 0.03]).astype(np.int32), tuple("abcd"))
    households = rng.integers(0, IDS // 2, IDS).astype(np.int32)
    before = {f"skewed {share}": rng.lognormal(0, 2, IDS) * (rng.random(IDS) < share) for share in (1, 0.1, 0.005)}
    plans, arms, people, times = [], [], [], []
    for number in range(experiments):
        split = parse_split(SPLITS[number % len(SPLITS)])
        plans.append(PlannedSplit(split, is_assumed=False))
        arms.append(Factor(rng.choice(len(split.shares), IDS, p=plans[-1].shares), tuple("xyz"[: len(split.shares)])))
        people.append(rng.permutation(IDS))
        times.append(np.sort(rng.integers(0, nights * DAY, IDS)))
    expected = rng.poisson(3, IDS).astype(float)
    missing = rng.binomial(expected.astype(int), rng.beta(0.1, 2, IDS)).astype(float)

    found = [set() for _ in range(experiments)]
    for night in range(1, nights + 1):
        entered = [np.arange(np.searchsorted(each, night * DAY)) for each in times]
        assigned = {str(n): Assigned(arms[n].at(units), people[n][units]) for n, units in enumerate(entered)}
        for number, units in enumerate(entered):
            own, others = assigned[str(number)], {name: each for name, each in assigned.items() if name != str(number)}
            who, entries = own.people, times[number][units]
            segments, groupings = {"platform": platforms.at(who)}, {"household": Grouping(households[who], False)}
            enrolment = Enrolment(own.arms, 0, segments, groupings, {"entry": entries}, entries)
            earlier = {name: values[who] for name, values in before.items()}
            metrics = [
                MeasuredMetric("x", SETTINGS, MetricData(expected[who]), units, (missing[who], expected[who]), earlier)
            ]
            problems = {
                "sample_ratio": sample_ratio_problem(enrolment, plans[number], EVERY_NIGHT),
                "clustered": find_clustering(enrolment, EVERY_NIGHT),
                "unequal_before": find_imbalance(enrolment, metrics, EVERY_NIGHT),
                "missing_values": missing_values_problem(enrolment, metrics, EVERY_NIGHT),
                "shared_assignment": shared_assignment_problem(own, others, EVERY_NIGHT),
            }
            found[number] |= {kind for kind, problem in problems.items() if problem}
    return [kinds for kinds in found if kinds]

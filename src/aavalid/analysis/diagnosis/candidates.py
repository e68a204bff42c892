"""The single changes that might fix a metric. Most come as a list of alternatives, mildest first."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, Self

from aavalid.analysis.diagnosis.other_data import has_refunds, is_sparse
from aavalid.analysis.prepared import PreparedMetric
from aavalid.model.caps import Percentile
from aavalid.model.definition import MAX_COVARIATE_LEVELS
from aavalid.model.remedies import Remedy
from aavalid.model.results import Evidence, SafeRange
from aavalid.model.settings import MIN_SIZE
from aavalid.model.splits import Comparison, Split
from aavalid.stats.arrays import dot
from aavalid.stats.methods import DEFAULT, METHODS, accepting
from aavalid.stats.rules import RULES
from aavalid.stats.summaries import LookRates

_CAP_PERCENTILES = (99.999, 99.99, 99.9, 99.5, 99, 98, 95, 90)
MIN_CAPPED_IDS = 3  # A percentile with fewer IDs beyond it is set by the very outliers that it should tame.
_EXTREME_SHARE = 0.01  # A side is capped if one ID on it holds this much of the variance.
_MIN_EXPLAINED = 0.05  # A covariate that explains less of the variance changes no verdict.
_FEW_UNITS = 100  # Among more, coins give nearly equal arms anyway.
_FEW_CLUSTERS = 1_000  # Among more, the jackknife agrees with the delta method.
_DAYS_OF_MARGIN = 2  # The first safe day is only just safe, so the next ones are tried too.
_FOR_SKEW, _FOR_FEW_CLUSTERS = "skew_corrected", "jackknife"

# How much each kind of change asks of a team. Those of a pair add up.
_STANDARD_TEST = 0.0
_SMALL_CHANGE = 0.5
_SPECIAL_TEST = _OTHER_DESIGN = 1.0
_OTHER_EFFECT = 1.5
_COVARIATES = 2.0
CAP = 4.0
_LESS_TRAFFIC = 5.0
_NO_PEEKING = 6.0
MORE_EXPOSURE = 12.0
_MORE_TRAFFIC = 20.0
_LOGS = 30.0
_RANKS = 40.0


@dataclass(frozen=True)
class Candidate:
    description: str
    settings: dict[str, Any]
    invasiveness: float
    changes_question: bool = False
    replaced_splits: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, remedy: Remedy) -> Self:
        """A remedy that was proved on other data or settings, to be tried again."""
        is_other_scale = remedy.changes_question and remedy.removed_share is None  # A cap's cost is judged anew.
        invasiveness = _LOGS if is_other_scale else _SMALL_CHANGE
        return cls(remedy.description, remedy.settings, invasiveness, is_other_scale, remedy.replaced_splits)

    @cached_property
    def name(self) -> str:
        """Equal changes have equal names."""
        return json.dumps([self.settings, self.replaced_splits], sort_keys=True)


Alternatives = list[Candidate]


def combined(parts: Sequence[Candidate]) -> Candidate | None:
    """None if two of them want the same setting."""
    settings = {key: value for part in parts for key, value in part.settings.items()}
    if len(settings) < sum(len(part.settings) for part in parts):
        return None
    text = " and ".join(part.description for part in parts)
    return Candidate(
        text if " with " in text else text.replace(" and use ", " with ", 1),
        settings,
        sum(part.invasiveness for part in parts),
        any(part.changes_question for part in parts),
        {old: new for part in parts for old, new in part.replaced_splits.items()},
    )


def safer_test(metric: PreparedMetric) -> Candidate | None:
    """In place of a test that assumes more. Student's is never proposed, since treatments change variance."""
    name = metric.settings.method.safer
    return _use(metric.settings.default_test if name == DEFAULT else name, _STANDARD_TEST) if name else None


def for_peeking(metric: PreparedMetric, last_day: int) -> list[Candidate]:
    """For a rule that is made for one look: the rules that are made for many, and then looking only once."""
    dropped = metric.settings.rule_option_resets
    rules = [(name, rule) for name, rule in RULES.items() if rule.allows_peeking]
    return [
        *(Candidate(f"use a {rule.title} test", {"inference": name} | dropped, _STANDARD_TEST) for name, rule in rules),
        _look_once(last_day),
    ]


def later_looks(looks: LookRates | None) -> Alternatives:
    """From the first day that was safe in the simulation, if there is one."""
    return later_days(looks.days, looks.safe_from_day) if looks else []


def later_days(days: Sequence[int], safe_day: int | None = None) -> Alternatives:
    """The ends of whole weeks, and the first days from a safe one."""
    later = days[1:]
    chosen = {day for day in later if day % 7 == 0 or day == later[-1]}
    if safe_day:
        chosen = {day for day in later if day >= safe_day and (day in chosen or day <= safe_day + _DAYS_OF_MARGIN)}
    return [
        _look_once(day)
        if day == later[-1]
        else Candidate(f"look first on day {day}", {"first_look": day}, _SMALL_CHANGE)
        for day in sorted(chosen)
    ]


def _look_once(day: int) -> Candidate:
    return Candidate(f"look only once, on day {day}", {"first_look": day}, _NO_PEEKING)


def same_question(metric: PreparedMetric, comparison: Comparison, evidence: Evidence) -> list[Alternatives]:
    """Changes that still compare means, and that may work in pairs."""
    settings, size = metric.settings, metric.planned_size(comparison)
    is_uneven = comparison.control != comparison.treatment
    found = [_for_strata(metric)]
    if is_uneven and settings.compares_means:
        found.append(_other_test(metric, _FOR_SKEW))
    if size <= _FEW_CLUSTERS:
        found.append(_other_test(metric, _FOR_FEW_CLUSTERS))
    if settings.design.is_independent and size <= _FEW_UNITS:
        found.append([Candidate("assign in balanced arms", {"assignment": "balanced"}, _OTHER_DESIGN)])
    if settings.effect == "relative":
        found.append([Candidate("test the absolute difference", {"effect": "absolute"}, _OTHER_EFFECT)])
    if names := [name for name, share in evidence.explained_variance.items() if share >= _MIN_EXPLAINED]:
        found.append([_adjust_for(metric, names, _COVARIATES)])
    if not metric.untestable_reason:
        found.insert(0, list(_caps(metric, comparison, evidence)))
    if is_uneven:
        found += [[split] for split in _even_splits(metric, comparison)]
    return [alternatives for alternatives in found if alternatives]


def other_question(metric: PreparedMetric) -> list[Alternatives]:
    if metric.is_binary or metric.settings.quantile is not None:
        return []
    found = []
    if metric.settings.transform is None and metric.observed.values.min() >= 0:
        found.append([Candidate("take logs", {"transform": "log1p"}, _LOGS, changes_question=True)])
    if metric.settings.compares_means:
        found += [[_use(name, _RANKS)] for name, method in METHODS.items() if method.estimates == "ranks"]
    return found


def more_ids(metric: PreparedMetric, comparison: Comparison, safe: SafeRange, evidence: Evidence) -> Alternatives:
    """Resampling a handful of events says nothing about a larger population, so those get no such advice."""
    if safe.valid_from is None or evidence.is_very_rare:
        return []
    sizes = [point.size for point in safe.curve if point.size > metric.planned_size(comparison)]
    return [Candidate(f"run with {n:,} IDs", {"size": n}, _MORE_TRAFFIC) for n in sizes if n >= safe.valid_from]


def gentler_caps(metric: PreparedMetric) -> list[Alternatives]:
    """For a metric that its own cap makes constant."""
    if not (metric.settings.is_capped and metric.untestable_reason):
        return []
    return [
        [Candidate("take the cap from the non-zero values", {"cap_among": "nonzero"}, 0)],
        [Candidate("leave out the cap", {"cap": None, "lower_cap": None, "cap_among": "all"}, _SMALL_CHANGE)],
    ]


def _use(test: str, invasiveness: float) -> Candidate:
    return Candidate(f"use {METHODS[test].title}", {"test": test}, invasiveness, METHODS[test].estimates != "value")


def _other_test(metric: PreparedMetric, test: str) -> Alternatives:
    is_other = test != metric.settings.test_name and metric.settings.kind in METHODS[test].builders
    return [_use(test, _SPECIAL_TEST)] if is_other else []


def _adjust_for(metric: PreparedMetric, names: list[str], invasiveness: float) -> Candidate:
    covariates = [*metric.settings.covariates, *names]
    return Candidate(f"adjust for {' and '.join(names)}", {"covariates": covariates}, invasiveness)


def _for_strata(metric: PreparedMetric) -> Alternatives:
    settings = metric.settings
    if not settings.strata or settings.method.needs_strata:
        return []
    tests = accepting(settings.kind, settings.features)
    found = [_use(name, _SMALL_CHANGE) for name in tests if METHODS[name].needs_strata]
    names = [name for name in settings.strata if name not in settings.covariates]
    if names and all(len(metric.data.strata[name].levels) <= MAX_COVARIATE_LEVELS for name in names):
        found.insert(0, _adjust_for(metric, names, _SMALL_CHANGE))
    return found


def _even_splits(metric: PreparedMetric, comparison: Comparison) -> Iterator[Candidate]:
    """First with no arm larger than the smallest treatment, which exposes nobody new, and then with all the traffic.

    The metric's splits that are more uneven still are replaced too, and the others stay.
    """
    whole = metric.population[0] if metric.population else metric
    own, splits = comparison.split, whole.settings.splits
    uneven = [split for split in splits if _evenness(split) <= _evenness(own)]
    shrunk, shared = ({split: _evened(split, shrinks) for split in uneven} for shrinks in (True, False))
    if shrunk[own] == shared[own]:
        yield _use_splits(splits, shrunk, {}, _LESS_TRAFFIC)
        return
    if whole.settings.size is None:
        yield _use_splits(splits, shrunk, {}, _LESS_TRAFFIC)
    elif len(splits) == 1:  # A planned size is that of all arms together, and all splits share it.
        size = round(whole.planned_size(comparison) * sum(shrunk[own].shares) / comparison.all_arms)
        yield _use_splits(splits, shrunk, {"size": max(MIN_SIZE, size)}, _LESS_TRAFFIC)
    yield _use_splits(splits, shared, {}, MORE_EXPOSURE)


def _evenness(split: Split) -> float:
    return min(split.shares) / max(split.shares)


def _evened(split: Split, shrinks: bool) -> Split:
    arms = len(split.shares)
    share = math.floor(round(100 * sum(split.shares) / arms, 6)) / 100
    return Split.of([min(share, *split.shares[1:]) if shrinks else share] * arms)


def _use_splits(
    splits: Sequence[Split], new: dict[Split, Split], size: dict[str, int], invasiveness: float
) -> Candidate:
    labels = list(dict.fromkeys(new.get(split, split).label for split in splits))
    added = dict.fromkeys(split.label for split in new.values())
    return Candidate(
        f"use {' and '.join(added)}" + (f" on {size['size']:,} IDs" if size else ""),
        {"split": labels if len(labels) > 1 else labels[0], **size},
        invasiveness,
        replaced_splits={old.label: split.label for old, split in new.items()},
    )


def _caps(metric: PreparedMetric, comparison: Comparison, evidence: Evidence) -> Iterator[Candidate]:
    settings = metric.settings
    if metric.is_binary or settings.quantile is not None:
        return
    deviations = metric.tested.deviations()
    extreme = _EXTREME_SHARE * dot(deviations, deviations, metric.tested.counts)
    upper = evidence.skewness > 0 or deviations.max() ** 2 > extreme
    lower = evidence.skewness <= 0 or deviations.min() ** 2 > extreme
    if settings.is_ratio:  # An ID that pulls a ratio down usually has a huge denominator.
        upper, lower = True, lower and metric.observed.values[deviations.argmin()] < 0
    among_nonzero = is_sparse(metric.rows.raw) or settings.cap_among == "nonzero"
    ids = min(metric.ids, metric.planned_size(comparison)) * (1 - evidence.zero_share * among_nonzero)
    # A cap that is looser than the metric's own is no fix, unless that one is another population's.
    loosest = settings.cap.share if isinstance(settings.cap, Percentile) and not metric.population else 1
    # A cap from above alone leaves the metric open to a large refund.
    lowers = [lower, True] if not lower and has_refunds(metric.observed) else [lower]
    for percentile, from_below in product(_CAP_PERCENTILES, lowers):
        caps = {"lower_cap": f"p{100 - percentile:.4g}"} if from_below else {}
        if upper and percentile / 100 < loosest:
            caps["cap"] = f"p{percentile:g}"
        if caps and ids * (1 - percentile / 100) >= MIN_CAPPED_IDS:
            where = " and ".join(caps.values()) + (" of the non-zero values" if among_nonzero else "")
            changes = caps | ({"cap_among": "nonzero"} if among_nonzero else {})
            yield Candidate(f"cap {'' if 'cap' in caps else 'from below '}at {where}", changes, CAP)

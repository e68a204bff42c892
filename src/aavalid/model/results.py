"""What the simulation found for one metric at one split. The field names are part of the public contract."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from datetime import date
from functools import cache
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter

from aavalid.model.analysis import Analysis
from aavalid.model.observed import Observed
from aavalid.model.rates import BROKEN_VERDICTS, Rates
from aavalid.model.remedies import Remedy
from aavalid.model.series import SeriesKey
from aavalid.stats.limits import Effect, Failure, Limits, Verdict
from aavalid.stats.summaries import Classic, Histograms, LookRates, Sensitivity

Cause = Literal[
    "outliers",
    "skew",
    "rare_event",
    "mixed_population",
    "dependent_rows",
    "peeking",
    "few_clusters",
    "ignored_strata",
    "noisy_baseline",
    "constant",
    "unknown",
]
Draws = Annotated[NDArray[np.float64] | None, Field(exclude=True)]

RULES_VERSION = 2
"""Of the rules that give verdicts. Version 1, of release 0.2.0, had neither `last_look` nor `plain_test`."""
VERY_RARE_IDS = 10


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The shape of the values that the test sees. Every result has it, so that nights can be compared."""

    mean: float
    largest_value: float
    skewness: float
    zero_share: float
    nonzero_ids: int
    top_values: tuple[float, ...]
    """The values of the IDs that hold the most variance, most first."""
    top_variance_shares: tuple[float, ...]
    raw_mean: float | None = None
    raw_skewness: float | None = None
    """Before any cap, transform or covariate. Where these are None, the other values may be capped."""
    quantile_value: float | None = None
    """For a quantile metric, that quantile of all the data."""
    top_denominators: tuple[float, ...] | None = None
    distinct_p_values: int | None = None
    """To two decimals, so 101 at most."""
    explained_variance: dict[str, float] = field(default_factory=dict)
    """The share of the variance that each declared segment or covariate explains."""
    extreme_ids: int | None = None
    extreme_share: float | None = None
    """For `outliers`: how many there are, and the share of the variance that they hold."""
    mixed_by: str | None = None
    """For `mixed_population`: the column that tells the populations apart."""
    stuck_at: float | None = None
    """For a `constant` quantile: the value that the IDs around it share."""
    design_effect: float | None = None
    """For `dependent_rows` and `ignored_strata`: the true variance over the one that the test assumes."""
    effective_clusters: float | None = None
    """For `few_clusters`: the effective number of clusters, given their unequal sizes."""

    @property
    def is_very_rare(self) -> bool:
        return self.nonzero_ids <= VERY_RARE_IDS


@dataclass(frozen=True, kw_only=True)
class SizePoint(Rates):
    size: int
    extrapolated: bool


@dataclass(frozen=True, kw_only=True)
class OtherAnalysis(Rates):
    """The same check with another effect, on the same replicates."""

    effect: Effect


@dataclass(frozen=True, kw_only=True)
class SafeRange:
    """Sizes count IDs over all arms."""

    curve: tuple[SizePoint, ...]
    valid_from: int | None
    """The smallest size on the curve from which every larger one is valid."""
    most_uneven_split: str | None
    rule_of_thumb_size: int | None
    """The size that gives the smaller arm 355 x skewness² IDs, for a test of means."""


def _count_of_levels(stored: object) -> object:
    """Release 0.2.0 stored their names."""
    return len(stored) if isinstance(stored, list | tuple) else stored


@dataclass(frozen=True, kw_only=True)
class Result:
    """A field that doesn't apply is None."""

    __pydantic_config__ = ConfigDict(arbitrary_types_allowed=True)

    key: SeriesKey
    as_of: date | None = None
    verdict: Verdict
    """Whether this analysis can be trusted."""
    failure: Failure | None = None
    reason: str | None = None
    unchecked_segments: Annotated[int | None, BeforeValidator(_count_of_levels)] = None
    """How many of the metric's levels have too few IDs for any test. Their names could identify people."""

    ids: int | None = None
    """In the data, whatever the planned size."""
    sampled: bool = False
    """The A/A tests ran on a sample that stands for all the IDs."""
    dropped_ids: int | None = None
    """Left out of `ids`: by `nulls: drop`, for want of events, or since their window is still open."""
    simulations: int | None = None
    undefined_splits: int | None = None
    false_positive_rate: float | None = None
    rate_interval: tuple[float, float] | None = None
    """The 99% Wilson interval of the false-positive rate."""
    lower_rate: float | None = None
    higher_rate: float | None = None
    ks_distance: float | None = None
    extrapolated: bool = False
    """The planned size is above the data's, so the result is optimistic."""
    enumerated: bool = False
    """Every possible assignment was run once, so the rates are exact."""
    classic: Classic | None = None
    sensitivity: Sensitivity | None = None
    looks: LookRates | None = None
    last_look: Rates | None = None
    """Where the team peeks at a test that is made for one look: the same A/A tests, judged at the last look alone."""
    last_look_sensitivity: Sensitivity | None = None
    """The sensitivity at the last look alone, for a metric with a fault of its own. A late outlier lowers only this."""
    plain_test: Rates | None = None
    """Under a rule that promises at most alpha: the same A/A tests by a fixed, absolute test at the last look."""
    promise_verdict: Verdict | None = None
    """On the rule's own promise alone. Version 1 of the rules gave this as the verdict."""
    rules_version: int = 1
    """Results that were stored without it were judged by version 1."""
    other_analyses: tuple[OtherAnalysis, ...] | None = None
    observed: Observed | None = None

    cause: Cause | None = None
    evidence: Evidence | None = None
    remedies: tuple[Remedy, ...] | None = None
    """Each makes `verdict` valid."""
    metric_remedies: tuple[Remedy, ...] | None = None
    """Where the team peeks and the metric has a fault of its own: each makes `metric_verdict` valid."""
    ruled_out_remedies: tuple[Remedy, ...] | None = None
    """Where none that the team can apply works: those that would, each with its `ruled_out_by`."""
    safe_range: SafeRange | None = None

    analysis: Analysis = field(default_factory=Analysis)
    alpha: float = 0.05
    limits: Limits = field(default_factory=Limits)
    settings: dict[str, Any] = field(default_factory=dict)
    """The metric's keys, as the user wrote them. `analysis` has what ran."""
    histograms: Histograms | None = field(default=None, repr=False)
    p_values: Draws = field(default=None, repr=False, compare=False)
    differences: Draws = field(default=None, repr=False, compare=False)
    """Treatment minus control, or with `effect: relative` that over control, for the replicates of `p_values`."""

    @property
    def metric(self) -> str:
        """For a segment's level, the metric's name and the level: 'revenue[country=UK]'."""
        return self.key.name

    @property
    def split(self) -> str:
        return self.key.comparison.label

    @property
    def segment(self) -> str | None:
        """Such as 'country=UK'."""
        return self.key.segment.label if self.key.segment else None

    @property
    def catalog_metric(self) -> str:
        """The name in the catalog, which a metric's segments share."""
        return self.key.metric

    @property
    def metric_verdict(self) -> Verdict:
        """The verdict apart from peeking, which is a fault that any metric would have under these settings."""
        return (self.last_look or self).verdict

    @property
    def metric_rates(self) -> Rates:
        """The metric's own verdict, failure and rates: those of the last look, where the team peeks."""
        own: dict[str, Any] = {each.name: getattr(self, each.name) for each in fields(Rates)}
        return self.last_look or replace(Rates(**own), simulations=self.simulations or 0)

    @property
    def detectable_lift(self) -> float | None:
        return self.sensitivity.detectable_lift if self.sensitivity else None

    @property
    def fails_plain_test(self) -> bool:
        """Whether the metric keeps a cautious rule's promise only because it hardly reacts to anything."""
        return self.plain_test is not None and self.metric_rates.failure in ("conservative", "non_uniform")

    @property
    def has_settings_fault(self) -> bool:
        """Whether peeking inflates its false positives, as it would any metric's."""
        return self.last_look is not None and self.failure == "inflated"

    @property
    def is_metric_broken(self) -> bool:
        return self.metric_verdict in BROKEN_VERDICTS

    @property
    def is_broken(self) -> bool:
        return self.verdict in BROKEN_VERDICTS

    @property
    def is_finding(self) -> bool:
        """Whether to report it where there is no history: it is broken, or the real experiment has a fault."""
        return self.is_broken or (self.observed is not None and self.observed.has_fault)

    def without_peeking(self) -> Self:
        """The metric's own result, with the last look's verdict and rates."""
        if self.last_look is None:
            return self
        own = replace(self, **vars(self.last_look), last_look=None, looks=None)
        own = replace(own, sensitivity=self.last_look_sensitivity or self.sensitivity)
        if own.cause == "peeking":
            return replace(own, cause=None, remedies=None, ruled_out_remedies=None)
        return replace(own, remedies=self.metric_remedies or self.remedies, metric_remedies=None)

    def dated(self, as_of: date) -> Self:
        return replace(self, as_of=as_of)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, without the two arrays."""
        plain: dict[str, Any] = adapter(type(self)).dump_python(self, mode="json")
        derived = {name: getattr(self, name) for name in ("metric", "split", "segment", "metric_verdict")}
        return derived | plain

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> Self:
        result: Self = adapter(cls).validate_python(plain)
        return result


def rounded(value: float) -> float:
    """To three significant figures, since one ID's exact value, such as a phone number, can identify it."""
    return float(f"{value:.3g}")


def severity(result: Result) -> tuple[int, int, float]:
    """A sort key that puts the worst first: by the metric's verdict, then by harm, then by the rate's error."""
    verdicts = ("invalid", "untestable", "error", "borderline", "valid")
    own = result.metric_rates
    error = abs((own.false_positive_rate or 0) / result.alpha - 1)
    return verdicts.index(own.verdict), (*get_args(Failure), None).index(own.failure), -error


adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
"""Turns a dataclass into JSON and back. Each is slow to build, so that waits until it is needed."""

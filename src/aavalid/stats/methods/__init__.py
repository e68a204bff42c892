"""Methods: from the arms' sums or rows to an estimate and its test statistic. `test:` names an entry of METHODS."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from aavalid.stats.registry import Entry, Feature, lazy

if TYPE_CHECKING:
    from aavalid.stats.measurements import Measurements
    from aavalid.stats.methods.base import Options, Test

Kind = Literal["mean", "ratio", "event_mean", "quantile", "event_quantile"]
DEFAULT = "welch"
"""It stands for each kind's own default, so that it can be written under a catalog's `defaults`."""


@dataclass(frozen=True, kw_only=True)
class Method(Entry):
    builders: "Mapping[Kind, Callable[[Measurements, Options], Test]]"
    """A builder for each kind of metric that it accepts."""
    needs: str = "one value per ID"
    """Those kinds in words, for a user who has another."""
    refuses: Mapping[Feature, str] = field(default_factory=dict)
    """Each reason follows the method's name in an error message."""
    estimates: Literal["value", "ranks"] = "value"
    needs_event_squares: bool = False
    needs_strata: bool = False
    needs_every_id: bool = False
    """Whether it reads each ID's own row, so that a weighted sample of the IDs won't do."""
    safer: str | None = None
    """The method to propose when this one fails."""
    weakness: str = ""
    """The explanation to give if it fails and diagnosis finds no other cause."""
    undefined_when: str = ""
    """When it gives no p-value, if that differs from other tests of the same kind of metric."""


_AS_THEY_ARE: dict[Feature, str] = dict.fromkeys(
    ("cap", "transform", "covariates"), "takes the values as they are, with no cap, transform or covariates"
)
_ONLY_DIFFERENCES: dict[Feature, str] = {"relative": "tests a difference, not a relative lift"}
_NO_ESTIMATE: dict[Feature, str] = dict.fromkeys(
    ("relative", "standard_error", "totals"), "estimates no difference with a standard error"
)
_MEANS: tuple[Kind, ...] = ("mean", "ratio", "event_mean")
_UNEVEN_GAPS = "This test reads its error from the gaps between values near the quantile, and here they are uneven."
_CLUSTERS = "per: event, with the cluster as the ID"

# The first method that accepts a metric and its settings is that metric's default.
METHODS: dict[str, Method] = {
    "welch": Method(title="Welch's test", builders={"mean": lazy("methods.means:MeanTest")}),
    "delta": Method(
        title="the delta method",
        builders=dict.fromkeys(("ratio", "event_mean"), lazy("methods.means:MeanTest")),
        needs="a ratio, or per: event",
    ),
    "mood": Method(
        title="Mood's test",
        builders={
            "quantile": lazy("methods.quantiles:MoodTest"),
            "event_quantile": lazy("methods.quantiles:MoodTest", clustered=True),
        },
        needs="a quantile, such as 0.5",
        refuses=_NO_ESTIMATE,
    ),
    "woodruff": Method(
        title="Woodruff's quantile test",
        builders={
            "quantile": lazy("methods.quantiles:WoodruffTest"),
            "event_quantile": lazy("methods.quantiles:WoodruffTest", clustered=True),
        },
        needs="a quantile, such as 0.5",
        safer="mood",
        weakness=_UNEVEN_GAPS,
    ),
    "price_bonett": Method(
        title="Price and Bonett's test",
        builders={"quantile": lazy("methods.quantiles:PriceBonettTest")},
        needs="a quantile of one value per ID",
        safer="mood",
        weakness=_UNEVEN_GAPS,
    ),
    "student": Method(
        title="Student's test",
        builders={"mean": lazy("methods.means:MeanTest", formula="student")},
        refuses=_ONLY_DIFFERENCES,
        safer=DEFAULT,
    ),
    "z": Method(
        title="the z test of proportions",
        builders={"mean": lazy("methods.means:ProportionTest")},
        refuses=_AS_THEY_ARE,
        safer=DEFAULT,
    ),
    "welch_z": Method(
        title="the large-sample z test",
        builders=dict.fromkeys(_MEANS, lazy("methods.means:MeanTest", formula="welch_z")),
        needs="a mean or a ratio",
    ),
    "skew_corrected": Method(
        title="the skew-corrected test",
        builders=dict.fromkeys(_MEANS, lazy("methods.means:SkewCorrectedTest")),
        needs="a mean or a ratio",
        refuses=_ONLY_DIFFERENCES,
    ),
    "stratified": Method(
        title="the stratified t-test",
        builders=dict.fromkeys(_MEANS, lazy("methods.stratified:StratifiedTest")),
        needs="a mean or a ratio",
        needs_strata=True,
    ),
    "mann_whitney": Method(
        title="the Mann-Whitney test",
        builders={"mean": lazy("methods.ranks:RankTest")},
        refuses=_NO_ESTIMATE
        | {
            "transform": "compares ranks, and a transform leaves ranks as they were",
            "covariates": "compares ranks, and covariates adjust means and ratios, not ranks",
        },
        estimates="ranks",
    ),
    "cluster_robust": Method(
        title="cluster-robust errors (CR1)",
        builders={"event_mean": lazy("methods.clusters:ClusterRobustTest")},
        needs=_CLUSTERS,
        safer="jackknife",
    ),
    "jackknife": Method(
        title="the cluster jackknife (CR3)",
        builders={"event_mean": lazy("methods.clusters:JackknifeTest")},
        needs=_CLUSTERS,
        refuses=_AS_THEY_ARE,
        needs_every_id=True,
    ),
    "naive": Method(
        title="a test that takes events as independent",
        builders={
            "event_mean": lazy("methods.means:NaiveTest"),
            "event_quantile": lazy("methods.quantiles:naive_quantile_test"),
        },
        needs="per: event",
        refuses=_AS_THEY_ARE,
        needs_event_squares=True,
        safer=DEFAULT,
    ),
}

CUSTOM = Method(
    title="a custom test",
    builders={},
    needs="a mean or a ratio",
    refuses=dict.fromkeys(("statistic", "standard_error", "relative", "totals"), "gives only a p-value"),
    safer=DEFAULT,
    undefined_when="the test returned NaN, or an arm has under two IDs",
)
"""For `test: module:function`. It is given data frames, so it is built outside this package."""
CUSTOM_KINDS = _MEANS


def accepting(kind: Kind, features: Iterable[Feature] = ()) -> list[str]:
    """The methods that could test such a metric, with the default first."""
    asked = set(features)
    return [name for name, method in METHODS.items() if kind in method.builders and asked.isdisjoint(method.refuses)]

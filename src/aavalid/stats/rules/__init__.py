"""Decision rules: when a result is significant, and what error rate that promises. `inference:` names one of RULES."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aavalid.stats.registry import Feature, lazy

if TYPE_CHECKING:
    from aavalid.stats.rules.base import Rule, RuleOptions


@dataclass(frozen=True, kw_only=True)
class RuleEntry:
    title: str
    build: "Callable[[RuleOptions], Rule]"
    needs: tuple[Feature, ...] = ("statistic",)
    """Of the method."""
    keys: tuple[str, ...] = ()
    """The settings that only this rule reads."""
    needs_looks: bool = False
    allows_peeking: bool = False
    """Whether its promise covers all the looks together."""


RULES: dict[str, RuleEntry] = {
    "fixed": RuleEntry(title="fixed-horizon", build=lazy("rules.base:Rule"), needs=()),
    "sequential": RuleEntry(
        title="sequential", build=lazy("rules.sequential:Sequential"), keys=("tuning",), allows_peeking=True
    ),
    "group_sequential": RuleEntry(
        title="group sequential",
        build=lazy("rules.group_sequential:GroupSequential"),
        needs_looks=True,
        allows_peeking=True,
    ),
    "bayesian": RuleEntry(
        title="Bayesian", build=lazy("rules.bayesian:Bayesian"), needs=("standard_error",), keys=("prior_sd",)
    ),
}

"""Decision rules: when a result is significant, and what error rate that promises. `inference:` names one of RULES."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aavalid.stats.registry import Entry, Feature, Option, lazy

if TYPE_CHECKING:
    from aavalid.stats.rules.base import Rule


@dataclass(frozen=True, kw_only=True)
class RuleEntry(Entry):
    build: "Callable[..., Rule]"
    """Takes `RuleOptions`, and the entry's own options by keyword."""
    needs: tuple[Feature, ...] = ("statistic",)
    """What the rule needs from the method."""
    needs_looks: bool = False
    allows_peeking: bool = False
    """Whether its promise covers all the looks together."""


RULES: dict[str, RuleEntry] = {
    "fixed": RuleEntry(title="fixed-horizon", build=lazy("rules.base:Rule"), needs=()),
    "sequential": RuleEntry(
        title="sequential",
        build=lazy("rules.sequential:Sequential"),
        allows_peeking=True,
        options={
            "tuning": Option(
                type=int,
                default=5_000,  # As on GrowthBook and PostHog
                bounds={"ge": 1},
                description="The number of IDs at which you expect to decide. The sequential test is tuned to it.",
                words="tuned to {:,} IDs",
            )
        },
    ),
    "group_sequential": RuleEntry(
        title="group sequential",
        build=lazy("rules.group_sequential:GroupSequential"),
        needs_looks=True,
        allows_peeking=True,
    ),
    "bayesian": RuleEntry(
        title="Bayesian",
        build=lazy("rules.bayesian:Bayesian"),
        needs=("standard_error",),
        options={
            "prior_sd": Option(
                type=float | None,
                default=None,
                bounds={"gt": 0, "le": 1e6},
                description="The Bayesian prior's standard deviation, as a relative lift; flat by default.",
                words="prior sd {:g}",
            )
        },
    ),
}

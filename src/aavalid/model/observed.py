"""What a real experiment showed for one metric. The field names are part of the public contract."""

from dataclasses import dataclass
from typing import Literal

from aavalid.model.rates import BROKEN_VERDICTS, Rates

Direction = Literal["higher", "lower", "unclear"]
ProblemKind = Literal[
    "sample_ratio", "several_arms", "unequal_before", "missing_values", "shared_assignment", "clustered"
]


@dataclass(frozen=True, kw_only=True)
class Observed:
    """One treatment against control, by the metric's own analysis."""

    control: str
    treatment: str
    control_ids: int
    treatment_ids: int
    control_level: float | None = None
    treatment_level: float | None = None
    """Each arm's mean, ratio or quantile at the last look, after any cap, and before any transform or adjustment."""
    difference: float | None = None
    p_value: float | None = None
    day: int | None = None
    """With looks, `difference` and `p_value` are from the look with the smallest p-value. This is its day."""
    faded: bool = False
    """It was significant at an earlier look, and is not at the last."""
    lift: float | None = None
    """At the last look, treatment's gain as a share of control's level."""
    chance_to_win: float | None = None
    """Under a Bayesian rule, the posterior probability at the last look that treatment is higher."""
    outcome: Direction | None = None
    """What the analysis says: significantly higher, significantly lower, or neither."""
    randomisation_p_value: float | None = None
    """The share of A/A tests that are at least as extreme. It is valid even where the test is not."""
    holds: bool | None = None
    """Whether the randomisation test agrees with `outcome`."""
    close_call: bool = False
    """The two tests disagree by no more than they may on a valid metric."""
    adjusted_p_value: float | None = None
    """The randomisation p-value, adjusted for the whole scorecard by Westfall and Young's step-down method."""
    sample_ratio_p_value: float | None = None
    control_alone: Rates | None = None
    """The verdict on control's IDs, where the arms differ so much that pooling them changes it."""
    problems: tuple[ProblemKind, ...] = ()
    """The problems of the experiment as a whole, other than minor ones."""

    @property
    def is_significant(self) -> bool:
        return self.outcome in ("higher", "lower")

    @property
    def stands_out(self) -> bool:
        """A team that looks at its platform now sees a significant result."""
        return self.is_significant and not self.faded

    @property
    def is_false_result(self) -> bool:
        """It stands out, and the randomisation test clearly does not confirm it."""
        return self.stands_out and self.holds is False and not self.close_call

    @property
    def has_fault(self) -> bool:
        alone = self.control_alone
        return bool(self.problems) or self.is_false_result or (alone is not None and alone.verdict in BROKEN_VERDICTS)

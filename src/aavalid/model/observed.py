"""What a real experiment showed for one metric. The field names are part of the public contract."""

from dataclasses import dataclass
from typing import Literal

from aavalid.model.rates import BROKEN_VERDICTS, Rates

Direction = Literal["higher", "lower", "unclear"]

SAMPLE_RATIO_ALPHA = 0.001  # The usual level: every experiment is tested, and a real mismatch is soon far below it.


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
    chance_to_win: float | None = None
    """Under a Bayesian rule, the posterior probability that treatment is higher."""
    outcome: Direction | None = None
    """What the analysis says: significantly higher, significantly lower, or neither."""
    randomisation_p_value: float | None = None
    """The share of A/A tests that are at least as extreme. It is valid even where the test is not."""
    holds: bool | None = None
    """Whether the randomisation test agrees with `outcome`."""
    adjusted_p_value: float | None = None
    """The randomisation p-value, adjusted for the whole scorecard by Westfall and Young's step-down method."""
    sample_ratio_p_value: float | None = None
    control_alone: Rates | None = None
    """The verdict on control's IDs, where the arms differ so much that pooling them changes it."""

    @property
    def is_significant(self) -> bool:
        return self.outcome in ("higher", "lower")

    @property
    def is_false_result(self) -> bool:
        """The analysis calls it significant, and the randomisation test does not."""
        return self.is_significant and self.holds is False

    @property
    def has_sample_ratio_mismatch(self) -> bool:
        return self.sample_ratio_p_value is not None and self.sample_ratio_p_value < SAMPLE_RATIO_ALPHA

    @property
    def has_fault(self) -> bool:
        alone = self.control_alone
        is_broken_alone = alone is not None and alone.verdict in BROKEN_VERDICTS
        return self.has_sample_ratio_mismatch or self.is_false_result or is_broken_alone

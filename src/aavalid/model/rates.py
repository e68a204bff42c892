"""A verdict with its error rates, for the parts of a result that judge something beside the main analysis."""

from dataclasses import dataclass

from aavalid.stats.limits import Failure, Verdict

BROKEN_VERDICTS = ("invalid", "untestable")
"""These start an episode, which lasts until the metric is valid. The history's SQL reads them too."""


@dataclass(frozen=True, kw_only=True)
class Rates:
    """A verdict on something other than what was asked for."""

    verdict: Verdict
    failure: Failure | None = None
    simulations: int
    false_positive_rate: float | None = None
    lower_rate: float | None = None
    higher_rate: float | None = None

"""A verdict with its error rates, for the parts of a result that judge something beside the main analysis."""

from dataclasses import dataclass

from aavalid.stats.limits import Failure, Verdict

BROKEN_VERDICTS = ("invalid", "untestable")
"""These start an episode, which lasts until the metric is valid. The history's SQL reads them too."""


@dataclass(frozen=True, kw_only=True)
class Rates:
    """A verdict, with the rates that it rests on."""

    verdict: Verdict
    failure: Failure | None = None
    simulations: int
    false_positive_rate: float | None = None
    lower_rate: float | None = None
    higher_rate: float | None = None
    rate_interval: tuple[float, float] | None = None
    ks_distance: float | None = None

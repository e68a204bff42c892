"""The words of the index's tally. Each is also a value of its `verdict` filter."""

from collections.abc import Callable
from dataclasses import dataclass

from aavalid.reports.checks import Check, MetricChecks


@dataclass(frozen=True)
class Word:
    key: str
    label: str
    """As it follows a count."""
    tone: str
    """The CSS class that colours it."""
    applies: Callable[[Check], object]
    """A metric gets the word if this is true of any of its splits and segments."""
    verbs: tuple[str, str] | None = None
    """What the headline says of one metric, and of several."""


def _began(onset: str) -> Callable[[Check], object]:
    return lambda check: check.is_news and check.result and check.result.starts_episode and check.result.onset == onset


NEWS = (
    Word("regressed", "newly broken", "invalid", _began("regressed"), ("broke", "broke")),
    Word(
        "worsened",
        "much worse",
        "invalid",
        lambda check: check.is_news and check.result and check.result.worsened,
        ("got much worse", "got much worse"),
    ),
    Word(
        "rejudged",
        "broken since the upgrade",
        "invalid",
        _began("rejudged"),
        ("counts as broken since the upgrade", "count as broken since the upgrade"),
    ),
    Word(
        "new",
        "broken at first check",
        "invalid",
        _began("new"),
        ("is broken at its first check", "are broken at their first check"),
    ),
)
STILL_BROKEN = Word(
    "still_broken",
    "still broken",
    "invalid",
    lambda check: check.is_broken and not check.acknowledged,
    ("is still broken", "are still broken"),
)
ACKNOWLEDGED = Word("acknowledged", "acknowledged", "unchecked", lambda check: check.acknowledged)
UNCHECKED = Word(
    "unchecked", "not checked", "error", lambda check: not check.is_current, ("went unchecked", "went unchecked")
)
LONG_RUN = Word(
    "long_run",
    "not valid in the long run",
    "borderline",
    lambda check: check.result and check.result.is_broken_in_long_run,
)
BORDERLINE = Word("borderline", "borderline", "borderline", lambda check: check.state == "borderline")
PENDING = Word(
    "pending",
    "valid once changed on the platform",
    "borderline",
    lambda check: check.result and check.result.analysis.pending,
)
VALID = Word("valid", "valid", "valid", lambda _: True)

BROKEN = (*NEWS, STILL_BROKEN, ACKNOWLEDGED)
STANDINGS = (*BROKEN, UNCHECKED, LONG_RUN, BORDERLINE, PENDING, VALID)
"""A metric has the first that applies and no other, so their counts add up to the number of metrics."""

RERUN_FAILED = Word(
    "rerun_failed", "failed a rerun", "error", lambda check: check.failed_rerun, ("failed a rerun", "failed a rerun")
)
RECOVERED = Word("recovered", "recovered", "valid", lambda check: check.recovery and not check.recovery.rejudged)
CLEARED = Word(
    "cleared",
    "no longer broken since the upgrade",
    "unchecked",
    lambda check: check.recovery and check.recovery.rejudged,
)
REMARKS = (
    RERUN_FAILED,
    RECOVERED,
    CLEARED,
    Word("expired", "with an acknowledgement that ran out", "borderline", lambda check: check.acknowledgement_ran_out),
    Word("edited", "edited, and not yet checked again", "unchecked", lambda check: check.pending_edits),
    Word("replaced_split", "with a split that was replaced", "unchecked", lambda check: check.recently_replaced_splits),
)
"""What else may be true of a metric, whatever its standing."""

HEADLINE_ORDER = (*NEWS, UNCHECKED, RERUN_FAILED, STILL_BROKEN)


def standing_of(checks: MetricChecks) -> Word:
    return next(word for word in STANDINGS if any(map(word.applies, checks)))


def remarks_on(checks: MetricChecks) -> list[Word]:
    """A metric has not recovered while another of its splits or segments is broken."""
    left_out = (RECOVERED, CLEARED) if any(check.is_broken for check in checks) else ()
    return [word for word in REMARKS if word not in left_out and any(map(word.applies, checks))]

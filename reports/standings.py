"""The labels under which the index counts metrics. Each is also a value of its `verdict` filter."""

from collections.abc import Callable
from dataclasses import dataclass

from aavalid.reports.checks import Check, MetricChecks


@dataclass(frozen=True)
class Label:
    key: str
    text: str
    """As it follows a count."""
    tone: str
    """The CSS class that colours it."""
    applies: Callable[[Check], object]
    """A metric gets the label if this is true of any of its splits and segments."""
    verbs: tuple[str, str] | None = None
    """What the headline says of one metric, and of several."""


def _began(onset: str) -> Callable[[Check], object]:
    return lambda check: check.is_news and check.result and check.result.starts_episode and check.result.onset == onset


NEWS = (
    Label("regressed", "newly broken", "invalid", _began("regressed"), ("broke", "broke")),
    Label(
        "worsened",
        "much worse",
        "invalid",
        lambda check: check.is_news and check.result and check.result.worsened,
        ("got much worse", "got much worse"),
    ),
    Label(
        "rejudged",
        "broken since the upgrade",
        "invalid",
        _began("rejudged"),
        ("counts as broken since the upgrade", "count as broken since the upgrade"),
    ),
    Label(
        "new",
        "broken at first check",
        "invalid",
        _began("new"),
        ("is broken at its first check", "are broken at their first check"),
    ),
)
STILL_BROKEN = Label(
    "still_broken",
    "still broken",
    "invalid",
    lambda check: check.is_broken and not check.acknowledged,
    ("is still broken", "are still broken"),
)
ACKNOWLEDGED = Label("acknowledged", "acknowledged", "unchecked", lambda check: check.acknowledged)
UNCHECKED = Label(
    "unchecked", "not checked", "error", lambda check: not check.is_current, ("went unchecked", "went unchecked")
)
LONG_RUN = Label(
    "long_run",
    "not valid in the long run",
    "borderline",
    lambda check: check.result and check.result.is_broken_in_long_run,
)
BORDERLINE = Label("borderline", "borderline", "borderline", lambda check: check.state == "borderline")
PENDING = Label(
    "pending",
    "valid once changed on the platform",
    "borderline",
    lambda check: check.result and check.result.analysis.pending,
)
VALID = Label("valid", "valid", "valid", lambda _: True)

BROKEN = (*NEWS, STILL_BROKEN, ACKNOWLEDGED)
STANDINGS = (*BROKEN, UNCHECKED, LONG_RUN, BORDERLINE, PENDING, VALID)
"""A metric has the first that applies and no other, so their counts add up to the number of metrics."""

RERUN_FAILED = Label(
    "rerun_failed", "failed a rerun", "error", lambda check: check.failed_rerun, ("failed a rerun", "failed a rerun")
)
RECOVERED = Label("recovered", "recovered", "valid", lambda check: check.recovery and not check.recovery.rejudged)
CLEARED = Label(
    "cleared",
    "no longer broken since the upgrade",
    "unchecked",
    lambda check: check.recovery and check.recovery.rejudged,
)
REMARKS = (
    RERUN_FAILED,
    RECOVERED,
    CLEARED,
    Label("expired", "with an acknowledgement that ran out", "borderline", lambda check: check.acknowledgement_ran_out),
    Label("edited", "edited, and not yet checked again", "unchecked", lambda check: check.pending_edits),
    Label(
        "replaced_split", "with a split that was replaced", "unchecked", lambda check: check.recently_replaced_splits
    ),
)
"""What else may be true of a metric, whatever its standing."""

HEADLINE_ORDER = (*NEWS, UNCHECKED, RERUN_FAILED, STILL_BROKEN)


def standing_of(checks: MetricChecks) -> Label:
    return next(label for label in STANDINGS if any(map(label.applies, checks)))


def remarks_on(checks: MetricChecks) -> list[Label]:
    """A metric has not recovered while another of its splits or segments is broken."""
    left_out = (RECOVERED, CLEARED) if any(check.is_broken for check in checks) else ()
    return [label for label in REMARKS if label not in left_out and any(map(label.applies, checks))]

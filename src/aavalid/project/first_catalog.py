"""What `aavalid init` proposes, and what it tells the user about it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from sqlalchemy import URL

from aavalid.catalog.faults import metric_settings
from aavalid.project.proposal import Proposal, past_as_of, propose_all
from aavalid.project.scaffold import table_sections


@dataclass(frozen=True)
class Draft:
    sections: dict[str, Any]
    """The part of the catalog that says where the metrics come from."""
    summary: list[str]
    left_out: list[str]
    files: dict[str, str] = field(default_factory=dict)
    as_of: date | None = None
    """The date of the first run, if it is not today."""


def parse_platform(name: str | None) -> str | None:
    return metric_settings(column="any", platform=name).platform


def from_tables(url: URL, tables: list[str], id_column: str | None, today: date) -> Draft:
    proposals, left_out = propose_all(url, tables, id_column, today)
    sections, files = table_sections(proposals)
    summary = [line for proposal in proposals for line in _described(proposal)]
    return Draft(sections, summary, left_out, files, past_as_of(proposals, today))


def _described(proposal: Proposal) -> Iterator[str]:
    yield f"{proposal.table}: {len(proposal.metrics)} proposed, with {proposal.id} as the randomised unit."
    if proposal.not_metrics:
        yield f"  Taken for IDs, arms, times or codes, and not for metrics: {', '.join(proposal.not_metrics)}."
    if proposal.has_events and not proposal.event_time:
        yield "  No column has a readable time in every row, so all events count. Add a window to its SQL."
    if with_nulls := [str(metric.column) for metric in proposal.metrics if metric.has_nulls]:
        yield (
            f"  NULLs in {', '.join(with_nulls)}: add `nulls: zero` if a NULL means none, or `nulls: drop` if it "
            "means unknown. The verdict depends on it, so each is an error until you choose."
        )

"""What `aavalid init` proposes, and what it tells the user about it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from aavalid.catalog.faults import metric_settings
from aavalid.commands.init.proposal import Proposal, past_as_of, propose_all
from aavalid.commands.init.scaffold import table_sections
from aavalid.commands.init.table_facts import Warehouse


@dataclass(frozen=True)
class FirstCatalog:
    sections: dict[str, Any]
    """The part of the catalog that says where the metrics come from."""
    summary: list[str]
    left_out: list[str]
    files: dict[str, str] = field(default_factory=dict)
    run_options: str = ""
    """For the first run."""


def parse_platform(name: str | None) -> str | None:
    return metric_settings(column="any", platform=name).platform


def from_tables(warehouse: Warehouse, tables: list[str], id_column: str | None, today: date) -> FirstCatalog:
    proposals, left_out = propose_all(warehouse, tables, id_column, today)
    sections, files = table_sections(proposals)
    summary = [line for proposal in proposals for line in _described(proposal)]
    if not (as_of := past_as_of(proposals, today)):
        return FirstCatalog(sections, summary, left_out, files)
    trial = "" if all(one.event_time for one in proposals) else " --no-store"  # Undated rows can't go in a past night.
    return FirstCatalog(sections, summary, left_out, files, f" --as-of {as_of}{trial}  # the day after the last event")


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

"""Which metrics a pull request must check."""

from aavalid.history.definitions import definition_of
from aavalid.history.ledger import Ledger
from aavalid.history.queries import run


def changed_metrics(ledger: Ledger) -> list[str]:
    """Those that are new, or differ from their newest stored result in definition, or have a new split or segment."""
    stored = {(metric, split): rest for metric, split, *rest in run(ledger.db, "newest_definitions").fetchall()}

    def is_changed(name: str) -> bool:
        metric, fingerprint = ledger.catalog.metrics[name], definition_of(ledger.catalog, name).fingerprint
        labels = [comparison.label for split in metric.splits for comparison in split.comparisons]
        return any(
            stored_fingerprint != fingerprint or not set(metric.segments) <= set(segment_columns.split(","))
            for stored_fingerprint, segment_columns in (stored.get((name, label), (None, "")) for label in labels)
        )

    return [name for name in ledger.catalog.metrics if is_changed(name)]

"""Changes to a metric's definition, in words."""

from collections.abc import Iterable

from aavalid.model.tracked import Edit, TrackedResult


def edits_text(result: TrackedResult) -> str:
    return f"Its definition changed: {edits_listed(result.edits)}." if result.edits else ""


def edits_listed(edits: Iterable[Edit]) -> str:
    """Such as 'cap: p99 was removed; window_days went from 7 to 14'."""
    return "; ".join(map(_edit_text, edits))


def _edit_text(edit: Edit) -> str:
    if edit.before is None:
        return f"{edit.key} was edited" if edit.now is None else f"{edit.key}: {edit.now} was added"
    if edit.now is None:
        return f"{edit.key}: {edit.before} was removed"
    return f"{edit.key} went from {edit.before} to {edit.now}"

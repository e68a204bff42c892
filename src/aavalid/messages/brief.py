"""A check's description, for a table whose row already names the metric."""

from aavalid.messages.wording import describe
from aavalid.model.results import Result


def brief_analysis(result: Result) -> str:
    """Such as 'p95 per event, Mood's test'. Metrics that differ only in their column share it."""
    return describe(result).replace(f" of {result.analysis.column} per ", " per ", 1)

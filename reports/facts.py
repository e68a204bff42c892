"""The table of a result's data. Each figure is named for what it is in this kind of metric."""

from collections.abc import Iterator

from aavalid.history.movement import raw_shape
from aavalid.messages.formats import number, percent
from aavalid.model.results import Result
from aavalid.stats.methods import Kind

# A ratio's and an event mean's rows are each ID's totals.
_LEVEL_AND_LARGEST: dict[Kind, tuple[str, str]] = {
    "mean": ("Mean per ID", "Largest value of an ID"),
    "ratio": ("Ratio", "Largest numerator of an ID"),
    "event_mean": ("Mean per event", "Largest total of an ID"),
    "quantile": ("Mean per ID", "Largest value of an ID"),
    "event_quantile": ("Mean per event", "Largest event"),
}


def figures_by_night(nights: list[Result]) -> dict[str, list[str]]:
    """A figure per night under each label. A night that lacks one, after an edit for instance, has a dash."""
    figures = [dict(_figures(night)) for night in nights]
    labels = dict.fromkeys(label for night in reversed(figures) for label in night)
    return {label: [night.get(label, percent(None)) for night in figures] for label in labels}


def quantile_name(result: Result) -> str:
    return f"p{100 * (result.analysis.quantile or 0):g} per {'ID' if result.analysis.per == 'id' else 'event'}"


def _figures(result: Result) -> Iterator[tuple[str, str]]:
    evidence, analysis = result.evidence, result.analysis
    assert evidence
    level, largest = _LEVEL_AND_LARGEST[analysis.statistic]
    yield "IDs", f"{result.ids:,}"
    if result.dropped_ids:
        yield "IDs left out", f"{result.dropped_ids:,}"
    if evidence.quantile_value is not None:
        yield quantile_name(result), number(evidence.quantile_value)
    if raw := raw_shape(result):
        yield "Share of zeros", percent(raw.zero_share)
        if analysis.per == "id":
            yield "Non-zero IDs", f"{evidence.nonzero_ids:,}"
        yield level, number(raw.mean)
        yield largest, number(raw.largest_value)
        if analysis.quantile is None:
            yield "Skewness", number(raw.skewness)
    if analysis.is_capped:
        yield (
            f"{level}, capped{' among non-zero values' if analysis.cap_among == 'nonzero' else ''}",
            number(evidence.mean),
        )
    if analysis.is_capped or analysis.transform or analysis.covariates:
        yield "Skewness, as tested", number(evidence.skewness)

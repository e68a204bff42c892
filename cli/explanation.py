"""What `aavalid explain` prints."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from aavalid.cli.output import printable, show, write
from aavalid.commands.explain import ExtremeId, Investigation
from aavalid.messages import wording
from aavalid.messages.formats import number, percent
from aavalid.model.results import Evidence, Result, SafeRange


def show_explanation(found: Investigation, as_json: bool, catalog: Path) -> None:
    """JSON gets stored and passed around, so it holds no IDs."""
    show(found.results, as_json, catalog=catalog)
    if not as_json:
        lines = [line for result in found.results for line in _details(result.without_peeking())]
        write(printable("\n".join([*lines, *_extreme_ids(found.extreme_ids)])) + "\n")


def _details(result: Result) -> Iterator[str]:
    if result.evidence is None:
        return
    yield f"\n{result.metric} at {result.split}, in depth"
    if result.cause:
        yield f"  Cause: {result.cause}"
    yield f"  Evidence: {'; '.join(_evidence(result.evidence))}."
    if result.sensitivity:
        yield f"  Sensitivity: {wording.sensitivity_text(result)}"
    if result.remedies:
        yield "  Remedies, on fresh A/A tests:"
        yield from _columns(
            ("remedy", "false positives", "as losses", "as wins", "A/A tests"),
            [
                (
                    each.description,
                    *_rates(each.false_positive_rate, each.lower_rate, each.higher_rate, each.simulations),
                )
                for each in result.remedies
            ],
        )
    if result.safe_range:
        yield f"  Safe range: {wording.safe_range_text(result)}"
        yield from _curve(result.safe_range)


def _evidence(evidence: Evidence) -> Iterator[str]:
    if evidence.quantile_value is not None:
        yield f"quantile {number(evidence.quantile_value)}"
    yield f"mean {number(evidence.mean)}"
    yield f"largest value {number(evidence.largest_value)}"
    yield f"skewness {number(evidence.skewness)}"
    yield f"{evidence.nonzero_ids:,} non-zero IDs"
    if evidence.distinct_p_values:
        yield f"{evidence.distinct_p_values} distinct p-values to two decimals"
    for name, share in evidence.explained_variance.items():
        yield f"{name} explains {percent(share)} of the variance"


def _curve(safe: SafeRange) -> Iterator[str]:
    return _columns(
        ("verdict", "IDs", "false positives", "as losses", "as wins", "A/A tests"),
        [
            (
                point.verdict + (", extrapolated" if point.extrapolated else ""),
                f"{point.size:,}",
                *_rates(point.false_positive_rate, point.lower_rate, point.higher_rate, point.simulations),
            )
            for point in safe.curve
        ],
    )


def _extreme_ids(extremes: list[ExtremeId]) -> Iterator[str]:
    if extremes:
        yield "\nThe most extreme IDs, before any cap or transform"
        yield from _columns(
            ("ID", "value", "share of variance"),
            [
                (
                    each.id,
                    " / ".join(f"{part:,.12g}" for part in (each.value, each.denominator) if part is not None),
                    percent(each.variance_share),
                )
                for each in extremes
            ],
        )


def _rates(rate: float | None, lower: float | None, higher: float | None, splits: int) -> tuple[str, ...]:
    return percent(rate), percent(lower), percent(higher), f"{splits:,}"


def _columns(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The first column is text, and the rest are numbers. Nothing wraps, so that an ID can be copied whole."""
    first, *others = (max(map(len, column)) for column in zip(headings, *rows, strict=True))
    for label, *cells in (headings, *rows):
        yield "    " + "  ".join([label.ljust(first), *map(str.rjust, cells, others)])

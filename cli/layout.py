"""Results as the terminal's tables and paragraphs."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from rich import box
from rich.cells import cell_len
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from aavalid.messages import wording
from aavalid.messages.descriptions import brief_analysis, effect_name, not_modelled
from aavalid.messages.findings import finding_advice, finding_problem
from aavalid.messages.formats import percent
from aavalid.messages.remedies import as_shown, further_cost, remedy_cost
from aavalid.messages.remedy_settings import apply_to_defaults, how_to_apply
from aavalid.messages.tracked import shortfall_text
from aavalid.model.findings import findings
from aavalid.model.remedies import MOST_REMEDIES, RemedySettings
from aavalid.model.results import Result, severity
from aavalid.model.tracked import TrackedResult

_COLOURS = {"valid": "green", "borderline": "yellow", "invalid": "bold red", "untestable": "red", "error": "magenta"}
_COLOURS |= {"yes": "green", "yes, with care": "yellow", "no": "bold red", "unknown": "magenta"}
_TEXT_COLUMNS = (
    "as of",
    "metric",
    "split",
    "verdict",
    "change",
    "analysis",
    "first remedy",
    "arm",
    "result",
    "trust",
    "answer",
)
_OPTIONAL_COLUMNS = ("IDs", "detects\nlift of")


def printable(text: str) -> str:
    """Control characters spelled out, so that a name in a file can't drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


def paragraph(text: str, indent: int = 0, style: str = "") -> Padding:
    return Padding(Text(printable(text), style), (0, 0, 0, indent), expand=False)


def table(rows: Sequence[Mapping[str, str]]) -> Table:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    for heading in headings:
        is_text = heading in _TEXT_COLUMNS
        is_fixed = not is_text and ("\n" in heading or " " not in heading)
        drawn.add_column(heading, justify="left" if is_text else "right", overflow="fold", no_wrap=is_fixed)
    for row in rows:
        styles = {heading: _COLOURS.get(row.get(heading, ""), "") for heading in ("verdict", "answer")}
        drawn.add_row(*(Text(printable(row[heading]), styles.get(heading, "")) for heading in headings))
    return drawn


def results_table(results: Sequence[TrackedResult], width: int) -> Iterator[RenderableType]:
    """The usual analysis is given once, below. A narrow terminal drops optional columns before it wraps a name."""
    rows = [_cells(result) for result in results]
    if len({result.as_of for result in results}) == 1 and results[0].as_of:
        yield paragraph(f"As of {results[0].as_of}")
        rows = [row | {"as of": ""} for row in rows]
    [(usual, _)] = Counter(row["analysis"] for row in rows).most_common(1)
    others = {row["metric"]: row["analysis"] for row in rows if row["analysis"] != usual}
    rows = [row | {"analysis": ""} if row["analysis"] == usual else row for row in rows]
    is_listed_below = _width(rows) > width
    if is_listed_below:
        rows = [row | {"analysis": ""} for row in rows]
    for heading in _OPTIONAL_COLUMNS:
        if _width(rows) > width:
            rows = [row | {heading: ""} for row in rows]
    yield table(rows)
    if is_listed_below:
        for name, analysis in others.items():
            yield paragraph(f"{name}: {analysis}.", style="dim")
    yield paragraph(f"{'All others' if others else 'Checked'}: {usual}.", style="dim")


def _width(rows: Sequence[Mapping[str, str]]) -> int:
    columns = [
        [*heading.split("\n"), *(row[heading] for row in rows)]
        for heading in rows[0]
        if any(row[heading] for row in rows)
    ]
    return sum(max(map(cell_len, texts)) + 2 for texts in columns) - 2


def _cells(result: TrackedResult) -> dict[str, str]:
    flags = [
        result.change,
        result.worsened and "worsened",
        result.redefined and "redefined",
        result.suspect and "suspect",
    ]
    rates = {
        "false\npositives": result.false_positive_rate,
        "as\nlosses": result.lower_rate,
        "as\nwins": result.higher_rate,
    }
    return {
        "as of": str(result.as_of or ""),
        "metric": result.metric,
        "split": result.split,
        "verdict": result.verdict,
        "change": ", ".join(flag for flag in flags if flag),
        "IDs": "" if result.ids is None else f"{result.ids:,}{' (sampled)' if result.sampled else ''}",
        "IDs\nleft out": f"{result.dropped_ids:,}" if result.dropped_ids else "",
        **{heading: "" if rate is None else percent(rate) for heading, rate in rates.items()},
        "detects\nlift of": lift_cell(result),
        "analysis": brief_analysis(result),
    }


def lift_cell(result: Result) -> str:
    """The column is headed "lift", so a drop has a minus sign."""
    if (lift := result.detectable_lift) is None:
        return "none" if result.sensitivity else ""
    return f"{'-' if effect_name(result.analysis) == 'drop' else ''}{percent(lift)}"


def block(title: str, word: str, lines: Iterable[str]) -> Iterator[RenderableType]:
    """A heading in the colour of its verdict or answer, and then indented lines."""
    yield paragraph(f"\n{title}: {word}", style=_COLOURS[word])
    yield from (paragraph(line, 2) for line in lines if line)


def diagnoses(
    results: Sequence[TrackedResult], catalog: Path | None, told_once: bool, beside_scorecard: bool
) -> Iterator[RenderableType]:
    """What is wrong, why, and what to do, for the last date's results. `told_once` leaves peeking to its finding."""
    last, has_remedies = _last_date(results), False
    for result in last:
        lines = wording.lines(result, beside_scorecard)
        is_plain = result.verdict == "valid" and not lines[1:]
        if is_plain or result.is_unchecked or (told_once and result.cause == "peeking" and result.last_look):
            continue
        yield from block(f"{result.metric} at {result.split}", result.verdict, lines)
        for number, proved in enumerate((result.remedies or ())[: _remedy_count(result)], start=1):
            remedy, has_remedies = as_shown(result, proved), True
            yield paragraph(f"\nRemedy {number}: {remedy.description}", 2, "bold")
            cost = further_cost(remedy) if number == 1 else remedy_cost(remedy, effect_name(result.analysis))
            for text, style in ((cost, ""), (how_to_apply(result, remedy, catalog), "cyan")):
                if text:
                    yield paragraph(text, 4, style)
    yield from _not_checked(last)
    if has_remedies and not any(_remedy_count(result) != RemedySettings().count for result in last):
        more = "The command `explain` lists" if catalog else f"`--remedies count={MOST_REMEDIES}` looks for"
        yield paragraph(f"\n{more} more remedies.", style="dim")


def _remedy_count(result: Result) -> int:
    return RemedySettings(**result.settings.get("remedies", {})).count


def shared_findings(results: Sequence[TrackedResult], catalog: Path | None) -> Iterator[RenderableType]:
    """What is wrong with the settings that the last date's metrics share."""
    judged = [result for result in _last_date(results) if not result.is_unchecked]
    for finding in findings(judged):
        lines = finding_problem(finding), finding_advice(finding, has_catalog=catalog is not None)
        yield from block("The settings", "invalid", lines)
        if catalog:  # The command changes them all, however few were checked.
            yield paragraph("For every metric of the catalog that peeks:", 4)
        yield paragraph(apply_to_defaults(finding.settings, judged[0].as_of, catalog), 4, "cyan")


def platform_notes(results: Sequence[Result]) -> Iterator[RenderableType]:
    """Why a Bayesian rule expects more than 5%, and how each platform may differ from us. Each is told once."""
    bayesian = (result for result in results if result.analysis.inference == "bayesian")
    for text in dict.fromkeys(map(wording.expected_text, bayesian)):
        yield paragraph(f"Bayesian: {text}", style="dim")
    if gaps := dict.fromkeys(text for result in results for text in not_modelled(result.analysis)):
        yield paragraph(f"Not modelled: {' '.join(gaps)}", style="dim")


def news(results: Sequence[TrackedResult]) -> Iterator[RenderableType]:
    """Each metric that broke or worsened on the last date, at its worst split."""
    last, told = _last_date(results), set()
    for result in last:
        if result.is_flagged and result.catalog_metric not in told:
            told.add(result.catalog_metric)
            headline, *others = wording.lines(result)
            yield paragraph(f"\n{headline}", style=_COLOURS[result.verdict])
            yield from (paragraph(line, 2) for line in others)
    yield from _not_checked(last)


def _last_date(results: Sequence[TrackedResult]) -> list[TrackedResult]:
    """Worst first."""
    last = max((result.as_of for result in results if result.as_of), default=None)
    return sorted((result for result in results if result.as_of == last), key=severity)


def _not_checked(results: Sequence[TrackedResult]) -> Iterator[RenderableType]:
    """What stops many metrics, such as a failed query or a partial load, is told once."""
    stopped: dict[str, dict[str, None]] = {}
    for result in results:
        if result.suspect:
            reason = f"{shortfall_text(result)} Run the date again once it is whole."
            stopped.setdefault(reason, {})[result.catalog_metric] = None
        elif result.verdict == "error":
            stopped.setdefault(result.reason or "", {})[result.metric] = None
    for reason, names in stopped.items():
        yield paragraph(f"\n{', '.join(names)} could not be checked:", style=_COLOURS["error"])
        yield paragraph(reason, 2)

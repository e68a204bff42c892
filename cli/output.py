"""What the commands print. Results go to standard output; notes and progress go to standard error."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout

from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from aavalid.errors import AavalidError
from aavalid.messages import wording
from aavalid.messages.results_json import results_json
from aavalid.model.results import Result, severity

# Names come from users, so nothing in them is read as markup.
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

_COLOURS = {"valid": "green", "borderline": "yellow", "invalid": "bold red", "untestable": "red", "error": "magenta"}
_UNBOUNDED_WIDTH = 10_000


def show(results: Sequence[Result], as_json: bool) -> None:
    if as_json:
        write(results_json(results) + "\n")
    elif results:
        write(_rendered(results))


def write(text: str) -> None:
    """A reader that stops early, such as `head`, must not change the exit code."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise AavalidError(f"can't write to standard output: {error.strerror}") from None


def stdout_kept_clean() -> AbstractContextManager[object]:
    """What a team's own test prints must not end up in the JSON."""
    return redirect_stdout(sys.stderr)


def note(text: str) -> None:
    stderr.print(printable(text))


def log_progress(line: str) -> None:
    """For a log or a pipe, where no progress bar is drawn."""
    if not stderr.is_terminal:
        note(line)


def printable(text: str) -> str:
    """Control characters spelled out, so that a name in a file can't drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=stderr, transient=True, redirect_stdout=False, disable=not stderr.is_terminal
    ) as bar:
        task = bar.add_task(printable(description), total=total)
        yield lambda: bar.advance(task)


def _rendered(results: Sequence[Result]) -> str:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNBOUNDED_WIDTH  # a log or a pipe keeps each row and sentence on one line
    last = max((result.as_of for result in results if result.as_of), default=None)
    findings = [result for result in results if result.as_of == last and _has_more_to_say(result)]
    with console.capture() as capture:
        console.print(_table(results, console.width))
        for part in _advice(sorted(findings, key=severity)):
            console.print(part)
    return "".join(line.rstrip() + "\n" for line in capture.get().splitlines())


def _has_more_to_say(result: Result) -> bool:
    return bool(result.verdict != "valid" or result.suspect or result.unchecked_segments)


def _table(results: Sequence[Result], width: int) -> Table:
    """A narrow terminal loses the least needed columns before it folds a name."""
    rows = [_cells(result) for result in results]
    widths = {
        heading: max(cell_len(text) for text in [*heading.split("\n"), *(row[heading] for row in rows)]) + 2
        for heading in rows[0]
        if any(row[heading] for row in rows)
    }
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, title_justify="left")
    if len({result.as_of for result in results}) == 1 and "as of" in widths:
        del widths["as of"]
        table.title = f"As of {results[0].as_of}"
    for heading in ("IDs", "detects\nlift of"):
        if sum(widths.values()) - 2 > width:
            widths.pop(heading, None)
    for heading in widths:
        is_text = heading in ("as of", "metric", "split", "verdict", "change")
        table.add_column(heading, justify="left" if is_text else "right", overflow="fold", no_wrap=not is_text)
    for result, row in zip(results, rows, strict=True):
        styles = {"verdict": _COLOURS[result.verdict]}
        table.add_row(*(Text(printable(row[heading]), styles.get(heading, "")) for heading in widths))
    return table


def _cells(result: Result) -> dict[str, str]:
    flags = [result.change, result.redefined and "redefined", result.suspect and "suspect"]
    rates = {
        "false\npositives": result.false_positive_rate,
        "as\nlosses": result.lower_rate,
        "as\nwins": result.higher_rate,
        "detects\nlift of": result.sensitivity.detectable_lift if result.sensitivity else None,
    }
    return {
        "as of": str(result.as_of or ""),
        "metric": result.metric,
        "split": result.split,
        "verdict": result.verdict,
        "change": ", ".join(flag for flag in flags if flag),
        "IDs": "" if result.ids is None else f"{result.ids:,}",
    } | {heading: "" if rate is None else wording.percent(rate) for heading, rate in rates.items()}


def _advice(findings: Sequence[Result]) -> Iterator[RenderableType]:
    """A fault that stops many metrics, such as a failed query, is told once."""
    stopped: dict[str, dict[str, None]] = {}
    for result in findings:
        if result.verdict == "error":
            stopped.setdefault(result.reason or "", {})[result.metric] = None
            continue
        yield Text(printable(f"\n{result.metric} at {result.split}: {result.verdict}"), _COLOURS[result.verdict])
        yield _indented(wording.sentence(result), 2)
        for number, remedy in enumerate(result.remedies or (), start=1):
            cost = wording.remedy_cost(remedy)
            yield _indented(f"Remedy {number}: {remedy.description}{f' ({cost})' if cost else ''}", 2)
            yield _indented(remedy.yaml.rstrip(), 4, "cyan")
    for reason, names in stopped.items():
        yield Text(printable(f"\n{', '.join(names)} could not be checked:"), _COLOURS["error"])
        yield _indented(reason, 2)


def _indented(text: str, columns: int, style: str = "") -> Padding:
    return Padding(Text(printable(text), style), (0, 0, 0, columns), expand=False)

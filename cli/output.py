"""What the commands print. Results go to standard output; notes and progress go to standard error."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from pathlib import Path

from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from aavalid.cli import layout
from aavalid.cli.layout import printable as printable
from aavalid.errors import AavalidError
from aavalid.messages.results_json import results_json
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.results import Result
from aavalid.model.tracked import TrackedResult
from aavalid.stats import progress as simulations

# Names come from users, so nothing in them is read as markup.
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

_UNBOUNDED_WIDTH = 10_000
_REDRAW_SECONDS = 0.25


def show(
    results: Sequence[Result],
    as_json: bool,
    *,
    only_news: bool = False,
    catalog: Path | None = None,
    experiments: Sequence[ExperimentResult] | None = None,
) -> None:
    """`only_news` leaves old troubles and the remedies to the report. `catalog` is what printed commands name."""
    if as_json:
        write(results_json(results, experiments) + "\n")
    elif results:
        show_parts(_parts([TrackedResult.of(result) for result in results], only_news, catalog, bool(experiments)))


def _parts(
    results: list[TrackedResult], only_news: bool, catalog: Path | None, beside_scorecard: bool
) -> Iterator[RenderableType]:
    """Results with a history go by the metric's own verdict. Peeking is told once, unless one metric is checked."""
    has_history = any(result.change for result in results)
    told_once = has_history or len({result.catalog_metric for result in results}) > 1
    shown = [result.without_peeking() for result in results] if has_history else results
    yield from layout.results_table(shown, _console().width)
    if has_history and any(result.last_look for result in results):
        yield layout.paragraph("Where the team peeks, the table gives the last look alone.", style="dim")
    if not only_news:
        yield from layout.platform_notes(results)
    if told_once:
        yield from layout.shared_findings(results, catalog)
    yield from layout.news(shown) if only_news else layout.diagnoses(shown, catalog, told_once, beside_scorecard)


def show_rows(title: str, rows: Sequence[Mapping[str, str]]) -> None:
    """The keys are the headings. A column that is empty throughout is left out."""
    if rows:
        show_parts([layout.paragraph(title), layout.table(rows)])


def show_paragraphs(texts: Iterable[str]) -> None:
    show_parts([layout.paragraph(f"\n{text}") for text in texts])


def _console() -> Console:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNBOUNDED_WIDTH  # a log or a pipe keeps each row and sentence on one line
    return console


def show_parts(parts: Iterable[RenderableType]) -> None:
    console = _console()
    with console.capture() as capture:
        for part in parts:
            console.print(part)
    write("".join(line.rstrip() + "\n" for line in capture.get().splitlines()))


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
    """What a custom test prints must not end up in the JSON."""
    return redirect_stdout(sys.stderr)


def note(text: str) -> None:
    stderr.print(printable(text))


def log_progress(line: str) -> None:
    """For a log or a pipe, where no progress bar is drawn."""
    if not stderr.is_terminal:
        note(line)


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    """A bar in a terminal. In a log or a pipe, a line now and then, if the work takes long."""
    title, step = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[step]}", markup=False)
    columns = title, BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), step
    with Progress(
        *columns, console=stderr, transient=True, redirect_stdout=False, disable=not stderr.is_terminal
    ) as bar:
        task = bar.add_task(printable(description), total=total, step="")

        def report() -> None:
            bar.update(task, step=printable(str(simulations.progress)))
            (state,) = bar.tasks
            done = f", {state.completed:,.0f} of {total:,} done" if total else ""
            log_progress(f"{description}: {state.elapsed:.0f} s{done}. {simulations.progress}".rstrip())

        seconds = _REDRAW_SECONDS if stderr.is_terminal else simulations.REPORT_SECONDS
        with simulations.reporting(report, seconds), stdout_kept_clean():
            yield lambda: bar.advance(task)

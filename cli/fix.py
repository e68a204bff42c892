"""`aavalid fix`: backtests a remedy, and writes it into the catalog."""

from typing import TYPE_CHECKING, Annotated

import typer

from aavalid.cli.options import DEFAULT_CATALOG, AsOfOption, CatalogOption

if TYPE_CHECKING:
    from aavalid.commands.fix import Window
    from aavalid.model.results import Result

_MOST_WINDOWS = 104  # Two years


def fix(
    metric: Annotated[str, typer.Argument(help="The metric's name in the catalog, or a segment's as results show it.")],
    remedy: Annotated[int, typer.Option("--remedy", metavar="N", min=1, help="The remedy's number.")] = 1,
    split: Annotated[
        str | None, typer.Option("--split", metavar="A/B", help="Whose remedies to take; by default the worst split's.")
    ] = None,
    windows: Annotated[
        int, typer.Option("--windows", metavar="N", min=0, max=_MOST_WINDOWS, help="Past windows, a week apart.")
    ] = 8,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the backtest and the diff; write nothing.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Write the remedy even if its backtest fails.")] = False,
    catalog: CatalogOption = DEFAULT_CATALOG,
    as_of: AsOfOption = None,
) -> None:
    """Backtest a metric's remedy on past windows, and write it into the catalog."""
    from datetime import UTC, datetime

    from aavalid.catalog.loading import load_catalog
    from aavalid.cli import output
    from aavalid.commands import fix as fixing
    from aavalid.errors import DataError
    from aavalid.messages import wording

    def say(*lines: str) -> None:
        output.write("".join(f"{output.printable(line)}\n" for line in lines))

    loaded = load_catalog(catalog)
    with output.stdout_kept_clean(), output.progress(f"Diagnosing {metric}", None):
        result = fixing.result_to_fix(loaded, metric, split, as_of or datetime.now(UTC).date())
    if result.verdict == "error":
        raise DataError(wording.headline(result))
    if not result.remedies:
        say(wording.sentence(result), "Nothing was written.")
        raise typer.Exit(int(result.is_broken))
    chosen = fixing.numbered_remedy(result, remedy)
    cost = wording.remedy_cost(chosen)
    say(wording.headline(result), f"Remedy {remedy} of {len(result.remedies)}: {chosen.description}", f"  {cost}")
    draft, dates = (
        fixing.draft_edit(loaded, result.catalog_metric, chosen),
        fixing.backtest_dates(loaded, result, windows),
    )
    with output.stdout_kept_clean(), output.progress("Backtesting", None):
        tested = list(fixing.backtest(draft, result, chosen, dates))
    output.show_rows("\nBacktest", [_row(window) for window in tested if not window.skipped])
    say(*_backtest_summary(tested, windows), "", str(draft.path), *draft.diff, "")
    is_refused = any(window.fails for window in tested) and not force
    if is_refused:
        say("Nothing was written, since the backtest failed. Choose another with --remedy, or insist with --force.")
    elif dry_run:
        say("Nothing was written: this is a dry run.")
    else:
        fixing.write(draft)
        say("Written. Make the same change where your experiments are analysed: the catalog only describes them.")
    raise typer.Exit(int(is_refused))


def _row(window: "Window") -> dict[str, str]:
    from aavalid.messages.formats import percent

    def verdict(result: "Result | None") -> str:
        if result is None or result.false_positive_rate is None:
            return result.verdict if result else ""
        return f"{result.verdict} ({percent(result.false_positive_rate)})"

    return {
        "as of": str(window.as_of),
        "without it": verdict(window.before),
        "with it": verdict(window.after),
        "it breaks": ", ".join(f"{result.metric} at {result.split}" for result in window.newly_broken),
    }


def _backtest_summary(tested: "list[Window]", asked: int) -> list[str]:
    from aavalid.messages.formats import counted

    past = [window for window in tested[1:] if not window.skipped]
    held = sum(not window.fails for window in past)
    lines = [f"It holds in {held} of {counted(len(past), 'past window')}." if past else "No past window was tested."]
    if asked and not tested[1:]:
        lines.append("The source's SQL has no :start or :end, so every window is the same.")
    if skipped := [window for window in tested if window.skipped]:
        lines.append(f"{counted(len(skipped), 'window')} left out, such as {skipped[0].as_of}: {skipped[0].skipped}")
    return lines

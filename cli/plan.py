"""`aavalid plan`: the catalog, for one planned experiment."""

import re
from typing import Annotated

import typer

from aavalid.cli.options import (
    DEFAULT_CATALOG,
    AsOfOption,
    CatalogOption,
    JsonOption,
    PageOption,
    WhereOption,
    write_page,
)
from aavalid.errors import SettingsError
from aavalid.model.durations import MAX_DAYS
from aavalid.model.splits import parse_split


def _parse_lift(text: str) -> float:
    """A bare 0.5 could be 50% or 0.5%."""
    if not (percent := re.fullmatch(r"\s*(\d*\.?\d+)\s*%\s*", text)) or not float(percent[1]):
        raise typer.BadParameter(f"{text!r} is not a lift; write its size in percent, such as 3%")
    return float(percent[1]) / 100


def plan(
    context: typer.Context,
    days: Annotated[int, typer.Option("--days", metavar="N", min=1, max=MAX_DAYS, help="How long it will run.")],
    split: Annotated[
        str, typer.Option("--split", metavar="A/B", help="Percent of traffic as control/treatment, such as 2.5/2.5.")
    ] = "50/50",
    where: WhereOption = None,
    lift: Annotated[
        float | None,
        typer.Option("--lift", metavar="3%", parser=_parse_lift, help="Find the days needed to detect this lift."),
    ] = None,
    metrics: Annotated[
        list[str] | None, typer.Option("--metric", metavar="NAME", help="Check only this metric. Repeatable.")
    ] = None,
    catalog: CatalogOption = DEFAULT_CATALOG,
    as_of: AsOfOption = None,
    as_json: JsonOption = False,
    report: PageOption = None,
) -> None:
    """Check the catalog for one planned experiment. Nothing is stored."""
    from aavalid.catalog.loading import load_catalog
    from aavalid.cli import output, plan_output
    from aavalid.commands.outcome import Outcome
    from aavalid.commands.plan import PlannedExperiment, make_plan
    from aavalid.flows.dates import refuse_future, today
    from aavalid.sources.warehouse.sql_text import without_comments

    refuse_future(as_of := as_of or today())
    loaded = load_catalog(catalog)
    where = where and without_comments(where, loaded.warehouse)  # A comment may hold a secret.
    try:
        experiment = PlannedExperiment(days=days, split=parse_split(split), as_of=as_of, where=where, lift=lift)
    except ValueError as error:
        raise SettingsError(f"--split: {error}") from None
    with output.progress("Simulating", None) as advance:
        found = make_plan(loaded, experiment, metrics or [], advance)
    plan_output.show_plan(found, as_json)
    if report:
        from aavalid.cli.command_line import typed_command
        from aavalid.history.catalog_reference import published_reference
        from aavalid.reports.single import render_plan

        # The date is spelled out, since the page will be read on another day.
        command = typed_command(
            context,
            catalog=published_reference(loaded).path,
            as_of=as_of,
            where=where,
            lift=lift and f"{100 * lift:g}%",
        )
        write_page(report, render_plan(found, loaded, command))
    problems = [name for name, duration in found.durations.items() if duration.ending == "error"]
    if metrics or not found.results:
        problems += found.not_checked
    raise typer.Exit(Outcome.without_history(found.results, problems).exit_code)

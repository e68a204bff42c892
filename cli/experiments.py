"""`aavalid experiments`: which of the real experiments' results can be trusted. It stores nothing."""

from typing import Annotated

import typer

from aavalid.cli.options import DEFAULT_CATALOG, AsOfOption, CatalogOption, JsonOption, PageOption, write_page
from aavalid.errors import SettingsError


def experiments(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="The experiments to check; by default the running ones."),
    ] = None,
    finished: Annotated[bool, typer.Option("--all", help="Check the finished experiments too.")] = False,
    catalog_path: CatalogOption = DEFAULT_CATALOG,
    as_of: AsOfOption = None,
    as_json: JsonOption = False,
    report: PageOption = None,
) -> None:
    """Check real experiments: how each was assigned, and whether its results hold. Stores nothing."""
    from aavalid.catalog.loading import load_catalog
    from aavalid.cli import experiment_output, output
    from aavalid.commands.experiments.checking import check_experiments
    from aavalid.commands.outcome import Outcome
    from aavalid.flows.dates import refuse_future, today
    from aavalid.messages.formats import counted

    catalog, as_of = load_catalog(catalog_path), as_of or today()
    refuse_future(as_of)
    if not catalog.exposures:
        raise SettingsError(
            f"{catalog_path} has no `exposures`; add the query that gives experiment, arm, entry_time and the ID"
        )
    with output.stdout_kept_clean():
        checked = check_experiments(catalog, as_of, names or (), finished=finished, progress=output.progress)
    if as_json:
        output.show([], as_json, experiments=checked.experiments)
    else:
        experiment_output.show_experiments(checked.experiments)
    if not checked.experiments and not checked.errors:
        output.note(f"No experiment {'has an exposure' if finished else 'is running'} as of {as_of}.")
    if checked.finished:
        output.note(f"--all also checks {counted(checked.finished, 'finished experiment')}.")
    for text in [*checked.notes, *(f"Error: {error}" for error in checked.errors)]:
        output.note(text)
    if report:
        from aavalid.reports.experiment_page import render_experiments

        write_page(report, render_experiments(checked.experiments, as_of, checked.errors))
    raise typer.Exit(Outcome.without_history([], checked.errors, checked.experiments).exit_code)

"""The commands that work on what is stored, and run no flow."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aavalid.cli.options import DEFAULT_CATALOG, CatalogOption, date_option
from aavalid.errors import SettingsError

if TYPE_CHECKING:
    from aavalid.history.store import History
    from aavalid.model.catalog import Catalog
    from aavalid.storage.location import Location


def report(
    catalog_path: CatalogOption = DEFAULT_CATALOG,
    as_of: Annotated[date | None, date_option("--as-of", "Show history as it stood on this date.")] = None,
    out: Annotated[
        str | None,
        typer.Option(
            metavar="DIR", help="A folder or a bucket's URL: by default report_dir, or with --as-of report_dir/DATE."
        ),
    ] = None,
) -> None:
    """Render the report again from history, and print its path."""
    from aavalid.catalog.loading import load_catalog
    from aavalid.cli.output import write
    from aavalid.flows.dates import refuse_future
    from aavalid.reports.site import render_history

    catalog = load_catalog(catalog_path)
    folder = catalog.report_dir if out is None else _location("--out", out)
    if as_of:
        refuse_future(as_of)
        if out is not None and folder == catalog.report_dir:
            raise SettingsError(
                f"{folder} holds the current report, which the report as of {as_of} would replace. Leave out --out to "
                f"write it to {folder / as_of.isoformat()}, or name another folder."
            )
    with _existing_history(catalog, folder) as history:
        if as_of and not history.snapshot(as_of).series:
            raise SettingsError(f"The history has no result up to {as_of}; a backfill checks past dates")
        index = render_history(catalog, history, as_of, folder / as_of.isoformat() if as_of and not out else folder)
    write(f"{index}\n")


def prune(
    before: Annotated[date, date_option("--before", "Drop the draws of the dates before this one.")],
    catalog_path: CatalogOption = DEFAULT_CATALOG,
) -> None:
    """Drop old nights' draws from history, and give the space back. Every summary is kept."""
    from aavalid.catalog.loading import load_catalog
    from aavalid.cli.output import write

    catalog = load_catalog(catalog_path)
    with _existing_history(catalog, catalog.report_dir) as history:
        pruned = history.prune(before)
    sizes = f"{pruned.bytes_before / 1e6:,.1f} MB to {pruned.bytes_after / 1e6:,.1f} MB"
    write(f"Dropped {pruned.draws:,} draws from before {before}. The history went from {sizes}.\n")


def copy(
    source: Annotated[str, typer.Argument(metavar="FROM", help="A history's path or URL, or its last good copy's.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="A path or a URL where there is no history yet.")],
) -> None:
    """Copy a whole history to a bucket, or from one to a file for your own SQL. It overwrites nothing."""
    from aavalid.cli.output import note, write
    from aavalid.history.copying import copy_history
    from aavalid.messages.formats import counted
    from aavalid.storage.location import is_folder

    places = {"FROM": _location("FROM", source), "TO": _location("TO", target)}
    for name, place in places.items():
        if is_folder(place):
            raise SettingsError(f"{name}: {place} is a folder; name a file, such as {place / 'history.duckdb'}")
    copied = copy_history(*places.values())
    for notice in copied.notices:
        note(f"Warning: {notice}")
    span = f", from {copied.first} to {copied.last}," if copied.results else ""
    write(f"Copied {counted(copied.results, 'result')}{span} to {places['TO']}.\n")


def _location(name: str, text: str) -> "Location":
    from aavalid.storage.location import parse_location, resolved

    try:
        return resolved(parse_location(text), Path.cwd())
    except ValueError as fault:
        raise SettingsError(f"{name}: {fault}") from None


@contextmanager
def _existing_history(catalog: "Catalog", report_dir: "Location") -> Iterator["History"]:
    from aavalid.cli.output import note
    from aavalid.history.ownership import check_owner
    from aavalid.history.store import History
    from aavalid.messages.remedy_settings import local_command

    history = History(catalog)
    if not history.exists():
        run = local_command("run", catalog.path)
        raise SettingsError(f"There is no history at {catalog.history} yet; `{run}` makes it")
    check_owner(catalog, history, report_dir)
    yield history
    for notice in history.notices:
        note(f"Warning: {notice}")

"""The commands that keep a catalog sound."""

from typing import Annotated

import typer

from aavalid.cli.options import DEFAULT_CATALOG, AsOfOption, CatalogOption


def lint(
    catalog_path: CatalogOption = DEFAULT_CATALOG,
    as_of: AsOfOption = None,
    show_sql: Annotated[bool, typer.Option("--sql", help="Print the SQL that a run would send.")] = False,
) -> None:
    """Find a catalog's faults without simulating.

    Checks the catalog, the connection, the SQL and the columns.
    """
    from aavalid.catalog.loading import load_catalog
    from aavalid.cli.output import note, write
    from aavalid.commands.lint import lint_faults, lint_notes, sql_script
    from aavalid.flows.dates import today
    from aavalid.messages.formats import counted

    day = as_of or today()
    catalog = load_catalog(catalog_path, also_check=lambda sound: lint_faults(sound, day))
    for text in lint_notes(catalog):
        note(text)
    verdict = f"No faults in {counted(len(catalog.sources), 'source')} and {counted(len(catalog.metrics), 'metric')}."
    if show_sql:
        write("".join(sql_script(catalog, day)))
        note(verdict)
    else:
        write(f"{verdict}\n")


def schema() -> None:
    """Print the catalog's JSON Schema, for editors."""
    from aavalid.catalog.schema import catalog_schema
    from aavalid.cli.output import write

    write(catalog_schema())

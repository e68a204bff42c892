"""The commands that start a catalog and keep it sound."""

import shlex
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from aavalid.cli.options import DEFAULT_CATALOG, AsOfOption, CatalogOption
from aavalid.errors import SettingsError

_DEPLOYMENTS = Path(__file__).parents[1] / "prefect.yaml"


def init(
    warehouse: Annotated[
        str, typer.Option(metavar="URL", envvar="WAREHOUSE_URL", help="Such as duckdb:///shop.duckdb.")
    ],
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the files are written.")] = Path(),
    option_pairs: Annotated[
        list[str] | None,
        typer.Option("--option", metavar="NAME=VALUE", help="A connection option, such as a key file. Repeatable."),
    ] = None,
    tables: Annotated[
        list[str] | None, typer.Option("--table", metavar="NAME", help="A table to propose metrics from. Repeatable.")
    ] = None,
    id_column: Annotated[
        str | None,
        typer.Option("--id", metavar="COLUMN", help="The column or dbt entity that experiments randomise on."),
    ] = None,
    platform: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where your experiments are analysed, such as growthbook.")
    ] = None,
    dbt: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the metrics from dbt's semantic_manifest.json.")
    ] = None,
    growthbook: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the metrics from GrowthBook's metrics.yml.")
    ] = None,
) -> None:
    """Start a catalog from a warehouse's tables, or from dbt's or GrowthBook's metrics.

    Writes aavalid.yaml, its SQL and prefect.yaml, and overwrites nothing.
    """
    from aavalid.catalog.variables import VARIABLE, expanded
    from aavalid.cli.output import note, printable, write
    from aavalid.commands.init.connection_options import parse_options
    from aavalid.commands.init.first_catalog import from_import, from_tables, parse_platform
    from aavalid.commands.init.scaffold import (
        CATALOG_NAME,
        URL_VARIABLE,
        catalog_text,
        refuse_existing,
        write_project,
        written_url,
    )
    from aavalid.commands.init.table_facts import Warehouse
    from aavalid.sources.warehouse.urls import parse_url

    refuse_existing([folder / CATALOG_NAME])
    if sum(map(bool, (tables, dbt, growthbook))) > 1:
        raise SettingsError("give one of --table, --dbt and --growthbook; the catalog can take the others later")
    platform = parse_platform(platform)
    url = parse_url(expanded(warehouse, (), _refuse_url))
    options = parse_options(option_pairs or [])
    if definitions := dbt or growthbook:
        draft = from_import("dbt" if dbt else "growthbook", definitions, url, id_column, folder)
    else:
        opened = Warehouse(url, {option.name: option.value for option in options})
        draft = from_tables(opened, tables or [], id_column, datetime.now(UTC).date())
    for reason in draft.left_out:
        note(f"Left out: {reason}")
    written = warehouse if VARIABLE.fullmatch(warehouse) else written_url(url, folder)
    needed = draft.files | {CATALOG_NAME: catalog_text(written, platform, draft.sections, options)}
    files = write_project(folder, needed, _DEPLOYMENTS.read_text(encoding="utf-8"))
    lines = [f"{'Wrote' if is_new else 'Kept your'} {path}" for path, is_new in files.items()]
    lines += [*draft.summary, "", "Read the catalog, then:"]
    if written != warehouse and URL_VARIABLE in written:
        lines += [f"  export {URL_VARIABLE}=...  # the URL may hold a secret, so it is in no file"]
    lines += [
        f"  export {option.new_variable}=...  # {option.name} may be a secret, so it is in no file"
        for option in options
        if option.new_variable
    ]
    where = f" --catalog {shlex.quote(str(folder / CATALOG_NAME))}" if folder != Path() else ""
    write(printable("\n".join([*lines, f"  aavalid lint{where}", f"  aavalid run{where}{draft.run_options}", ""])))


def _refuse_url(_: object, problem: str) -> None:
    raise SettingsError(f"--warehouse: {problem}")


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
    from aavalid.messages.wording import counted

    day = as_of or datetime.now(UTC).date()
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

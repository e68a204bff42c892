"""`aavalid init`: a first catalog, and a recipe that runs it each night."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from aavalid.errors import SettingsError

_DEPLOYMENTS = Path(__file__).parents[1] / "prefect.yaml"


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the files are written.")] = Path(),
    warehouse: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="WAREHOUSE_URL",
            help="A SQLAlchemy URL, such as duckdb:///shop.duckdb; by default WAREHOUSE_URL. '${NAME}' names another "
            "variable.",
        ),
    ] = None,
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
        str | None, typer.Option(metavar="FILE", help="Take the metrics from dbt's semantic_manifest.json.")
    ] = None,
    growthbook: Annotated[
        str | None,
        typer.Option(
            metavar="URL|FILE",
            help="Take the metrics from GrowthBook's API, with a read-only key in GROWTHBOOK_TOKEN, or from a file.",
        ),
    ] = None,
    data_source: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="This warehouse's data source in GrowthBook, if several are of its type."),
    ] = None,
    deploy: Annotated[
        Literal["local", "worker", "github"],
        typer.Option(help="Where nights run: on this machine, on any Prefect worker, or in GitHub Actions."),
    ] = "local",
    bucket_url: Annotated[
        str | None,
        typer.Option("--bucket", metavar="URL", help="Keep the history and the report here, as in s3://bucket/path."),
    ] = None,
) -> None:
    """Start a catalog from a warehouse's tables, or from dbt's or GrowthBook's metrics.

    Writes aavalid.yaml, its SQL and a recipe for nightly runs, and overwrites nothing. Beside a catalog that exists,
    --deploy writes only the recipe.
    """
    from aavalid.catalog.schema import catalog_schema
    from aavalid.catalog.variables import expanded
    from aavalid.cli.output import note
    from aavalid.commands.init import scaffold
    from aavalid.commands.init.connection_options import parse_options
    from aavalid.commands.init.deploy import BUCKET_VARIABLE, Project, parse_bucket, recipe, storage_keys
    from aavalid.commands.init.first_catalog import from_tables, parse_platform
    from aavalid.commands.init.imported import from_import
    from aavalid.commands.init.table_facts import Warehouse
    from aavalid.flows.dates import today
    from aavalid.sources.warehouse.urls import parse_url

    path, deployments = folder / scaffold.CATALOG_NAME, _DEPLOYMENTS.read_text(encoding="utf-8")
    is_for_catalog = any((option_pairs, tables, id_column, platform, dbt, growthbook, data_source, bucket_url))
    if deploy != "local" and path.exists() and not is_for_catalog:
        nightly = recipe(deploy, Project.existing(path), deployments)
        _tell(scaffold.write_files(nightly.files, nightly.optional_files), nightly.steps)
        return
    scaffold.refuse_existing([path])
    if not warehouse:
        raise SettingsError("name the warehouse with --warehouse URL, or set WAREHOUSE_URL")
    if sum(map(bool, (tables, dbt, growthbook))) > 1:
        raise SettingsError("give one of --table, --dbt and --growthbook; the catalog can take the others later")
    if data_source and not growthbook:
        raise SettingsError("--data-source needs --growthbook")
    platform, bucket = parse_platform(platform), parse_bucket(bucket_url) if bucket_url else None
    url = parse_url(expanded(warehouse, (), _refuse_url))
    options = parse_options(option_pairs or [])
    if definitions := dbt or growthbook:
        draft = from_import("dbt" if dbt else "growthbook", definitions, url, id_column, folder, data_source)
    else:
        opened = Warehouse(url, {option.name: option.value for option in options})
        draft = from_tables(opened, tables or [], id_column, today())
    for reason in draft.left_out:
        note(f"Left out: {reason}")

    written = warehouse if scaffold.is_safe_variable(warehouse) else scaffold.written_url(url, folder)
    storage = storage_keys(bucket) if bucket or deploy != "local" else {}
    text = scaffold.catalog_text(written, platform, draft.sections, options, storage)
    needed = {folder / name: sql for name, sql in draft.files.items()} | {path: text}
    optional, lines = {folder / scaffold.SCHEMA_NAME: catalog_schema()}, list(draft.summary)
    if deploy == "local":
        optional[folder / "prefect.yaml"] = deployments
    else:
        nightly = recipe(deploy, Project(path, text, bucket.scheme if bucket else "s3", url, bool(dbt)), deployments)
        needed |= nightly.files
        optional |= nightly.optional_files
        lines += nightly.steps

    exports = {option.new_variable: f"{option.name} may be a secret" for option in options if option.new_variable}
    if written != warehouse and scaffold.URL_VARIABLE in written:
        exports = {scaffold.URL_VARIABLE: "the URL may hold a secret"} | exports
    lines += ["", "Read the catalog, then:"]
    lines += [f"  export {name}=...  # {reason}, so it is in no file" for name, reason in exports.items()]
    if storage and not bucket:
        lines += [f"  export {BUCKET_VARIABLE}=s3://bucket/path  # for the history and the report"]
    where = f" --catalog {shlex.quote(str(path))}" if folder != Path() else ""
    lines += [f"  aavalid lint{where}", f"  aavalid run{where}{draft.run_options}"]
    _tell(scaffold.write_files(needed, optional), lines)


def _tell(files: dict[Path, bool], lines: list[str]) -> None:
    from aavalid.cli.output import printable, write

    written = [f"{'Wrote' if is_new else 'Kept your'} {path}" for path, is_new in files.items()]
    write(printable("\n".join([*written, *lines, ""])))


def _refuse_url(_: object, problem: str) -> None:
    raise SettingsError(f"--warehouse: {problem}")

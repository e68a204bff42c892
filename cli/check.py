"""`aavalid check`: the metrics in one file, with no catalog, history or Prefect."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from aavalid.cli.command_line import typed_command
from aavalid.cli.options import JsonOption, PageOption, WhereOption, write_page
from aavalid.cli.settings_options import given_keys, spelled, with_settings_options


def _option(name: str, metavar: str, description: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=description, **more)


def _parse_delimiter(text: str | None) -> str | None:
    text = "\t" if text in ("tab", r"\t") else text
    if text is not None and not re.fullmatch(r"[\t !#-~]", text):
        raise typer.BadParameter("give one character, or the word tab")
    return text


@with_settings_options
def check(
    ctx: typer.Context,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="CSV, TSV, JSON Lines (any gzipped), Parquet, xlsx, or - for stdin.")
    ],
    id_column: Annotated[
        str | None,
        _option(
            "--id",
            "COLUMN",
            "The column that experiments randomise on. By default, one that is named like a person's ID.",
        ),
    ] = None,
    rows_are_units: Annotated[
        bool, typer.Option("--rows-are-units", help="Each row is randomised on its own, even if an ID repeats.")
    ] = False,
    metrics: Annotated[
        list[str] | None,
        _option(
            "--metric",
            "COLUMN",
            "A column to check; by default, every column of numbers that is not named like an ID, an arm or a time. "
            "With --column, it only names the metric. Repeatable.",
        ),
    ] = None,
    pre_experiment: Annotated[
        list[str] | None, _option("--pre-experiment", "COLUMN", "A column that remedies may adjust for. Repeatable.")
    ] = None,
    where: WhereOption = None,
    event_time: Annotated[
        str | None, _option("--event-time", "COLUMN", "The events' time. An ID enters with its first event.")
    ] = None,
    period: Annotated[
        str | None, _option("--period", "DURATION", "A switchback: the unit is the ID in each period, such as 4h.")
    ] = None,
    washout: Annotated[
        str | None, _option("--washout", "DURATION", "Leave out the start of each period, such as 15m.")
    ] = None,
    arm: Annotated[
        str | None,
        _option(
            "--arm",
            "COLUMN",
            "The column of a real experiment's arms. Its assignment and its own results are checked too.",
        ),
    ] = None,
    control: Annotated[
        str | None, _option("--control", "LEVEL", "The control arm, if its name is not obvious.")
    ] = None,
    as_json: JsonOption = False,
    report: PageOption = None,
    sheet: Annotated[str | None, _option("--sheet", "NAME", "The workbook's sheet.")] = None,
    encoding: Annotated[str | None, _option("--encoding", "NAME", "The text's encoding, such as cp1251.")] = None,
    delimiter: Annotated[
        str | None, _option("--delimiter", "CHARACTER", "What separates fields.", callback=_parse_delimiter)
    ] = None,
    decimal: Annotated[Literal[".", ","] | None, _option("--decimal", ".|,", "The decimal mark.")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, _option("--date-order", "dmy|mdy|ymd", "How to read 01/02/2024.")
    ] = None,
    header_row: Annotated[int | None, _option("--header-row", "ROW", "The row of column names.", min=1)] = None,
    last_row: Annotated[int | None, _option("--last-row", "ROW", "The last row to read.", min=1)] = None,
    drop_rows: Annotated[list[int] | None, _option("--drop-row", "ROW", "A row to leave out. Repeatable.")] = None,
    totals: Annotated[
        Literal["drop", "keep"] | None, _option("--totals", "drop|keep", "What to do with rows that look like totals.")
    ] = None,
    **keys: Any,
) -> None:
    """Check the metrics in a file, with no catalog or history."""
    from aavalid.analysis.table_check import CheckRequest, TableCheck, choose_metrics, table_source
    from aavalid.catalog.custom_tests import find_custom_tests_in
    from aavalid.cli import experiment_output, output
    from aavalid.commands.outcome import Outcome
    from aavalid.sources.files.cells import ReadOptions
    from aavalid.sources.files.reading import open_file

    options = ReadOptions(
        sheet=sheet,
        encoding=encoding,
        delimiter=delimiter,
        decimal=decimal,
        date_order=date_order,
        header_row=header_row,
        last_row=last_row,
        drop_rows=frozenset(drop_rows or ()),
        totals=totals,
    )
    keys = given_keys(keys)
    request = CheckRequest(
        metrics=choose_metrics(metrics or [], keys),
        keys=keys,
        where=where,
        source=table_source(
            id=id_column,
            event_time=event_time,
            period=period,
            washout=washout,
            arm=arm,
            control=control,
            pre_experiment=pre_experiment,
        ),
        rows_are_units=rows_are_units,
        spell=spelled,
    )
    find_custom_tests_in(Path.cwd(), request.metrics.values())
    with open_file(file, options) as columns:
        checked = TableCheck.read(columns, request, strict=True)
    del columns  # The file's text is not needed while simulating.
    title = ("standard input" if file.name == "-" else file.name) + (f", where {request.where}" if where else "")
    for text in checked.notes:
        output.note(text)
    with output.progress("Simulating", len(checked.metrics)) as advance:
        experiment = checked.experiment(title, advance)
        results, warnings = experiment.results if experiment else checked.run(advance), checked.warnings()
    experiments = [experiment] if experiment else None
    if experiment and not as_json:
        experiment_output.show_with_verdicts(experiment)
    else:
        output.show(results, as_json, experiments=experiments)
    for text in warnings:
        output.note(f"\n{text}")
    if not as_json and any("`" in (result.reason or "") for result in results):
        output.note("\nFor check, write a catalog's `key: value` as --key value.")
    if report:
        from aavalid.reports.single import render_single

        notes, command = checked.notes + warnings, typed_command(ctx)
        write_page(report, render_single(results, title, notes=notes, command=command, experiment=experiment))
    raise typer.Exit(Outcome.without_history(results, experiments=experiments).exit_code)

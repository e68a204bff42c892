"""Options that several commands share."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any

import typer

DEFAULT_CATALOG = Path("aavalid.yaml")


def date_option(name: str, description: str) -> Any:
    return typer.Option(name, parser=_parse_date, metavar="YYYY-MM-DD", help=description)


def _parse_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError as error:
        raise typer.BadParameter(f"{text!r} is not a date; write it as YYYY-MM-DD") from error


CatalogOption = Annotated[Path, typer.Option("--catalog", metavar="FILE", help="The catalog.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the results as JSON, and nothing else.")]
AsOfOption = Annotated[
    date | None, date_option("--as-of", "The day on which windows end, itself left out; today in UTC by default.")
]

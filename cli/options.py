"""Options that several commands share."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any

import typer

from aavalid.errors import SettingsError

DEFAULT_CATALOG = Path("aavalid.yaml")


def date_option(name: str, description: str) -> Any:
    return typer.Option(name, parser=_parse_date, metavar="YYYY-MM-DD", help=description)


def _parse_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError as error:
        raise typer.BadParameter(f"{text!r} is not a date; write it as YYYY-MM-DD") from error


def _check_page(path: Path | None) -> Path | None:
    """Checked before the work. The suffix keeps a typing mistake from overwriting the data file."""
    if path and (path.suffix.lower() not in (".html", ".htm") or not path.parent.is_dir()):
        raise typer.BadParameter(f"{path} should end in .html, in a folder that exists")
    return path


def write_page(path: Path, html: str) -> None:
    from aavalid.cli.output import note

    try:
        path.write_text(html, encoding="utf-8")
    except OSError as error:
        raise SettingsError(f"can't write {path}: {error.strerror}") from None
    note(f"Report: {path}")


PageOption = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE.html", callback=_check_page, help="Also write a self-contained page."),
]
WhereOption = Annotated[
    str | None, typer.Option("--where", metavar="SQL", help="Only the rows that meet this, such as \"region = 'UK'\".")
]
CatalogOption = Annotated[Path, typer.Option("--catalog", metavar="FILE", help="The catalog.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the results as JSON, and nothing else.")]
AsOfOption = Annotated[date | None, date_option("--as-of", "Use the data before this day; by default today, in UTC.")]

"""The database file, if any, that a warehouse URL names."""

from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from aavalid.errors import SettingsError


def parse_url(text: str) -> URL:
    try:
        return make_url(text.strip())
    except (ArgumentError, ValueError):
        raise SettingsError(
            "not a SQLAlchemy URL; write one such as duckdb:///warehouse.duckdb or postgresql://user@host/database"
        ) from None


def database_file(url: URL, folder: Path) -> Path | None:
    """Relative paths start at `folder`. Names such as :memory: and md:shop are not files."""
    name = url.database or ":memory:"
    if url.get_backend_name() not in ("duckdb", "sqlite") or name.startswith(
        (":memory:", "md:", "motherduck:", "file:")
    ):
        return None
    return (folder / Path(name).expanduser()).resolve()

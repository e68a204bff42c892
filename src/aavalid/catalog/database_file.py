"""The database file, if any, that a warehouse URL names."""

from pathlib import Path

from sqlalchemy import URL

from aavalid.sources.warehouse.urls import NOT_FILES


def database_file(url: URL, folder: Path) -> Path | None:
    """Relative paths start at `folder`. Names such as :memory: and md:shop are not files."""
    name = url.database or ":memory:"
    if url.get_backend_name() not in ("duckdb", "sqlite") or name.startswith((*NOT_FILES, "file:")):
        return None
    return (folder / Path(name).expanduser()).resolve()

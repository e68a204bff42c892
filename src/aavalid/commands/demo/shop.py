"""Writes the demo's folder: a warehouse, a catalog and its SQL."""

import tempfile
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from importlib.resources import files
from pathlib import Path
from string import Template

import duckdb

from aavalid.commands.demo.trade import NIGHTS, shop_tables
from aavalid.errors import SettingsError

_STAMP = ".aavalid-demo"
_WAREHOUSE = "warehouse.duckdb"
_TEXT_FILES = ("aavalid.yaml", "sql/customers.sql", "sql/orders.sql")
_WRITTEN_BY_RUNS = ("history.duckdb", "site")


@dataclass(frozen=True)
class Demo:
    """The backfill that tells the shop's stories."""

    catalog_path: Path
    first: date
    last: date


def build_demo(folder: Path) -> Demo:
    """Nothing is ever overwritten: a second build keeps the first one's dates, and any edits made since."""
    folder = folder.resolve()
    try:
        last = _claim(folder)
        with tempfile.TemporaryDirectory(dir=folder, prefix=f"{_STAMP}-") as scratch:
            for name in (_WAREHOUSE, *_TEXT_FILES):
                if not (target := folder / name).exists():
                    # Moved into place whole, so that an interrupted build leaves no half-written file to be kept.
                    draft = Path(scratch, target.name)
                    (_write_warehouse if name == _WAREHOUSE else _write_text)(draft, last)
                    target.parent.mkdir(exist_ok=True)
                    draft.rename(target)
    except (OSError, duckdb.IOException) as fault:
        raise SettingsError(f"The demo can't be written to {folder}: {fault}") from fault
    return Demo(folder / "aavalid.yaml", last - timedelta(days=NIGHTS - 1), last)


def _claim(folder: Path) -> date:
    """Marks the folder as the demo's, and gives the demo's last night."""
    stamp = folder / _STAMP
    if not stamp.exists():
        if taken := [name for name in (_WAREHOUSE, *_TEXT_FILES, *_WRITTEN_BY_RUNS) if (folder / name).exists()]:
            raise SettingsError(
                f"{folder} already holds {', '.join(taken)}, which the demo didn't write; name another folder"
            )
        folder.mkdir(parents=True, exist_ok=True)
        stamp.write_text(datetime.now(UTC).date().isoformat(), encoding="utf-8")
    try:
        return date.fromisoformat(stamp.read_text(encoding="utf-8").strip())
    except ValueError:
        raise SettingsError(f"{stamp} should hold the demo's date, but doesn't; name another folder") from None


def _write_warehouse(path: Path, last_night: date) -> None:
    # The environments of `make demo` and of pip may have different versions of DuckDB.
    with duckdb.connect(path, config={"storage_compatibility_version": "v1.0.0"}) as warehouse:
        for name, table in shop_tables(last_night).items():
            warehouse.from_df(table).create(name)


def _write_text(path: Path, last_night: date) -> None:
    template = Template((files("aavalid.commands.demo") / "files" / path.name).read_text(encoding="utf-8"))
    path.write_text(template.substitute(quiet_until=last_night + timedelta(days=30)), encoding="utf-8")

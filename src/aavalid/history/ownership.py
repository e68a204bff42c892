"""A history and a report belong to one catalog. A second would overwrite the first's results, and retire the rest."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from aavalid.catalog.loading import load_catalog
from aavalid.errors import AavalidError, SettingsError
from aavalid.history.definitions import definition_of
from aavalid.history.store import History
from aavalid.model.catalog import Catalog

REPORT_MARK = ".aavalid-catalog"


def claim(catalog: Catalog, history: History) -> None:
    """Marks both with the catalog's relative path, so that their folder can move."""
    check_owner(catalog, history, catalog.report_dir)
    for mark in (history.file.beside("catalog"), catalog.report_dir / REPORT_MARK):
        with suppress(OSError):  # The step that writes there reports it.
            if _owner(mark) != catalog.path:
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.write_bytes(os.fsencode(os.path.relpath(catalog.path, mark.parent)))


def check_owner(catalog: Catalog, history: History, report_dir: Path) -> None:
    """Refuses a history or a report that another catalog still uses."""
    history.verify()
    if (mark := history.file.beside("catalog")).exists():
        rival = _rival(catalog, mark, lambda other: other.history == catalog.history)
    else:
        rival = _rival_of_unmarked(catalog, history)
    if rival:
        raise _refusal(catalog, rival, f"the history {catalog.history}")
    if rival := _rival(catalog, report_dir / REPORT_MARK, lambda other: other.report_dir == report_dir):
        raise _refusal(catalog, rival, f"the report in {report_dir}")


def _owner(mark: Path) -> Path | None:
    return Path(os.path.normpath(mark.parent / os.fsdecode(mark.read_bytes()))) if mark.is_file() else None


def _rival(catalog: Catalog, mark: Path, shares: Callable[[Catalog], bool]) -> Path | None:
    """A catalog that was renamed or moved has left no file behind, so its successor takes over."""
    owner = _owner(mark)
    if owner is None or not owner.is_file() or owner.samefile(catalog.path):
        return None
    with suppress(AavalidError):  # One that doesn't load here may load where its variables are set.
        if not shares(load_catalog(owner)):
            return None
    return owner


def _rival_of_unmarked(catalog: Catalog, history: History) -> Path | None:
    """With no mark, the history is a neighbour's if that defines a stored metric which this catalog doesn't."""
    if not history.file.exists:
        return None
    for path in sorted(set(catalog.path.parent.glob("*.y*ml")) - {catalog.path}):
        with suppress(AavalidError):  # Most are not catalogs.
            other = load_catalog(path)
            if other.history == catalog.history and history.fingerprints() & (_defined(other) - _defined(catalog)):
                return path
    return None


def _defined(catalog: Catalog) -> set[tuple[str, str]]:
    return {(name, definition_of(catalog, name).fingerprint) for name in catalog.metrics}


def _refusal(catalog: Catalog, rival: Path, what: str) -> SettingsError:
    name = catalog.path.stem
    return SettingsError(
        f"{rival} uses {what}, and {catalog.path.name} would overwrite its results. Give {catalog.path.name} its own: "
        f"add `history: {name}.duckdb` and `report_dir: {name}-site`. If {rival.name} is only an old copy of this "
        "catalog, remove it."
    )

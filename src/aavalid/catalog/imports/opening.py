"""Opens an importer. Its code is loaded only for a catalog that uses it."""

from pathlib import Path
from typing import Any

from aavalid.catalog.imports.compiled import Api, Importer, MetricContext, UnsupportedError
from aavalid.errors import SettingsError

_last_replies: dict[tuple[Api, bool], dict[str, Any]] = {}


def open_importer(
    key: str,
    origin: Path | Api,
    dialect: str,
    *,
    data_source: str | None = None,
    experiments: bool = False,
    reuse: bool = False,
) -> Importer:
    """`key` is dbt or growthbook. With `reuse`, an API that was read is not asked again. Raises SettingsError."""
    if isinstance(origin, Path) and not (origin.is_file() or (origin.is_dir() and key == "growthbook")):
        raise SettingsError(f"there is no file {origin}" + ("; `dbt parse` writes it" if key == "dbt" else ""))
    if key == "growthbook":
        from aavalid.catalog.imports.growthbook.definitions import Definitions
        from aavalid.catalog.imports.growthbook.importer import GrowthBookImporter

        return GrowthBookImporter(Definitions(_replies(origin, experiments, reuse), dialect, data_source), dialect)
    try:
        from aavalid.catalog.imports.dbt import DbtImporter
    except ImportError:
        raise SettingsError("reading it needs MetricFlow; install the extra `dbt`: pip install '.[dbt]'") from None
    assert isinstance(origin, Path)
    return DbtImporter(origin, dialect)


def unsupported_metrics(importer: Importer, unit: str, has_population: bool) -> dict[str, str]:
    """Each metric that a catalog with no keys of its own could not check, and why."""
    reasons = {}
    for name in importer.names:
        try:
            importer.compile(name, MetricContext(unit, has_population))
        except UnsupportedError as reason:
            reasons[name] = str(reason)
    return reasons


def _replies(origin: Path | Api, experiments: bool, reuse: bool) -> dict[str, Any]:
    if isinstance(origin, Path):
        from aavalid.catalog.imports.growthbook.replies import read_files

        return read_files(origin)
    if not (reuse and (origin, experiments) in _last_replies):
        from aavalid.catalog.imports.growthbook.api import read_api

        _last_replies[origin, experiments] = read_api(origin, experiments)
    return _last_replies[origin, experiments]

"""A first catalog that takes its metrics from dbt or from GrowthBook. The warehouse is not opened."""

import os
import re
from pathlib import Path
from typing import Any

from pydantic import SecretStr
from sqlalchemy import URL

from aavalid.catalog.importing import IMPORT_KEYS
from aavalid.catalog.imports.compiled import Api, Importer
from aavalid.catalog.imports.growthbook.experiments import exposed_population
from aavalid.catalog.imports.growthbook.importer import GrowthBookImporter
from aavalid.catalog.imports.opening import open_importer, unsupported_metrics
from aavalid.commands.init.first_catalog import FirstCatalog
from aavalid.commands.init.scaffold import import_section
from aavalid.errors import SettingsError
from aavalid.messages.formats import counted
from aavalid.model.imports import parse_api_url, parse_token
from aavalid.model.suggestions import role_of, suggestion
from aavalid.sources.warehouse.urls import dialect_of

TOKEN_VARIABLE = "GROWTHBOOK_TOKEN"
_POPULATION_FILE = "sql/population.sql"


def from_import(
    key: str, given: str, url: URL, unit: str | None, folder: Path, data_source: str | None
) -> FirstCatalog:
    """`key` is dbt or growthbook, and `given` the file or the address that was typed for it."""
    model = IMPORT_KEYS[key]
    keys: dict[str, Any]
    origin: Path | Api
    try:
        if key == "growthbook" and re.match("https?://", given):
            origin = _api(given)
            keys, name = {"url": origin.url, "token": f"${{{TOKEN_VARIABLE}}}"}, origin.url
        else:
            origin, name = Path(given).expanduser(), given
            keys = {model.file_key: Path(os.path.relpath(origin.resolve(), folder.resolve())).as_posix()}
        importer = open_importer(key, origin, dialect_of(url), data_source=data_source)
    except SettingsError as error:
        raise SettingsError(f"--{key}: {error}") from None
    unit = _chosen_unit(importer, unit, name)
    keys |= ({"data_source": data_source} if data_source else {}) | {model.unit_key: unit}

    population = exposed_population(importer, unit) if isinstance(importer, GrowthBookImporter) else None
    if population:
        keys |= {"population": {"sql": _POPULATION_FILE}, "experiments": True}
    left_out = unsupported_metrics(importer, unit, has_population=population is not None)
    count = len(importer.names)
    summary = f"{name}: {count - len(left_out)} of {counted(count, 'metric')} can be checked, with {unit} as the unit."
    return FirstCatalog(
        {key: import_section(keys, unit)},
        [summary],
        [f"{metric}: {reason}" for metric, reason in left_out.items()],
        {_POPULATION_FILE: f"{population}\n"} if population else {},
    )


def _api(address: str) -> Api:
    if TOKEN_VARIABLE not in os.environ:
        raise SettingsError(f"create a read-only API key in GrowthBook's settings, and export it as {TOKEN_VARIABLE}")
    try:
        url = parse_api_url(address)
    except ValueError as error:
        raise SettingsError(str(error)) from None
    try:
        return Api(url, parse_token(SecretStr(os.environ[TOKEN_VARIABLE])))
    except ValueError as error:
        raise SettingsError(f"{TOKEN_VARIABLE} {error}") from None


def _chosen_unit(importer: Importer, unit: str | None, origin: str) -> str:
    """Most of GrowthBook's data sources have both user_id and anonymous_id, and `user_id` is then the first guess."""
    people = [name for name in importer.units if role_of(name) == "person"]
    candidates = ["user_id"] if "user_id" in people else people or importer.units
    if unit is None and len(candidates) != 1:
        raise SettingsError(f"name what your experiments randomise on with --id: {', '.join(importer.units)}")
    unit = unit or candidates[0]
    if unit not in importer.units:
        raise SettingsError(f"--id: {origin} has no {unit!r}; {suggestion(unit, importer.units)}")
    return unit

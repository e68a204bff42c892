"""What an organisation has defined in GrowthBook for one warehouse, with the names that we give it."""

import re
from collections.abc import Iterable
from typing import Any

from aavalid.catalog.faults import Model, validated
from aavalid.catalog.imports.compiled import DefinitionError, UnsupportedError
from aavalid.catalog.imports.growthbook.models import DataSource, Organisation, SavedFilter
from aavalid.catalog.imports.growthbook.replies import Item, Replies
from aavalid.errors import SettingsError
from aavalid.model.suggestions import suggestion

_DIALECTS = {"presto": "trino", "growthbook_clickhouse": "clickhouse"}  # Its other types have sqlglot's names.
_ID_PREFIX = re.compile(r"^(fact__|met_|ftb_)")
_GENERATED_ID = re.compile(r"(?=.*\d)[A-Za-z0-9]{10,}")


class Definitions:
    """Tables, metrics and their names are keyed by ID. `metrics` has both fact metrics and legacy ones."""

    def __init__(self, replies: Replies, dialect: str, data_source: str | None) -> None:
        """Raises SettingsError."""
        self.replies = replies
        # A metrics.yml may hold typos. GrowthBook has already accepted whatever its API gives.
        self.is_handwritten = any("dateCreated" not in one for one in replies["factMetrics"] + replies["factTables"])
        self.data_source = _chosen_source(replies["dataSources"], dialect, data_source)
        source_id = self.data_source.id if self.data_source else data_source
        self.tables, legacy = _by_id(replies, "factTables", source_id), _by_id(replies, "metrics", source_id)
        self.legacy_ids = set(legacy)
        metrics = _by_id(replies, "factMetrics", source_id) | legacy
        if not self.is_handwritten:  # Archived metrics pile up over the years, and no one needs them listed.
            metrics = {name: keys for name, keys in metrics.items() if str(keys.get("archived")).lower() != "true"}
        self.metrics = metrics
        self.table_names, self.metric_names = (
            dict(zip(each, each, strict=True)) if self.is_handwritten else _names(each)
            for each in (self.tables, metrics)
        )
        self.organisation = (
            _required(Organisation, replies["settings"], "its settings") if "settings" in replies else None
        )

    def saved_filter(self, table_id: str, filter_id: str) -> str:
        """A saved reply doesn't say which table its filters are of, so there the filter's ID has to be enough."""
        entries = [one for one in self.replies["factTableFilters"] if one.get("factTableId", table_id) == table_id]
        found = [own_keys(entry) for entry in entries if entry["id"] == filter_id]
        conditions = {parsed(SavedFilter, keys, f"its filter {filter_id}").value for keys in found}
        if not conditions:
            hint = suggestion(filter_id, [entry["id"] for entry in entries])
            raise DefinitionError(f"there is no filter {filter_id} of the fact table {table_id}; {hint}")
        if len(conditions) > 1:
            raise DefinitionError(f"several filters have the id {filter_id}; give each its own, or a factTableId")
        return conditions.pop()


def own_keys(entry: Item) -> Item:
    """A metrics.yml has them under `data`, and the API beside the ID."""
    data = entry.get("data")
    return data if isinstance(data, dict) else entry


def parsed(model: type[Model], keys: Any, what: str) -> Model:
    """Raises DefinitionError, or UnsupportedError if all that is wrong is a key which a later GrowthBook may have."""
    found, faults = validated(model, keys if isinstance(keys, dict) else {})
    if found is None or faults:
        error = UnsupportedError if all(fault.is_new_key for fault in faults) else DefinitionError
        raise error(f"aavalid can't read {what}: {'; '.join(map(str, faults))}")
    return found


def _required(model: type[Model], keys: Any, what: str) -> Model:
    try:
        return parsed(model, keys, what)
    except UnsupportedError as error:
        raise SettingsError(str(error)) from None


def _by_id(replies: Replies, key: str, source_id: str | None) -> dict[str, Item]:
    """One list's entries, without those of other data sources."""
    found: dict[str, Item] = {}
    for entry in replies[key]:
        if found.setdefault(entry["id"], own_keys(entry)) is not own_keys(entry):
            raise SettingsError(f"{key} has the id {entry['id']} twice; rename or remove one")
    return {
        name: keys
        for name, keys in found.items()
        if source_id is None or keys.get("datasource", keys.get("datasourceId")) in (None, source_id)
    }


def _chosen_source(entries: Iterable[Item], dialect: str, wanted: str | None) -> DataSource | None:
    """The data source that stands for the catalog's warehouse."""
    sources = [_required(DataSource, entry, f"its data source {entry['id']}") for entry in entries]
    if wanted is not None:
        fitting = [one for one in sources if one.id == wanted] or [one for one in sources if one.name == wanted]
    else:
        fitting = [one for one in sources if len(sources) == 1 or _DIALECTS.get(one.type, one.type) == dialect]
    if sources and len(fitting) != 1:
        choices = ", ".join(f"{one.id} ({one.name}, {one.type})" for one in sources)
        raise SettingsError(f"set `data_source` to the one that is this warehouse: {choices}")
    return fitting[0] if sources else None


def _names(entries: dict[str, Item]) -> dict[str, str]:
    """An ID that someone chose is kept. One that GrowthBook made up means nothing, so the display name stands for it.

    Where two would get one name, the older keeps it.
    """
    names: dict[str, str] = {}
    taken = set()
    for entry_id in sorted(entries, key=lambda key: (str(entries[key].get("dateCreated", "")), key)):
        bare = _ID_PREFIX.sub("", entry_id)
        words = "_".join(re.findall(r"\w+", str(entries[entry_id].get("name", "")).lower()))
        name = words if words and _GENERATED_ID.fullmatch(bare) else bare
        names[entry_id] = f"{name}_{entry_id}" if name in taken else name
        taken.add(names[entry_id])
    return {entry_id: names[entry_id] for entry_id in entries}

"""GrowthBook's definitions as plain values, in the shape of its API's replies, and the files that hold them."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from aavalid.catalog.yaml_file import YamlFile
from aavalid.errors import SettingsError

Item = dict[str, Any]
Replies = dict[str, Any]
"""`settings`, and a list of entries under each key of LISTS."""

LISTS = ("factTables", "factTableFilters", "factMetrics", "metrics", "dataSources", "experiments", "metricGroups")
SCORECARD_KEYS = ("goals", "secondaryMetrics", "guardrails")
_GROUP_PREFIX = "mg_"


def read_files(path: Path) -> Replies:
    """A metrics.yml, or saved replies: a folder of JSON files, or one file that lists or merges them."""
    documents: list[Replies] = []
    for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
        try:
            documents += _documents(file)
        except SettingsError as error:
            raise SettingsError(f"{file.name}: {error}" if path.is_dir() else str(error)) from None
    replies: Replies = {key: [entry for one in documents for entry in _entries(one, key)] for key in LISTS}
    for document in documents:
        _require_other_pages(document, documents, replies)
        if "settings" in document:
            replies["settings"] = document["settings"]
    return replies


def uses_saved_filters(metrics: Iterable[Item]) -> set[str]:
    """The IDs of the fact tables whose saved filters these metrics use."""
    sides = [side for metric in metrics for key in ("numerator", "denominator") for side in _dicts(metric.get(key))]
    return {
        str(side.get("factTableId"))
        for side in sides
        if side.get("filters") or any(one.get("operator") == "saved_filter" for one in _dicts(side.get("rowFilters")))
    }


def uses_groups(experiments: Iterable[Item]) -> bool:
    settings = [one for experiment in experiments for one in _dicts(experiment.get("settings"))]
    named = [metric for one in settings for key in SCORECARD_KEYS for metric in _dicts(one.get(key))]
    return any(str(metric.get("metricId")).startswith(_GROUP_PREFIX) for metric in named)


def _dicts(value: object) -> list[Item]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _documents(path: Path) -> list[Replies]:
    if path.suffix.lower() != ".json":
        file = YamlFile(path)
        file.read()
        if file.faults:
            raise SettingsError("; ".join(f"line {line}: {fault}" for line, fault in file.faults))
        return [file.keys]
    try:  # A YAML reader would split the escape of an emoji in two.
        documents = _dicts(json.loads(path.read_bytes()))
    except (OSError, ValueError, RecursionError) as error:
        raise SettingsError(f"it can't be read as JSON: {error}") from None
    if any("message" in document for document in documents):
        raise SettingsError("it holds an error that the API answered with; save the reply again")
    return documents


def _entries(document: Replies, key: str) -> list[Item]:
    written = document.get(key) or []
    entries = written if isinstance(written, list) else [written]
    for position, entry in enumerate(entries, 1):
        if not (isinstance(entry, dict) and isinstance(entry.get("id"), str)):
            raise SettingsError(
                f"{key} should be a list of entries that each have an `id`, and number {position} isn't"
            )
    return entries


def _require_other_pages(page: Replies, documents: list[Replies], replies: Replies) -> None:
    """A list with a page missing would retire that page's metrics."""
    keys = [key for key in LISTS if key in page]
    if str(page.get("hasMore")).lower() == "true":
        offsets = [other.get("offset") for other in documents if other.keys() & keys]
        if page.get("nextOffset") not in offsets:
            raise SettingsError(
                f"{' or '.join(keys)} has more pages; also save the one at offset {page.get('nextOffset')}"
            )
    # Each table's filters are a list of their own, so their totals don't add up.
    if len(keys) == 1 and keys != ["factTableFilters"] and "total" in page:
        found = len({entry["id"] for entry in replies[keys[0]]})
        if str(found) != str(page["total"]):
            raise SettingsError(f"{keys[0]} has {found} of its {page['total']} entries; save all its pages again")

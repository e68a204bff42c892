"""Edits to a catalog's files. Each is loaded first, and refused unless it changes just the keys that were asked for."""

import difflib
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from aavalid.catalog.faults import explained
from aavalid.catalog.loading import load_catalog
from aavalid.commands.yaml_edits import entry_lines, with_keys
from aavalid.errors import SettingsError
from aavalid.messages.formats import listed
from aavalid.messages.remedy_settings import yaml_lines
from aavalid.model.catalog import LOADED_KEYS, Catalog, Metric

Keys = Mapping[str, Any]


@dataclass(frozen=True)
class FileEdit:
    path: Path
    old_text: str
    new_text: str
    places: tuple[tuple[str, ...], ...]
    """The keys that were edited, such as ('metrics', 'revenue') or ('defaults',)."""

    @property
    def diff(self) -> Iterator[str]:
        """Of the edited places alone, since other lines may hold secrets."""
        for old, new in zip(*(entry_lines(text, self.places) for text in (self.old_text, self.new_text)), strict=True):
            yield from list(difflib.unified_diff(old, new, n=len(old), lineterm=""))[3:]


@dataclass(frozen=True)
class CatalogEdit:
    """An edit that loads, and gives the named metrics their new keys."""

    names: tuple[str, ...]
    files: tuple[FileEdit, ...]
    before: Catalog
    after: Catalog

    @property
    def edits_defaults(self) -> bool:
        return any(("defaults",) in file.places for file in self.files)


def changed_metric(name: str, metric: Metric, keys: Keys) -> Metric:
    try:
        return metric.changed(keys)
    except ValidationError as error:
        raise SettingsError(f"{name} can't take these keys: {explained(error)}") from None


def is_same_metric(one: Metric, other: Metric) -> bool:
    """However the keys were written. An import may name another source for a query with more columns."""
    return one.model_dump(exclude={"source"}) == other.model_dump(exclude={"source"})


def draft_entries(catalog: Catalog, names: Collection[str], keys: Keys) -> CatalogEdit:
    """An imported metric with no entry gets one in the main file, which is laid over the import."""
    return _checked(_draft(catalog, names, {}, dict.fromkeys(names, keys)), keys)


def draft_defaults(catalog: Catalog, names: Collection[str], keys: Keys) -> CatalogEdit:
    """Sets the keys under `defaults`, and gives every other metric its present values in its own entry.

    Where that would edit more entries than there are named metrics, the keys go in those metrics' entries instead.
    """
    others = {name: _present(metric, keys) for name, metric in catalog.metrics.items() if name not in names}
    entries: dict[str, Keys] = {name: kept for name, kept in others.items() if kept}
    if len(entries) < len(names):
        with suppress(SettingsError):  # The new defaults may conflict with an entry's own keys.
            draft = _draft(catalog, names, keys, entries)
            # An entry, an import or an included file's defaults win over the main defaults.
            if overridden := [name for name in names if not _has_taken(draft, name, keys)]:
                draft = _draft(catalog, names, keys, entries | dict.fromkeys(overridden, keys))
            if len(entries) + len(overridden) < len(names):
                return _checked(draft, keys)
    return draft_entries(catalog, names, keys)


def write(draft: CatalogEdit) -> None:
    """Files are overwritten in place, which keeps their owner, permissions and links.

    Each first grows to its new size by blank lines, so that a full disk is found before any text is replaced.
    """
    edit = draft.files[0]
    try:
        with ExitStack() as stack:
            opened: list[tuple[FileEdit, FileIO]] = []
            for edit in draft.files:
                file = stack.enter_context(edit.path.open("r+b", buffering=0))
                if file.read() != edit.old_text.encode():
                    raise SettingsError(
                        f"{edit.path} was edited during the backtest, so nothing was written; run fix again"
                    )
                opened.append((edit, file))
            with ExitStack() as undo:
                for edit, file in opened:
                    undo.callback(file.truncate, file.tell())
                    _write_all(file, b"\n" * (len(edit.new_text.encode()) - file.tell()))
                undo.pop_all()
            for edit, file in opened:
                file.seek(0)
                _write_all(file, edit.new_text.encode())
                file.truncate()
    except OSError as error:
        raise SettingsError(f"can't write {edit.path}: {error.strerror}") from None


def _write_all(file: FileIO, content: bytes) -> None:
    while content:
        content = content[file.write(content) :]
    os.fsync(file.fileno())


def _present(metric: Metric, keys: Keys) -> Keys:
    """The metric's values of those keys that new defaults would change."""
    values = metric.model_dump(mode="json", include=set(keys))
    return {key: value for key, value in values.items() if value != keys[key]}


def _draft(catalog: Catalog, names: Collection[str], defaults: Keys, entries: Mapping[str, Keys]) -> CatalogEdit:
    main = catalog.path.resolve()
    by_file: dict[Path, dict[str, Keys]] = defaultdict(dict, {main: {}} if defaults else {})
    for name, keys in entries.items():
        by_file[catalog.metric_files.get(name, main)][name] = keys
    files = tuple(_file_edit(path, defaults if path == main else {}, own) for path, own in by_file.items())
    try:
        after = load_catalog(catalog.path, drafts={file.path: file.new_text.encode() for file in files})
    except SettingsError as error:
        raise SettingsError(f"nothing was written, since after the edit {error}") from None
    return CatalogEdit(tuple(names), files, catalog, after)


def _file_edit(path: Path, defaults: Keys, entries: Mapping[str, Keys]) -> FileEdit:
    try:
        old_text = text = path.read_bytes().decode()
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text, so nothing was written; save it as UTF-8") from None
    for section, keys in (("defaults", defaults), ("metrics", entries)):
        if keys:
            text = with_keys(text, (section,), keys)
    places = [("defaults",)] if defaults else []
    return FileEdit(path, old_text, text, (*places, *(("metrics", name) for name in entries)))


def _has_taken(draft: CatalogEdit, name: str, keys: Keys) -> bool:
    expected = changed_metric(name, draft.before.metrics[name], keys)
    return name in draft.after.metrics and is_same_metric(draft.after.metrics[name], expected)


def _checked(draft: CatalogEdit, keys: Keys) -> CatalogEdit:
    if strays := list(_unasked_changes(draft, keys)):
        raise SettingsError(
            f"the edit would change {listed(strays)} too, as a YAML anchor or merge can, so nothing was written; "
            f"set these keys of {listed(draft.names)} by hand, where nothing else shares them:\n{yaml_lines(keys)}"
        )
    return draft


def _unasked_changes(draft: CatalogEdit, keys: Keys) -> Iterator[str]:
    before, after = draft.before, draft.after
    for name in before.metrics | after.metrics:
        old, new = before.metrics.get(name), after.metrics.get(name)
        if name in draft.names:
            if not _has_taken(draft, name, keys):
                yield f"other keys of {name}"
        elif not (old and new and is_same_metric(old, new)):
            yield name
    for name in before.sources.keys() & after.sources.keys():
        if before.sources[name] != after.sources[name]:
            yield f"the source {name}"
    for key in Catalog.model_fields.keys() - {"metrics", "sources", *LOADED_KEYS}:
        if getattr(before, key) != getattr(after, key):
            yield f"`{key}`"

"""Edits to a catalog's files. Each is loaded first, and refused unless it changes just the keys that were asked for."""

import difflib
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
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


def metric_with_keys(name: str, metric: Metric, keys: Keys) -> Metric:
    try:
        return metric.changed(keys)
    except ValidationError as error:
        raise SettingsError(f"{name} can't take these keys: {explained(error)}") from None


def is_same_metric(one: Metric, other: Metric) -> bool:
    """However the keys were written. An import may name another source for a query with more columns."""
    return one.model_dump(exclude={"source"}) == other.model_dump(exclude={"source"})


def draft_entries(catalog: Catalog, names: Collection[str], keys: Keys) -> CatalogEdit:
    """An imported metric with no entry gets one in the main file, which is laid over the import.

    A metric that shares an edited entry through a YAML anchor gets its present values in its own entry.
    """
    entries = dict.fromkeys(names, keys)
    draft = _draft(catalog, names, {}, entries)
    sharers = {
        name: _present(metric, keys)
        for name, metric in catalog.metrics.items()
        if name not in names and not is_same_metric(metric, draft.after.metrics.get(name, metric))
    }
    return _checked(_draft(catalog, names, {}, entries | sharers) if sharers else draft, keys)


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


def save_edit(draft: CatalogEdit) -> None:
    """Each file is replaced in one step, and only once all the new ones are on the disk."""
    path = draft.files[0].path
    try:
        with ExitStack() as scratch:
            new_files = {}
            for edit in draft.files:
                path = edit.path.resolve()  # So that a symlink still leads to the file.
                folder = scratch.enter_context(tempfile.TemporaryDirectory(prefix=".aavalid-", dir=path.parent))
                new_files[path] = Path(folder, path.name)
                _write_successor(path, new_files[path], edit)
            for path, new_file in new_files.items():
                new_file.replace(path)
    except OSError as error:
        raise SettingsError(f"can't write {path}: {error.strerror}") from None


def _write_successor(path: Path, new_file: Path, edit: FileEdit) -> None:
    """With the old file's permissions, and with its group and owner as far as this user may set them."""
    with path.open("r+b") as old:  # A read-only file is refused here, since a rename would replace it.
        if old.read() != edit.old_text.encode():
            raise SettingsError(f"{path} was edited during the backtest, so nothing was written; run fix again")
    with new_file.open("wb") as new:
        if hasattr(os, "chown"):  # Windows has none.
            with suppress(OSError):
                os.chown(new_file, -1, path.stat().st_gid)
                os.chown(new_file, path.stat().st_uid, -1)
        shutil.copystat(path, new_file)
        new.write(edit.new_text.encode())
        new.flush()
        os.fsync(new.fileno())


def _present(metric: Metric, keys: Keys) -> Keys:
    """The metric's values of those keys that the edit would change."""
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
    expected = metric_with_keys(name, draft.before.metrics[name], keys)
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

"""Reads a catalog and the files that it names, and reports every fault at once."""

import glob
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from aavalid.catalog.cross_checks import metric_faults, name_faults, path_faults, source_faults
from aavalid.catalog.custom_tests import find_custom_tests_in
from aavalid.catalog.database_file import database_file
from aavalid.catalog.faults import Fault, Key, unknown_key, validated
from aavalid.catalog.variables import VARIABLE, expanded, refuse_variables
from aavalid.catalog.yaml_file import YamlFile
from aavalid.errors import DataError, SettingsError
from aavalid.model.catalog import Catalog, Defaults, Metric
from aavalid.model.source import Source
from aavalid.model.suggestions import closest, suggestion
from aavalid.sources.warehouse.sql_text import normalised
from aavalid.sources.warehouse.urls import parse_url

SECTIONS = ("include", "defaults", "sources", "metrics")
TOP_KEYS = tuple(name for name in Catalog.model_fields if name not in ("path", "unsupported", *SECTIONS))


def load_catalog(path: Path, also_check: Callable[[Catalog], Iterable[Fault]] | None = None) -> Catalog:
    """`also_check` is given the sound part of the catalog, and its faults are listed with the rest."""
    path = Path(path).expanduser().absolute()
    if not path.is_file():
        raise SettingsError(f"there is no catalog at {path}; name one with --catalog, or start one with `aavalid init`")
    loader = _Loader()
    catalog = loader.load(path.parent.resolve() / path.name)
    if catalog:
        find_custom_tests_in(catalog.path.parent, catalog.metrics.values())
        if also_check:
            loader.check_further(catalog, also_check)
    faults = [
        f"{_shown(file.path)}:{line}: {fault}"
        for file in loader.files.values()
        for line, fault in sorted(file.faults, key=lambda entry: entry[0])
    ]
    if catalog is None or faults:
        count = "a fault" if len(faults) == 1 else f"{len(faults)} faults"
        raise SettingsError("\n  ".join([f"the catalog has {count}:", *faults]))
    return catalog


@dataclass
class _Loader:
    files: dict[Path, YamlFile] = field(default_factory=dict)
    sql_files: list[Path] = field(default_factory=list)
    homes: dict[Key, YamlFile] = field(default_factory=dict)
    """The file of every source and metric, faulty ones included."""
    sources: dict[str, Source] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)
    source_names: dict[str, str] = field(default_factory=dict)
    """The source that each metric names, faulty metrics included."""

    def load(self, path: Path) -> Catalog | None:
        root = self._read(path, {}, TOP_KEYS)
        if not root.is_readable:
            return None
        self._check_metrics(root)
        return self._catalog(root)

    def check_further(self, catalog: Catalog, check: Callable[[Catalog], Iterable[Fault]]) -> None:
        faulty = {fault.key[:2] for file in self.files.values() for _, fault in file.faults}
        if ("warehouse",) not in faulty:
            sound = {
                section: {name: entry for name, entry in entries.items() if (section, name) not in faulty}
                for section, entries in (("sources", self.sources), ("metrics", self.metrics))
            }
            for fault in check(catalog.model_copy(update=sound)):
                self.homes.get(fault.key[:2], self.files[catalog.path.resolve()]).refuse(fault.key, fault.problem)

    def _read(self, path: Path, defaults: dict[str, Any], own_keys: tuple[str, ...] = ()) -> YamlFile:
        file = self.files[path.resolve()] = YamlFile(path)
        file.read()
        for name in file.keys:
            if name not in (*own_keys, *SECTIONS):
                misplaced = "belongs in the main catalog, not in an included file; move it there"
                file.refuse((name,), misplaced if name in TOP_KEYS else unknown_key(name, (*own_keys, *SECTIONS)))
        defaults = _laid_over(defaults, _defaults(file))
        for name, keys in self._entries(file, "sources").items():
            self._add_source(file, name, keys)
        for name, keys in self._entries(file, "metrics").items():
            self._add_metric(file, name, _laid_over(defaults, keys))
        for included in _included(file):
            if included.resolve() not in self.files:
                self._read(included, defaults)
        return file

    def _entries(self, file: YamlFile, section: str) -> dict[str, dict[str, Any]]:
        entries = {}
        for name, keys in file.section(section).items():
            key = (section, name)
            if (first := self.homes.setdefault(key, file)) is not file:
                file.refuse(key, f"repeats {_shown(first.path)}:{first.line(key)}; rename or remove one")
            elif not name.strip() or not name.isprintable():
                file.refuse(key, "a name should be one line of visible text")
            elif not isinstance(keys, dict):
                example = "{sql: FILE, id: COLUMN}" if section == "sources" else "{source: NAME, column: COLUMN}"
                file.refuse(key, f"should hold keys, such as {example}")
            else:
                entries[name] = keys
        return entries

    def _add_source(self, file: YamlFile, name: str, keys: dict[str, Any]) -> None:
        key = ("sources", name)
        keys = self._with_query(file, key, keys)
        for part in ("population", "freshness"):
            if isinstance(keys.get(part), dict):
                keys[part] = self._with_query(file, (*key, part), keys[part])
        source, faults = validated(Source, keys)
        _refuse_all(file, key, faults)
        if source:
            self.sources[name] = source
            refuse_variables(source.model_dump(exclude={"query", "population", "freshness"}), key, file.refuse)
            _refuse_all(file, key, source_faults(source))

    def _with_query(self, file: YamlFile, key: Key, keys: dict[str, Any]) -> dict[str, Any]:
        """The keys with any `sql` file read into `query`."""
        keys, written = dict(keys), (*key, "sql" if "sql" in keys else "query")
        if "sql" in keys:
            if "query" in keys:
                file.refuse(written, "give either `sql` or `query`, not both")
            keys["query"] = self._read_sql(file, written, str(keys.pop("sql") or ""))
        if isinstance(query := keys.get("query"), str) and query != _UNREAD:
            if not normalised(query):
                file.refuse(written, "holds no SQL; write a query")
            elif query.strip().endswith(".sql") and len(query.split()) == 1:
                file.refuse(written, f"is a file's name; write `sql: {query.strip()}`")
            refuse_variables(normalised(query), written, file.refuse)
        return keys

    def _read_sql(self, file: YamlFile, key: Key, name: str) -> str:
        if name.lower().split()[:1] in (["select"], ["with"], ["from"]) or "\n" in name:
            file.refuse(key, "names a file; for inline SQL, write `query:`")
            return _UNREAD
        path = (file.path.parent / name).resolve()
        self.sql_files.append(path)
        try:
            return path.read_text(encoding="utf-8-sig")
        except UnicodeError:
            file.refuse(key, f"{name} is not UTF-8 text; save it as UTF-8")
        except OSError as error:
            close = closest(path.name, [other.name for other in path.parent.glob("*.sql")])
            hint = f"did you mean {close}?" if close else f"the path starts at the folder of {file.path.name}"
            file.refuse(key, f"can't read {name!r}: {error.strerror}; {hint}")
        return _UNREAD

    def _add_metric(self, file: YamlFile, name: str, keys: dict[str, Any]) -> None:
        metric, faults = validated(Metric, keys)
        _refuse_all(file, ("metrics", name), faults)
        refuse_variables(keys, ("metrics", name), file.refuse)
        if isinstance(keys.get("source"), str):
            self.source_names[name] = keys["source"]
        if metric:
            self.metrics[name] = metric

    def _check_metrics(self, root: YamlFile) -> None:
        # A file or section that could not be read may hold the source or metric that seems to be missing.
        is_whole = not any(
            len(fault.key) < 2 and _hides(fault) for file in self.files.values() for _, fault in file.faults
        )
        known = [str(name) for section, name in self.homes if section == "sources"]
        if is_whole and len(known) == len(self.homes):
            root.refuse(("metrics",), "there are none; add one, such as `revenue: {source: NAME, column: revenue}`")
        for name, source_name in self.source_names.items():
            key = ("metrics", name)
            file = self.homes[key]
            if is_whole and source_name not in known:
                file.refuse((*key, "source"), f"no source is named {source_name!r}; {suggestion(source_name, known)}")
            if metric := self.metrics.get(name):
                _refuse_all(file, key, name_faults(name, metric, self.metrics))
                if source := self.sources.get(source_name):
                    _refuse_all(file, key, metric_faults(metric, source))

    def _catalog(self, root: YamlFile) -> Catalog | None:
        keys = expanded({name: root.keys[name] for name in TOP_KEYS if name in root.keys}, (), root.refuse)
        catalog, faults = validated(Catalog, keys | {"path": root.path, "sources": {}, "metrics": {}}, hidden=True)
        already = {fault.key for _, fault in root.faults}
        already |= {(closest(name, TOP_KEYS) or name,) for name in root.keys.keys() - {*TOP_KEYS, *SECTIONS}}
        _refuse_all(root, (), [fault for fault in faults if fault.key not in already])
        if catalog is None:
            return None
        folder, url, database = root.path.parent, catalog.warehouse.get_secret_value().strip(), None
        try:
            if database := database_file(parsed := parse_url(url), folder):
                url = parsed.set(database=str(database)).render_as_string(hide_password=False)
        except DataError as error:
            if not VARIABLE.search(url):
                root.refuse(("warehouse",), f"{error}; a file is duckdb:///FILE or sqlite:///FILE")
        paths = {name: (folder / getattr(catalog, name).expanduser()).resolve() for name in ("history", "report_dir")}
        catalog = catalog.model_copy(
            update=paths | {"warehouse": SecretStr(url), "sources": self.sources, "metrics": self.metrics}
        )
        _refuse_all(root, (), path_faults(catalog, database, [*self.files, *self.sql_files]))
        return catalog


_UNREAD = "select 'stands in for a file that could not be read, so that the other keys are still checked'"


def _hides(fault: Fault) -> bool:
    return not fault.key or closest(str(fault.key[0]), ("include", "sources", "metrics")) is not None


def _defaults(file: YamlFile) -> dict[str, Any]:
    """The sound defaults. A faulty one is reported here, not again under every metric."""
    keys = file.section("defaults")
    _refuse_all(file, ("defaults",), validated(Defaults, keys)[1])
    refuse_variables(keys, ("defaults",), file.refuse)
    faulty = {fault.key[:2] for _, fault in file.faults}
    return {name: value for name, value in keys.items() if ("defaults", name) not in faulty}


def _laid_over(defaults: dict[str, Any], keys: dict[str, Any]) -> dict[str, Any]:
    if isinstance(defaults.get("limits"), dict) and isinstance(keys.get("limits"), dict):
        keys = keys | {"limits": defaults["limits"] | keys["limits"]}
    return defaults | keys


def _included(file: YamlFile) -> list[Path]:
    patterns, folder, paths = file.keys.get("include") or [], file.path.parent, []
    for pattern in patterns if isinstance(patterns, list) else [patterns]:
        # Path.glob refuses absolute patterns, and takes in hidden files such as an editor's backups.
        matches = sorted(glob.glob(str(pattern), root_dir=folder, recursive=True))  # noqa: PTH207
        if not (found := [folder / match for match in matches if (folder / match).is_file()]):
            file.refuse(("include",), f"no file matches {pattern!r}; the path starts at the folder of {file.path.name}")
        paths += found
    return paths


def _refuse_all(file: YamlFile, section: Key, faults: Iterable[Fault]) -> None:
    for fault in faults:
        file.refuse((*section, *fault.key), fault.problem)


def _shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path

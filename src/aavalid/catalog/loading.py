"""Reads a catalog and the files that it names, and reports every fault at once."""

import glob
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from aavalid.catalog.cross_checks import metric_faults, name_faults, path_faults, source_faults
from aavalid.catalog.custom_tests import find_custom_tests_in
from aavalid.catalog.database_file import database_file
from aavalid.catalog.experiments import EXPERIMENT_KEYS, ExperimentReader
from aavalid.catalog.faults import Fault, Key, unknown_key, validated
from aavalid.catalog.importing import IMPORT_KEYS, Imports, MetricEntry, merged_keys
from aavalid.catalog.imports.compiled import UnavailableError
from aavalid.catalog.secrets import option_faults
from aavalid.catalog.sql_files import with_part_queries, with_query
from aavalid.catalog.variables import VARIABLE, expanded, refuse_variables
from aavalid.catalog.yaml_file import YamlFile
from aavalid.errors import DataError, SettingsError
from aavalid.model.catalog import LOADED_KEYS, Catalog, Defaults, Metric
from aavalid.model.experiments import ExperimentSettings
from aavalid.model.source import Source
from aavalid.model.suggestions import closest, suggestion
from aavalid.sources.warehouse.urls import dialect_of, parse_url
from aavalid.storage.location import resolved

SECTIONS = ("include", "defaults", "sources", "metrics")
TOP_KEYS = tuple(name for name in Catalog.model_fields if name not in (*LOADED_KEYS, *SECTIONS))


def load_catalog(
    path: Path,
    also_check: Callable[[Catalog], Iterable[Fault]] | None = None,
    drafts: Mapping[Path, bytes] | None = None,
) -> Catalog:
    """`also_check` is given the sound part of the catalog, and its faults are listed with the rest.

    `drafts` stand in for the YAML files at their resolved paths, so that an edit can be tried before it is saved.
    """
    path = Path(path).expanduser().absolute()
    if not path.is_file():
        raise SettingsError(f"there is no catalog at {path}; name one with --catalog, or start one with `aavalid init`")
    loader = _Loader(drafts or {})
    catalog = loader.load(path.parent.resolve() / path.name)
    if catalog:
        find_custom_tests_in(catalog.path.parent, catalog.metrics.values())
        if also_check and not loader.outage:
            loader.check_further(catalog, also_check)
    faults = [
        f"{_shown(file.path)}:{line}: {fault}"
        for file in loader.files.values()
        for line, fault in sorted(file.faults, key=lambda entry: entry[0])
    ]
    if loader.outage:
        loader.outage.rest = None if faults else catalog
        raise loader.outage
    if catalog is None or faults:
        count = "a fault" if len(faults) == 1 else f"{len(faults)} faults"
        raise SettingsError("\n  ".join([f"the catalog has {count}:", *faults]))
    return catalog


@dataclass
class _Loader:
    drafts: Mapping[Path, bytes]
    files: dict[Path, YamlFile] = field(default_factory=dict)
    homes: dict[Key, YamlFile] = field(default_factory=dict)
    """The file of every source and metric, faulty ones included."""
    sources: dict[str, Source] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)
    entries: dict[str, MetricEntry] = field(default_factory=dict)
    """What is written under `metrics`."""
    dialect: str | None = None
    """None until the warehouse's URL has been read."""
    outage: UnavailableError | None = None

    def load(self, path: Path) -> Catalog | None:
        root = self._read(path, {}, TOP_KEYS)
        if not root.is_readable:
            return None
        catalog = self._top_keys(root)
        imports = Imports(root, _defaults(root), self.entries, reuses_replies=bool(self.drafts))
        imports.read(self.dialect)
        self._add_metrics(root, [name for name in self.entries if not imports.takes(name)])
        self._join(root, imports)
        self.outage, experiments = imports.outage, imports.experiments
        if not self.outage:  # A scorecard may name the metrics that are missing.
            known = {*self.metrics, *self.entries, *imports.unsupported}
            ExperimentReader(root, self.metrics, known, experiments).read()
        if catalog is None:
            return None
        found = {
            "sources": self.sources,
            "metrics": self.metrics,
            "exposures": tuple(experiments.tables),
            "experiments": experiments.by_name,
            "unsupported": imports.unsupported,
            "unsupported_experiments": experiments.unsupported,
            "unmatched_entries": imports.unmatched,
            "metric_files": {name: entry.file.path.resolve() for name, entry in self.entries.items()},
        }
        catalog = catalog.model_copy(update={**found, **imports.sections})
        if not (imports.sections or self.outage or any(file.faults for file in self.files.values())):
            root.refuse_all((), owner_faults(catalog))
        database = None if self.dialect is None else database_file(parse_url(catalog.warehouse), path.parent)
        named = [path for file in self.files.values() for path in file.named_paths]
        root.refuse_all((), path_faults(catalog, database, [*self.files, *named]))
        return catalog

    def check_further(self, catalog: Catalog, check: Callable[[Catalog], Iterable[Fault]]) -> None:
        faulty = {fault.key[:2] for file in self.files.values() for _, fault in file.faults}
        if ("warehouse",) not in faulty:
            sound = {
                section: {name: entry for name, entry in entries.items() if (section, name) not in faulty}
                for section, entries in (("sources", self.sources), ("metrics", self.metrics))
            }
            for fault in check(catalog.model_copy(update=sound)):
                file, line = self.homes.get(fault.key[:2], self.files[catalog.path.resolve()]), None
                if fault.key[0] in ("sources", "metrics") and fault.key[:2] not in self.homes:
                    source = catalog.metrics[str(fault.key[1])].source if fault.key[0] == "metrics" else fault.key[1]
                    line = file.line((str(source).partition(".")[0],))  # that of its import
                file.refuse(fault.key, fault.problem, line)

    def _read(self, path: Path, defaults: dict[str, Any], own_keys: tuple[str, ...] = ()) -> YamlFile:
        file = self.files[path.resolve()] = YamlFile(path)
        file.read(self.drafts.get(path.resolve()))
        for name in file.keys:
            if name not in (*own_keys, *SECTIONS):
                misplaced = "belongs in the main catalog, not in an included file; move it there"
                file.refuse((name,), misplaced if name in TOP_KEYS else unknown_key(name, (*own_keys, *SECTIONS)))
        defaults = merged_keys(defaults, _defaults(file))
        for name, keys in self._entries(file, "sources").items():
            self._add_source(file, name, keys)
        for name, keys in self._entries(file, "metrics").items():
            self.entries[name] = MetricEntry(file, defaults, keys)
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
        source, faults = validated(Source, with_part_queries(file, key, with_query(file, key, keys)))
        file.refuse_all(key, faults)
        if source:
            self.sources[name] = source
            refuse_variables(source.model_dump(exclude={"query", "population", "freshness"}), key, file.refuse)
            file.refuse_all(key, source_faults(source))

    def _add_metrics(self, root: YamlFile, names: list[str]) -> None:
        # A file or section that could not be read may hold the source or metric that seems to be missing.
        is_whole = not any(
            len(fault.key) < 2 and _may_hide_entries(fault) for file in self.files.values() for _, fault in file.faults
        )
        known = [str(name) for section, name in self.homes if section == "sources"]
        if is_whole and len(known) == len(self.homes) and root.keys.keys().isdisjoint(IMPORT_KEYS):
            root.refuse(("metrics",), "there are none; add one, such as `revenue: {source: NAME, column: revenue}`")
        for name in names:
            key, entry = ("metrics", name), self.entries[name]
            file, keys = entry.file, merged_keys(entry.defaults, entry.keys)
            metric, faults = validated(Metric, keys)
            file.refuse_all(key, faults)
            refuse_variables(keys, key, file.refuse)
            if is_whole and isinstance(source := keys.get("source"), str) and source not in known:
                file.refuse((*key, "source"), f"no source is named {source!r}; {suggestion(source, known)}")
            if metric:
                self.metrics[name] = metric
                if metric.source in self.sources:
                    file.refuse_all(key, metric_faults(metric, self.sources[metric.source]))

    def _join(self, root: YamlFile, imports: Imports) -> None:
        for name in imports.sources.keys() & self.sources.keys():
            self.homes["sources", name].refuse(("sources", name), "an import makes a source of this name; rename it")
        self.sources |= imports.sources
        self.metrics = imports.metrics | self.metrics
        for name in self.metrics:
            key = ("metrics", name)
            self.homes.get(key, root).refuse_all(key, name_faults(name, self.metrics))

    def _top_keys(self, root: YamlFile) -> Catalog | None:
        """A catalog with no sources, metrics or imports yet."""
        names = [name for name in TOP_KEYS if name in root.keys and name not in (*IMPORT_KEYS, *EXPERIMENT_KEYS)]
        keys = expanded({name: root.keys[name] for name in names}, (), root.refuse)
        catalog, faults = validated(Catalog, keys | {"path": root.path, "sources": {}, "metrics": {}}, hidden=True)
        faults += option_faults(keys.get("warehouse_options"))
        already = {fault.key for _, fault in root.faults}
        already |= {(closest(name, TOP_KEYS) or name,) for name in root.keys.keys() - {*TOP_KEYS, *SECTIONS}}
        root.refuse_all((), [fault for fault in faults if fault.key not in already])
        if catalog is None:
            return None
        folder, url = root.path.parent, catalog.warehouse.get_secret_value().strip()
        try:
            if database := database_file(parsed := parse_url(url), folder):
                url = parsed.set(database=str(database)).render_as_string(hide_password=False)
            self.dialect = dialect_of(parsed)
        except DataError as error:
            if not VARIABLE.search(url):
                root.refuse(("warehouse",), f"{error}; a file is duckdb:///FILE or sqlite:///FILE")
        paths = {name: resolved(getattr(catalog, name), folder) for name in ("history", "report_dir")}
        return catalog.model_copy(update=paths | {"warehouse": SecretStr(url)})


def owner_faults(catalog: Catalog) -> Iterator[Fault]:
    """With an import these don't stop a run, since its metrics and owners change without an edit to the catalog."""
    for name, problem in catalog.unmatched_entries.items():
        yield Fault(("metrics", name), problem)
    owned: list[Metric | ExperimentSettings] = [*catalog.metrics.values(), *catalog.experiments.values()]
    owners = dict.fromkeys(each.owner for each in owned if each.owner)
    for name in catalog.alerts.owners:
        if name not in owners:
            yield Fault(("alerts", "owners", name), f"no metric has this owner; {suggestion(name, owners)}")


def _may_hide_entries(fault: Fault) -> bool:
    """Whether a whole file or section went unread, because it is not valid YAML or its name is misspelt."""
    return not fault.key or closest(str(fault.key[0]), ("include", "sources", "metrics", *IMPORT_KEYS)) is not None


def _defaults(file: YamlFile) -> dict[str, Any]:
    """The sound defaults. A faulty one is reported here, not again under every metric."""
    keys = file.section("defaults")
    file.refuse_all(("defaults",), validated(Defaults, keys)[1])
    refuse_variables(keys, ("defaults",), file.refuse)
    faulty = {fault.key[:2] for _, fault in file.faults}
    return {name: value for name, value in keys.items() if ("defaults", name) not in faulty}


def _included(file: YamlFile) -> list[Path]:
    patterns, folder, paths = file.keys.get("include") or [], file.path.parent, []
    for pattern in patterns if isinstance(patterns, list) else [patterns]:
        # Path.glob refuses absolute patterns, and takes in hidden files such as an editor's backups.
        matches = sorted(glob.glob(str(pattern), root_dir=folder, recursive=True))  # noqa: PTH207
        if not (found := [folder / match for match in matches if (folder / match).is_file()]):
            file.refuse(("include",), f"no file matches {pattern!r}; the path starts at the folder of {file.path.name}")
        paths += found
    return paths


def _shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path

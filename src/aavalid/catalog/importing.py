"""Turns a catalog's `dbt` and `growthbook` keys into sources and metrics, with its own entries laid over them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aavalid.catalog.cross_checks import metric_faults, source_faults
from aavalid.catalog.faults import Fault, validated
from aavalid.catalog.imports.compiled import EVENT_TIME, Importer, Request, UnsupportedError
from aavalid.catalog.sql_files import SqlFiles
from aavalid.catalog.variables import expanded, refuse_variables
from aavalid.catalog.yaml_file import YamlFile
from aavalid.errors import SettingsError
from aavalid.model.catalog import Metric
from aavalid.model.fields import as_list
from aavalid.model.imports import SOURCE_KEYS, DbtImport, GrowthBookImport, Import
from aavalid.model.source import Source
from aavalid.model.suggestions import suggestion

IMPORT_KEYS: dict[str, type[Import]] = {"dbt": DbtImport, "growthbook": GrowthBookImport}

# The import says what is measured, so defaults that were written for the catalog's own metrics don't reach these.
_MEASURING = {
    *("source", "column", "numerator", "denominator", "nulls", "aggregate", "no_events", "per", "quantile"),
    *("filter", "window", "delay"),
}
_NAMING_COLUMNS = ("segments", "covariates", "strata")


@dataclass(frozen=True)
class Entry:
    """One entry under `metrics`, and the defaults of its file."""

    file: YamlFile
    defaults: dict[str, Any]
    keys: dict[str, Any]


def laid_over(defaults: dict[str, Any], keys: dict[str, Any]) -> dict[str, Any]:
    """`limits` and `remedies` are merged key by key."""
    nested = [key for key in ("limits", "remedies") if all(isinstance(one.get(key), dict) for one in (defaults, keys))]
    return defaults | keys | {key: defaults[key] | keys[key] for key in nested}


def open_importer(key: str, path: Path, dialect: str) -> Importer:
    """Raises SettingsError. An importer's code is loaded only for a catalog that uses it."""
    if not path.is_file():
        raise SettingsError(f"there is no file {path}" + ("; `dbt parse` writes it" if key == "dbt" else ""))
    if key == "growthbook":
        from aavalid.catalog.imports.growthbook import GrowthBookImporter

        return GrowthBookImporter(path, dialect)
    try:
        from aavalid.catalog.imports.dbt import DbtImporter
    except ImportError:
        raise SettingsError("reading it needs MetricFlow; install the extra `dbt`: pip install '.[dbt]'") from None
    return DbtImporter(path, dialect)


@dataclass
class Imports:
    root: YamlFile
    defaults: dict[str, Any]
    entries: dict[str, Entry]
    sections: dict[str, Import] = field(default_factory=dict)
    paths: list[Path] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)
    unsupported: dict[str, str] = field(default_factory=dict)
    _origins: dict[str, str] = field(default_factory=dict)
    """Which import each name comes from."""

    def read(self, dialect: str | None, sql_files: SqlFiles) -> None:
        """Faults go to the files that hold them. Without a dialect, only the keys are checked."""
        written = [key for key in IMPORT_KEYS if key in self.root.keys]
        for key in written:
            if (section := self._section(key, sql_files)) and dialect is not None:
                self._import(key, section, dialect)
        if written and len(self.sections) == len(written):
            for name, entry in self.entries.items():
                if name not in self._origins and self.takes(name):
                    hint = suggestion(name, self._origins)
                    entry.file.refuse(("metrics", name), f"has no `source`, and is not an imported metric; {hint}")

    def takes(self, name: str) -> bool:
        """Whether the entry is laid over an import. One with a `source` of its own replaces the imported metric."""
        entry = self.entries[name]
        if "source" in entry.keys or self.root.keys.keys().isdisjoint(IMPORT_KEYS):
            return False
        return name in self._origins or not entry.defaults.get("source")

    def _section(self, key: str, sql_files: SqlFiles) -> Import | None:
        model, known = IMPORT_KEYS[key], len(self.root.faults)
        keys = sql_files.with_queries(self.root, (key,), self.root.section(key))
        if model.file_key in keys:
            keys[model.file_key] = expanded(keys[model.file_key], (key, model.file_key), self.root.refuse)
        section, faults = validated(model, keys)
        if section:
            faults += source_faults(_source(section, {"query": "", "id": section.unit, "event_time": EVENT_TIME}))
        self.root.refuse_all((key,), faults)
        return section if len(self.root.faults) == known else None

    def _import(self, key: str, section: Import, dialect: str) -> None:
        path = (self.root.path.parent / getattr(section, section.file_key).expanduser()).resolve()
        self.paths.append(path)
        try:
            importer = open_importer(key, path, dialect)
        except SettingsError as error:
            self.root.refuse((key, section.file_key), str(error))
            return
        if (unit := section.unit) not in importer.units:
            self.root.refuse((key, section.unit_key), f"the file has no {unit!r}; {suggestion(unit, importer.units)}")
            return
        self.sections[key], names = section, section.metrics or importer.names
        for name in names:
            if name not in importer.names:
                self.root.refuse((key, "metrics"), f"the file has no {name!r}; {suggestion(name, importer.names)}")
            elif name in self.entries and "source" in self.entries[name].keys:
                continue
            elif self._origins.setdefault(name, key) != key:
                self.root.refuse((key,), f"{self._origins[name]} has a metric {name} too; list one import's `metrics`")
            else:
                self._add(key, importer, name)
        if not names or (not section.metrics and all(name in self.unsupported for name in names)):
            reasons = "".join(f"\n    {name}: {self.unsupported[name]}" for name in names)
            self.root.refuse((key,), f"the file has no metric that can be checked{reasons}")

    def _add(self, key: str, importer: Importer, name: str) -> None:
        section, entry = self.sections[key], self.entries.get(name) or Entry(self.root, self.defaults, {})
        refuse_variables(entry.keys, ("metrics", name), entry.file.refuse)
        faults = self._compile(section, importer, name, entry.defaults, entry.keys)
        if faults and entry.keys and not self._compile(section, importer, name, entry.defaults, {}):
            # It is sound as imported, so the entry is to blame.
            for fault in faults:
                entry.file.refuse(("metrics", name, *fault.key), fault.problem)
        elif faults and section.metrics:
            self.root.refuse((key, "metrics"), f"{name} can't be checked: {'; '.join(map(str, faults))}")
        elif faults:
            self.unsupported[name] = "; ".join(map(str, faults))

    def _compile(
        self, section: Import, importer: Importer, name: str, defaults: dict[str, Any], overlay: dict[str, Any]
    ) -> list[Fault]:
        """Adds the metric and its source, or says why not."""
        if not name.strip() or not name.isprintable():
            return [Fault((), "its name should be one line of visible text")]
        under = section.implied | {key: value for key, value in defaults.items() if key not in _MEASURING}
        settings = under | overlay
        lists: list[Any] = [section.pre_experiment, *(as_list(settings.get(key)) for key in _NAMING_COLUMNS)]
        attributes = sorted({str(column) for columns in lists for column in columns})
        request = Request(section.unit, section.population is not None, settings, attributes)
        try:
            compiled = importer.compile(name, request)
        except UnsupportedError as reason:
            return [Fault((), str(reason))]
        source = _source(section, compiled.source)
        metric, faults = validated(Metric, laid_over(under | compiled.keys, overlay) | {"source": compiled.source_name})
        if metric and not (faults := [*faults, *metric_faults(metric, source)]):
            self.sources[compiled.source_name], self.metrics[name] = source, metric
        return faults


def _source(section: Import, keys: dict[str, Any]) -> Source:
    return Source(**{key: getattr(section, key) for key in ("window_days", *SOURCE_KEYS)}, grain="event", **keys)

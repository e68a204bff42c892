"""Turns a catalog's `dbt` and `growthbook` keys into sources and metrics, with its own entries laid over them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from aavalid.catalog.cross_checks import metric_faults, source_faults
from aavalid.catalog.faults import Fault, validated
from aavalid.catalog.imports.compiled import (
    TIME_COLUMN,
    Api,
    DefinitionError,
    Experiments,
    Importer,
    MetricContext,
    UnavailableError,
    UnsupportedError,
)
from aavalid.catalog.imports.opening import open_importer
from aavalid.catalog.sql_files import with_part_queries
from aavalid.catalog.variables import expanded, refuse_variables
from aavalid.catalog.yaml_file import YamlFile
from aavalid.errors import SettingsError
from aavalid.model.catalog import Defaults, ImportedMetric, Metric
from aavalid.model.imports import SOURCE_KEYS, DbtImport, GrowthBookImport, Import
from aavalid.model.source import Source
from aavalid.model.suggestions import suggestion

IMPORT_KEYS: dict[str, type[Import]] = {"dbt": DbtImport, "growthbook": GrowthBookImport}

# The import says what is measured, so defaults that were written for the catalog's own metrics don't reach these.
_MEASURING = {
    *("source", "column", "numerator", "denominator", "nulls", "aggregate", "no_events", "per", "quantile"),
    *("threshold", "filter", "window", "delay"),
}
_NAMING_COLUMNS = ("segments", "covariates", "strata")


@dataclass(frozen=True)
class MetricEntry:
    """One entry under `metrics`, and the defaults of its file."""

    file: YamlFile
    defaults: dict[str, Any]
    keys: dict[str, Any]


def merged_keys(defaults: dict[str, Any], keys: dict[str, Any]) -> dict[str, Any]:
    """`limits` and `remedies` are merged key by key."""
    nested = [key for key in ("limits", "remedies") if all(isinstance(one.get(key), dict) for one in (defaults, keys))]
    return defaults | keys | {key: defaults[key] | keys[key] for key in nested}


@dataclass
class Imports:
    root: YamlFile
    defaults: dict[str, Any]
    entries: dict[str, MetricEntry]
    reuses_replies: bool = False
    """Whether an API's last replies will do, so that an edit is tried against the same definitions."""
    sections: dict[str, Import] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)
    unsupported: dict[str, str] = field(default_factory=dict)
    unmatched: dict[str, str] = field(default_factory=dict)
    """Entries whose metric an API doesn't have, each with a hint."""
    experiments: Experiments = field(default_factory=Experiments)
    outage: UnavailableError | None = None
    _origins: dict[str, str] = field(default_factory=dict)
    """Which import each name comes from."""

    def read(self, dialect: str | None) -> None:
        """Faults go to the files that hold them. Without a dialect, only the keys are checked."""
        written = [key for key in IMPORT_KEYS if key in self.root.keys]
        for key in written:
            section = self._section(key)
            if section and dialect is not None and (importer := self._open(key, section, dialect)):
                self._import(key, section, importer)
        if written and len(self.sections) == len(written):
            for name, entry in self.entries.items():
                if name not in self._origins and self.takes(name):
                    problem = f"has no `source`, and is not an imported metric; {suggestion(name, self._origins)}"
                    if any(map(_api_of, self.sections.values())):  # Someone may have renamed or archived it there.
                        self.unmatched[name] = problem
                    else:
                        entry.file.refuse(("metrics", name), problem)

    def takes(self, name: str) -> bool:
        """Whether the entry is laid over an import. One with a `source` of its own replaces the imported metric."""
        entry = self.entries[name]
        if "source" in entry.keys or self.root.keys.keys().isdisjoint(IMPORT_KEYS):
            return False
        return name in self._origins or not entry.defaults.get("source")

    def _section(self, key: str) -> Import | None:
        model, known = IMPORT_KEYS[key], len(self.root.faults)
        keys = with_part_queries(self.root, (key,), self.root.section(key))
        for name in keys.keys() & {model.file_key, "url", "token"}:
            keys[name] = expanded(keys[name], (key, name), self.root.refuse)
        unset = {fault.key[1:] for _, fault in self.root.faults[known:]}
        section, faults = validated(model, keys, hidden="token" in keys)
        faults = [fault for fault in faults if fault.key not in unset]
        if section:
            faults += source_faults(
                _source(section, {"query": "SELECT 1", "id": section.unit, "event_time": TIME_COLUMN})
            )
        self.root.refuse_all((key,), faults)
        return section if len(self.root.faults) == known else None

    def _open(self, key: str, section: Import, dialect: str) -> Importer | None:
        origin: Path | Api | None = _api_of(section)
        if origin is None:
            origin = (self.root.path.parent / getattr(section, section.file_key).expanduser()).resolve()
            self.root.named_paths.append(origin)
        options = section.model_dump(include={"data_source", "experiments"})
        try:
            return open_importer(key, origin, dialect, reuse=self.reuses_replies, **options)
        except UnavailableError as error:
            self.outage = error
        except SettingsError as error:
            self.root.refuse((key, "url" if isinstance(origin, Api) else section.file_key), str(error))
        return None

    def _import(self, key: str, section: Import, importer: Importer) -> None:
        holder = "GrowthBook" if _api_of(section) else "the file"
        if (unit := section.unit) not in importer.units:
            self.root.refuse((key, section.unit_key), f"{holder} has no {unit!r}; {suggestion(unit, importer.units)}")
            return
        self.sections[key], known, faults_before = section, dict.fromkeys(importer.names), len(self.root.faults)
        names = section.metrics or list(known)
        for name in names:
            if name not in known:
                self.root.refuse((key, "metrics"), f"{holder} has no {name!r}; {suggestion(name, known)}")
            elif name in self.entries and "source" in self.entries[name].keys:
                continue
            elif self._origins.setdefault(name, key) != key:
                self.root.refuse((key,), f"{self._origins[name]} has a metric {name} too; list one import's `metrics`")
            else:
                try:
                    self._add(key, importer, name)
                except DefinitionError as error:
                    self.root.refuse((key, section.file_key), f"in the metric {name}, {error}")
        if len(self.root.faults) == faults_before and all(name in self.unsupported for name in names):
            reasons = "".join(f"\n    {name}: {self.unsupported[name]}" for name in names)
            self.root.refuse((key,), f"{holder} has no metric that can be checked{reasons}")
        if isinstance(section, GrowthBookImport) and section.experiments:
            from aavalid.catalog.imports.growthbook.experiments import import_experiments
            from aavalid.catalog.imports.growthbook.importer import GrowthBookImporter

            assert isinstance(importer, GrowthBookImporter)
            try:
                checkable = [name for name in names if name in self.metrics]
                self.experiments = import_experiments(importer, section.unit, checkable)
            except SettingsError as error:
                self.root.refuse((key, "experiments"), str(error))

    def _add(self, key: str, importer: Importer, name: str) -> None:
        section, entry = self.sections[key], self.entries.get(name) or MetricEntry(self.root, self.defaults, {})
        refuse_variables(entry.keys, ("metrics", name), entry.file.refuse)
        found = _compiled(section, importer, name, entry.defaults, entry.keys)
        if found.metric and found.source:
            self.sources[found.metric.source] = found.source
            on_platform = _on_platform(section, importer, name, entry, found.metric)
            self.metrics[name] = found.metric.model_copy(update={"on_platform": on_platform})
        elif entry.keys and _compiled(section, importer, name, entry.defaults, {}).metric:
            entry.file.refuse_all(("metrics", name), found.faults)  # It is sound as imported, so the entry is to blame.
        elif section.metrics:
            self.root.refuse((key, "metrics"), f"{name} can't be checked: {'; '.join(map(str, found.faults))}")
        else:
            self.unsupported[name] = "; ".join(map(str, found.faults))


class _Outcome(NamedTuple):
    """A metric and its source, or else why there are none."""

    faults: list[Fault]
    metric: ImportedMetric | None = None
    source: Source | None = None


def _compiled(
    section: Import, importer: Importer, name: str, defaults: dict[str, Any], overlay: dict[str, Any]
) -> _Outcome:
    """Raises DefinitionError."""
    if not name.strip() or not name.isprintable():
        return _Outcome([Fault((), "its name should be one line of visible text")])
    under = section.implied | {key: value for key, value in defaults.items() if key not in _MEASURING}
    settings = _parsed_keys(under | overlay)
    attributes = sorted({*section.pre_experiment, *(name for key in _NAMING_COLUMNS for name in settings.get(key, ()))})
    try:
        compiled = importer.compile(
            name, MetricContext(section.unit, section.population is not None, settings, attributes)
        )
    except DefinitionError:
        raise
    except UnsupportedError as reason:
        return _Outcome([Fault((), str(reason))])
    source = _source(section, compiled.source)
    metric, faults = validated(Metric, merged_keys(under | compiled.keys, overlay) | {"source": compiled.source_name})
    if metric is None or (faults := [*faults, *metric_faults(metric, source)]):
        return _Outcome(faults)
    by_inference = {
        rule: {key: value for key, value in keys.items() if key not in settings}  # The catalog's own keys win.
        for rule, keys in compiled.by_inference.items()
    }
    origin: dict[str, Any] = {"imported_id": compiled.platform_id, "by_inference": by_inference}
    return _Outcome([], ImportedMetric.model_construct(metric.model_fields_set, **dict(metric) | origin), source)


def _parsed_keys(keys: dict[str, Any]) -> dict[str, Any]:
    """Faulty keys are left out here. They are reported when the whole metric is checked."""
    faulty = {fault.key[0] for fault in validated(Defaults, keys)[1]}
    sound = {key: value for key, value in keys.items() if key not in faulty}
    return {key: value for key, value in Defaults.model_validate(sound) if key in sound}


def _on_platform(section: Import, importer: Importer, name: str, entry: MetricEntry, metric: Metric) -> dict[str, Any]:
    """The settings that the platform holds, as they are without the catalog's own keys."""
    if not importer.held_keys or metric.platform != section.implied["platform"]:
        return {}
    defaults = {key: value for key, value in entry.defaults.items() if key not in importer.held_defaults}
    overlay = {key: value for key, value in entry.keys.items() if key not in importer.held_keys}
    if (defaults, overlay) != (entry.defaults, entry.keys):
        if (unchanged := _compiled(section, importer, name, defaults, overlay).metric) is None:
            # It can be checked only with the catalog's keys, so they all count as overrides.
            overridden = (entry.defaults.keys() - defaults.keys()) | (entry.keys.keys() - overlay.keys())
            return dict.fromkeys(sorted(overridden), "unknown")
        metric = unchanged
    return {key: value for key, value in metric if key in importer.held_keys}


def _api_of(section: Import) -> Api | None:
    if isinstance(section, GrowthBookImport) and section.url and section.token:
        return Api(section.url, section.token, section.retries)
    return None


def _source(section: Import, keys: dict[str, Any]) -> Source:
    return Source(**{key: getattr(section, key) for key in ("window_days", *SOURCE_KEYS)}, grain="event", **keys)

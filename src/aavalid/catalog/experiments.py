"""Reads a catalog's `exposures` and `experiments`, and lays them over any that were imported."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from aavalid.catalog.cross_checks import rename_faults
from aavalid.catalog.faults import Fault, Key, change_faults, unknown_key, validated
from aavalid.catalog.imports.compiled import Experiments
from aavalid.catalog.sql_files import with_query
from aavalid.catalog.variables import refuse_variables
from aavalid.catalog.yaml_file import YamlFile
from aavalid.model.catalog import Metric
from aavalid.model.experiments import ExperimentSettings, Exposures
from aavalid.model.remedies import RULE_KEYS
from aavalid.model.settings import MetricSettings
from aavalid.model.suggestions import suggestion

EXPERIMENT_KEYS = ("exposures", "experiments")


@dataclass
class ExperimentReader:
    """Adds the catalog's own to `found`, which starts with what the imports gave. Faults go to the main file."""

    root: YamlFile
    metrics: Mapping[str, Metric]
    known_metrics: Collection[str]
    """With those that are faulty or can't be checked, which a scorecard may still name."""
    found: Experiments

    def read(self) -> None:
        written = self.root.keys.get("exposures") or []
        faults_before = len(self.root.faults)
        if isinstance(written, list):
            for position, keys in enumerate(written):
                self._add_table(("exposures", position), keys)
        else:
            self._add_table(("exposures",), written)
        has_all_tables = len(self.root.faults) == faults_before
        entries = self.root.section("experiments")
        if entries and not written and "experiments" not in self.root.section("growthbook"):
            self.root.refuse(("experiments",), "needs `exposures`, the table that says who was in which arm")
        for name, keys in entries.items():
            if name not in self.found.unsupported:  # An entry doesn't make such an import checkable.
                self._add_experiment(name, keys or {}, has_all_tables)
        for name in self.found.by_name:
            self.root.refuse_all(("experiments", name), rename_faults(name, self.found.by_name, "an experiment"))

    def _add_table(self, key: Key, keys: Any) -> None:
        if not isinstance(keys, dict):
            self.root.refuse(key, "should hold keys, such as {sql: FILE, id: COLUMN}")
            return
        table, faults = validated(Exposures, with_query(self.root, key, keys))
        if table:
            refuse_variables(table.model_dump(exclude={"query"}), key, self.root.refuse)
            faults += self._scorecard_faults(table.metrics)
            if table.name in [other.name for other in self.found.tables]:
                faults.append(Fault(("name",), "each of several exposure tables needs a name of its own"))
            self.found.tables.append(table)
        self.root.refuse_all(key, faults)

    def _add_experiment(self, name: str, keys: Any, has_all_tables: bool) -> None:
        key = ("experiments", name)
        if not isinstance(keys, dict):
            self.root.refuse(key, "should hold keys, such as {split: 90/10, control: old}")
            return
        refuse_variables(keys, key, self.root.refuse)
        imported = self.found.by_name.get(name, ExperimentSettings())
        experiment, faults = validated(ExperimentSettings, imported.model_dump(mode="json", exclude_unset=True) | keys)
        if experiment:
            analysis = experiment.analysis if "analysis" in keys else {}
            overrides = experiment.overrides if "overrides" in keys else {}
            experiment = experiment.model_copy(update=_merged_analysis(imported, analysis, overrides))
            self.found.by_name[name] = experiment
            names = [table.name for table in self.found.tables if table.name]
            if has_all_tables and experiment.exposures and experiment.exposures not in names:
                hint = suggestion(experiment.exposures, names)
                faults.append(Fault(("exposures",), f"no exposure table is named {experiment.exposures!r}; {hint}"))
            faults += self._scorecard_faults(experiment.metrics) if "metrics" in keys else ()
            faults += self._analysis_faults(experiment, analysis, overrides)
        self.root.refuse_all(key, faults)

    def _scorecard_faults(self, names: Collection[str], key: Key = ("metrics",)) -> Iterator[Fault]:
        for name in names:
            if name not in self.known_metrics:
                yield Fault(key, f"no metric is named {name!r}; {suggestion(name, self.known_metrics)}")

    def _analysis_faults(
        self, experiment: ExperimentSettings, analysis: dict[str, Any], overrides: dict[str, dict[str, Any]]
    ) -> Iterator[Fault]:
        """Only for the keys that the catalog has. An import's own can change overnight, and must not stop a run."""
        yield from self._scorecard_faults(overrides, ("overrides",))
        sections = [(("analysis",), analysis), *((("overrides", name), keys) for name, keys in overrides.items())]
        known = MetricSettings.model_fields
        if unknown := [(*section, key) for section, keys in sections for key in keys if key not in known]:
            yield from (Fault(key, unknown_key(key[-1], known)) for key in unknown)
            return
        tables = [table for table in self.found.tables if experiment.exposures in (None, table.name)]
        scorecard = experiment.metrics or [name for table in tables for name in table.metrics]
        names = [*scorecard, *overrides] if analysis else overrides
        tried = {name: self.metrics[name] for name in names if name in self.metrics}
        # A default scorecard is known only once the sources are, so its keys are tried on a plain metric.
        for name, metric in (tried or {"": Metric(source="", aggregate="count")}).items():
            try:
                metric.in_experiment(experiment.analysis | experiment.overrides.get(name, {}))
            except ValidationError as error:
                own = overrides.get(name, {})
                for fault in change_faults(error):
                    if own and (not fault.key or fault.key[0] in own):
                        yield Fault(("overrides", name, *fault.key), fault.problem)
                    elif fault.key and fault.key[0] in analysis:
                        yield Fault(("analysis", *fault.key), fault.problem)
                    elif name and not fault.key:
                        yield Fault(("analysis",), f"with the metric {name}, {fault.problem}")


def _merged_analysis(
    imported: ExperimentSettings, analysis: dict[str, Any], overrides: dict[str, dict[str, Any]]
) -> dict[str, Any]:
    """The catalog's keys win one by one, and leave the rest of an imported analysis as the platform has it."""
    of_other_rule = {"alpha", *RULE_KEYS} if "inference" in analysis else set()
    shared = {key: value for key, value in imported.analysis.items() if key not in of_other_rule}
    by_metric = {
        name: {key: value for key, value in keys.items() if key not in analysis} | overrides.get(name, {})
        for name, keys in imported.overrides.items()
    }
    return {"analysis": shared | analysis, "overrides": overrides | by_metric}

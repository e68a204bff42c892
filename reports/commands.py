"""What a page prints beside a remedy, for the reader to copy. It prints no command that would do something else."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

from aavalid.history.catalog_reference import published_reference, repository_of
from aavalid.history.definitions import definition_of
from aavalid.history.snapshot import Series
from aavalid.messages import remedy_settings
from aavalid.model.catalog import Catalog
from aavalid.model.findings import Finding
from aavalid.model.remedies import Remedy, kinds_of
from aavalid.model.results import Result

Snippets = Callable[[Result, Remedy], dict[str, str]]
"""Gives the texts that apply a remedy, by what each is."""


def for_check(_: Result, remedy: Remedy) -> dict[str, str]:
    return {"Options for check": remedy_settings.check_options(remedy.settings)}


def for_notebook(_: Result, remedy: Remedy) -> dict[str, str]:
    return {"Arguments for validate": remedy_settings.validate_arguments(remedy)}


def for_plan(result: Result, remedy: Remedy) -> dict[str, str]:
    """`fix` would judge the catalog's own window and splits. A plan's split and size are not keys of the catalog."""
    is_about_the_plan = kinds_of(remedy.settings) & {"split", "size"} and "assignment" not in remedy.settings
    return {} if is_about_the_plan else {"Keys for the catalog": remedy_settings.catalog_entry(result, remedy)}


@dataclass(frozen=True)
class CatalogCommands:
    """The commands of the nightly report."""

    catalog: Catalog

    @property
    def folder(self) -> str:
        """Where to run them, in words."""
        if repository_of(self.catalog):
            return "at the root of the catalog's repository"
        return f"in the folder that holds {self.catalog.path.name}"

    def can_fix(self, series: Series) -> bool:
        """Whether the catalog still has the metric, the split and the definition that the remedies were proved on."""
        key = series.latest.key
        return (
            key.metric in self.catalog.metrics
            and key.comparison.split in self.catalog.metrics[key.metric].splits
            and not series.pending_edits
            and series.definition.fingerprint == definition_of(self.catalog, key.metric).fingerprint
        )

    def fix(self, series: Series, remedy: Remedy, as_of: date | None = None) -> str | None:
        if not (series.judged and self.can_fix(series)):
            return None
        reference = published_reference(self.catalog, series.judged.catalog_metric)
        return remedy_settings.remedy_command(series.judged, remedy, reference, as_of)

    def fix_defaults(self, finding: Finding, as_of: date) -> str:
        return remedy_settings.defaults_fix_command(finding.settings, as_of, published_reference(self.catalog))

    def snippets(self, series: Series) -> Snippets:
        def of(result: Result, remedy: Remedy) -> dict[str, str]:
            keys = {"Keys for the catalog": remedy_settings.catalog_entry(result, remedy)}
            command = self.fix(series, remedy)
            return keys | {"The command that backtests and writes them": command} if command else keys

        return of

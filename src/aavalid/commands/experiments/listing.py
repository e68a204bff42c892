"""Which experiments a catalog's exposure tables hold, and over which days each counts."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

from aavalid.errors import DataError, SettingsError
from aavalid.messages.formats import counted
from aavalid.model.catalog import Catalog
from aavalid.model.experiments import QUIET_DAYS, ExperimentSettings, Exposures
from aavalid.model.suggestions import suggestion
from aavalid.sources.query.timeline import Span
from aavalid.sources.warehouse.exposures import ExposureDay, ExposureTable

_EPOCH = date(1970, 1, 1)
_CARRY_OVER_DAYS = 28  # An effect can outlast its experiment, so arms should not follow a recent one's either.


@dataclass(frozen=True, eq=False)
class Listed:
    """An experiment that has exposures."""

    name: str
    settings: ExperimentSettings
    exposures: Exposures
    table: ExposureTable
    start: date
    end: date
    """Its data counts up to but not including this day."""
    last_night: date
    as_of: date
    is_flag: bool
    """It has only one arm, and the catalog doesn't list it: a feature flag, which exposure tables log too."""
    error: str | None = None

    @property
    def running(self) -> bool:
        return self.as_of <= self.last_night

    def span(self, stride: int = 1) -> Span:
        return Span(self.name, self.start, self.end, stride)

    def may_follow(self, other: "Listed") -> bool:
        """Whether it would matter if its arms followed the other's."""
        is_near = other.start < self.end and other.end + timedelta(days=_CARRY_OVER_DAYS) > self.start
        has_same_ids = other.exposures.id.casefold() == self.exposures.id.casefold()
        return other is not self and not other.is_flag and is_near and has_same_ids


@dataclass
class FoundExperiments:
    experiments: dict[str, Listed] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    """The exposure tables that could not be read."""

    def chosen(self, catalog: Catalog, names: Sequence[str], finished: bool) -> list[Listed]:
        """Those that are named, or else the running ones, with the finished ones too if asked."""
        if not names:
            return [each for each in self.experiments.values() if (each.running or finished) and not each.is_flag]
        if (absent := [name for name in names if name not in self.experiments]) and not self.errors:
            raise SettingsError("\n".join(self._why_absent(catalog, name) for name in absent))
        return [self.experiments[name] for name in dict.fromkeys(names) if name in self.experiments]

    def _why_absent(self, catalog: Catalog, name: str) -> str:
        if name in catalog.unsupported_experiments:
            return f"{name} can't be checked: {catalog.unsupported_experiments[name]}"
        return f"no exposure of an experiment {name!r} was found; {suggestion(name, self.experiments)}"


def list_experiments(catalog: Catalog, as_of: date) -> FoundExperiments:
    """In order of name."""
    found: dict[str, Listed] = {}
    errors, salt = [], secrets.token_hex(16)
    for exposures in catalog.exposures:
        try:
            for each in _in_table(catalog, exposures, as_of, salt):
                twice = "it is in several exposure tables; name one as its `exposures`"
                found[each.name] = replace(each, error=twice) if each.name in found else each
        except DataError as error:
            errors.append(table_error(exposures, error))
    return FoundExperiments(dict(sorted(found.items())), errors)


def lint_exposures(catalog: Catalog, as_of: date) -> list[str]:
    """The errors of the exposure tables that show without reading them."""
    errors = []
    for exposures in catalog.exposures:
        try:
            ExposureTable(
                catalog, exposures, _EPOCH, as_of, "salt" if sample_size(catalog, exposures) else None
            ).check_plans()
        except DataError as error:
            errors.append(table_error(exposures, error))
    return errors


def table_error(exposures: Exposures, error: DataError) -> str:
    return f"the exposure table{f' {exposures.name}' if exposures.name else ''} could not be read: {error}"


def sample_size(catalog: Catalog, exposures: Exposures) -> int | None:
    """The smallest `sample_ids` of the sources with the table's ID. If there is one, no ID leaves the warehouse."""
    sources = (each for each in catalog.sources.values() if each.id.casefold() == exposures.id.casefold())
    return min((each.sample_ids for each in sources if each.sample_ids), default=None)


def _in_table(catalog: Catalog, exposures: Exposures, as_of: date, salt: str) -> Iterator[Listed]:
    own = {name: each for name, each in catalog.experiments.items() if each.exposures in (None, exposures.name)}
    takes_unlisted = exposures.unlisted == "check"
    if not (own or takes_unlisted):
        return
    since = _EPOCH if takes_unlisted else min(each.start or _EPOCH for each in own.values())
    table = ExposureTable(catalog, exposures, since, as_of, salt if sample_size(catalog, exposures) else None)
    for name, days in table.days().items():
        is_unlisted = name not in catalog.experiments and name not in catalog.unsupported_experiments
        if name in own or (takes_unlisted and is_unlisted):
            yield from _dated(name, own.get(name), exposures, table, days, as_of)


def _dated(
    name: str,
    written: ExperimentSettings | None,
    exposures: Exposures,
    table: ExposureTable,
    days: list[ExposureDay],
    as_of: date,
) -> Iterator[Listed]:
    """Yields the experiment with its dates, unless it has no exposure between its `start` and its `end`."""
    settings = written or ExperimentSettings()
    start, end = settings.start or date.min, settings.end or date.max
    days = [each for each in days if each.day is None or start <= each.day < end]
    if not days:
        return
    dates = [each.day for each in days if each.day] or [as_of]
    last_night = settings.end or max(dates) + timedelta(days=QUIET_DAYS)
    error = None
    if incomplete := sum(each.incomplete for each in days):
        error = (
            f"the ID, the arm or the time is NULL in {counted(incomplete, 'exposure')}; "
            "leave those out in the exposure query"
        )
    is_flag = written is None and len({arm for each in days for arm in each.arms}) == 1
    yield Listed(
        name, settings, exposures, table, min(dates), min(as_of, last_night), last_night, as_of, is_flag, error
    )

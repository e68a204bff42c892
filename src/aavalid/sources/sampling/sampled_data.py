"""A source's sampled rows, with the exact counts of the IDs that they stand for."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from aavalid.errors import DataError
from aavalid.model.custom import MARK
from aavalid.model.metric_data import Factor, MetricData
from aavalid.model.settings import MetricSettings
from aavalid.sources.columns import ranks, taken
from aavalid.sources.query.layout import EXPERIMENT, IDS, Part
from aavalid.sources.query.timeline import Span
from aavalid.sources.sampling.unit_sql import UnitSql
from aavalid.sources.source_data import SourceData
from aavalid.sources.values.unit_table import total

_OF_SOURCE = "on a sample; give it a source without `sample_ids`"
_OF_EXPERIMENT = (  # The metric's own source may not have the key.
    "in a sampled experiment; to read all its IDs, remove `sample_ids` from every source of its scorecard"
)

Level = str | None
"""A segment's level, as the warehouse writes it in text."""


class IdCounts(NamedTuple):
    ids: int
    kept_ids: int
    """Those that are in the metric's data."""


@dataclass(frozen=True, repr=False, eq=False)
class Census:
    """The exact counts behind one statement's sample."""

    units: UnitSql
    tallies: dict[tuple[str, Part | None], dict[Level, IdCounts]]
    """By the condition under which a unit is kept, and the segment's column if there is one."""

    def of_experiment(self, number: int) -> "Census":
        """An experiment's IDs were counted as those of a segment's level are."""
        counts = {is_kept: own.get(str(number), IdCounts(0, 0)) for (is_kept, _), own in self.tallies.items()}
        return Census(self.units, {(is_kept, None): {None: own} for is_kept, own in counts.items()})


@dataclass(frozen=True, repr=False, eq=False)
class SampledData(SourceData):
    censuses: tuple[Census, ...] = ()
    """One for each table."""
    is_experiment: bool = False

    def metric_data(self, settings: MetricSettings) -> MetricData:
        refuse_unsampled(settings, self.is_experiment)
        own = self.narrowed(settings)
        data, units = own.aligned_data(settings)
        census = own.censuses[0]
        is_kept = census.units.metric(settings).is_kept
        (whole,) = census.tallies[is_kept, None].values()
        segments = {}
        for name, factor in data.segments.items():
            part = self.layout.attribute(name)
            texts = own.tables[0].columns[part.total("level")]
            segments[name] = _counted(factor, texts, units, census.tallies.get((is_kept, part), {}))
        data = replace(data, segments=segments, dropped_ids=whole.ids - whole.kept_ids)
        if whole.kept_ids != len(data.values):
            return replace(data, true_ids=whole.kept_ids)
        # Every ID with a value was sent, so the simulation is exact.
        return replace(data, counts=None, segments={name: replace(f, true_ids=()) for name, f in segments.items()})

    def metric_ids(self, settings: MetricSettings) -> pa.Array | None:
        return SourceData.metric_ids(self.narrowed(settings, self.layout.key_parts), settings)

    def of_experiment(self, number: int, span: Span) -> "SampledData":
        """The sample of one of the timeline's experiments."""
        tables = [table.at(np.flatnonzero(total(table.columns, EXPERIMENT) == number)) for table in self.tables]
        censuses = [census.of_experiment(number) for census in self.censuses]
        return SampledData(self.layout.of_experiment(span), tuple(tables), censuses=tuple(censuses), is_experiment=True)

    def narrowed(self, settings: MetricSettings, extra: Sequence[Part] = ()) -> "SampledData":
        """Only the metric's own sample, so that its result doesn't depend on which other metrics were read with it."""
        for table, census in zip(self.tables, self.censuses, strict=True):
            if not SourceData(self.layout, (table,)).narrowed(settings).tables:
                continue
            if (metric := census.units.metric(settings)).weight in table.columns:
                levels = [part.total("level") for part in metric.segments]
                parts = [*extra, *self.layout.parts(settings), *levels, metric.weight]
                rows = np.flatnonzero(total(table.columns, metric.weight))
                own = table.only(parts, self.layout.step_parts(settings)).at(rows)
                own = replace(own, columns=own.columns | {IDS: own.columns[metric.weight]})
                return replace(self, tables=(own,), censuses=(census,))
        return replace(self, tables=(), censuses=())


def refuse_unsampled(settings: MetricSettings, in_experiment: bool = False) -> None:
    """At any size of the source, so that a metric doesn't begin to fail on the night that its source has grown."""
    if not settings.design.is_independent:
        reason = "balanced arms and strata are drawn from all the IDs"
    elif settings.method.needs_every_id or (settings.has_custom_test and _takes_rows(settings.test)):
        reason = f"test: {settings.test_name} reads each ID's own row"
    else:
        return
    raise DataError(f"{reason}, so this metric can't be checked {_OF_EXPERIMENT if in_experiment else _OF_SOURCE}")


def _takes_rows(custom_test: str) -> bool:
    with suppress(Exception, SystemExit):  # The analysis reports a test that can't be imported.
        return not hasattr(resolve_name(custom_test), MARK)
    return False


def _counted(factor: Factor, texts: pa.ChunkedArray, units: NDArray[np.intp], tallies: dict[Level, IdCounts]) -> Factor:
    """The warehouse may write a level otherwise than we do, or in several ways, such as 1 and 1.0.

    So a row with each of its texts tells which level that is.
    """
    written = taken(texts, units)
    rows = np.unique(ranks(written), return_index=True)[1]
    levels = taken(written, rows).to_pylist()
    if not tallies.keys() >= {*levels}:  # The source gained a level after the census. The weights give its size.
        return factor
    counts = np.zeros((len(factor.levels), 2), np.int64)
    np.add.at(counts, factor.codes[rows], [tallies[level] for level in levels])
    ids, kept_ids = counts.T
    return replace(factor, true_ids=tuple(kept_ids.tolist()), dropped_ids=tuple((ids - kept_ids).tolist()))

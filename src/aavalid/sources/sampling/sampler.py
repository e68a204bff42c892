"""Samples a source in three scans, none of which sends an ID.

The pilot is a small plain sample, which shows what is typical of each metric. The census counts all the IDs by how far
they are from that, and checks them. The last scan sends each ID whose hash passes the stride that the census gave it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from aavalid.errors import DataError
from aavalid.model.settings import MAX_SEGMENT_LEVELS, MetricSettings
from aavalid.sources.checks.rows import counting_sql, judge_counted, refuse_no_rows
from aavalid.sources.columns import numbers, plain
from aavalid.sources.query.layout import IDS, Part, Sign
from aavalid.sources.query.unit_query import UnitQuery, unit_queries
from aavalid.sources.query.value_sql import ValueSql
from aavalid.sources.sampling.sampled_data import Census, IdCounts, Level, SampledData, refuse_unsampled
from aavalid.sources.sampling.scans import Cell, Scans, ScoreHistogram
from aavalid.sources.sampling.strides import Strides, strides_for, typical_fit, usual_stride
from aavalid.sources.sampling.unit_sql import MetricSql, number
from aavalid.sources.values.unit_table import UnitTable

Run = Callable[[str], pa.Table]
"""Runs a statement of ours."""

_FAULT_SCORE = 1e300  # A unit that breaks a data rule is sent like the most extreme one, so that the rule sees it.


def read_sample(
    values: ValueSql, metrics: Sequence[MetricSettings], sample_ids: int, run: Run, keep_ids: bool = False
) -> SampledData:
    found = [sampler.read(sample_ids, run) for sampler in _samplers(values, metrics, keep_ids)]
    return SampledData(values.layout, tuple(table for table, _ in found), censuses=tuple(each for _, each in found))


def sampling_statements(values: ValueSql, metrics: Sequence[MetricSettings]) -> list[str]:
    """They have the form of those that run. The numbers that one scan takes from the previous one are made up."""
    return [statement for sampler in _samplers(values, metrics, False) for statement in sampler.statements()]


def _samplers(values: ValueSql, metrics: Sequence[MetricSettings], keep_ids: bool) -> Iterator["_Sampler"]:
    """One for each statement that would read the whole source."""
    layout, left = values.layout, []
    if values.dialect.hash is None:
        raise DataError("`sample_ids` chooses IDs by a hash, and aavalid knows none on this warehouse; remove the key")
    for settings in layout.readable(metrics):
        with suppress(DataError):  # Such a metric fails alone, when its data is asked for.
            layout.require_numbers(settings)
            refuse_unsampled(settings)
            left.append(settings)
    for query in unit_queries(layout, left, values.dialect.max_totals, layout.key_parts if keep_ids else []):
        units, steps = set(query.unit_parts), set(query.step_parts)
        own = [each for each in left if units >= {*layout.parts(each)} and steps >= {*layout.step_parts(each)}]
        left = [each for each in left if each not in own]
        if own:
            yield _Sampler(values, query, own)


class _Sampler:
    def __init__(self, values: ValueSql, query: UnitQuery, metrics: Sequence[MetricSettings]) -> None:
        self._values, layout = values, values.layout
        segments = dict.fromkeys(layout.attribute(name) for settings in metrics for name in settings.segments)
        self._scans = Scans(values, query, segments)
        self._metrics = list(dict.fromkeys(map(self._scans.units.metric, metrics)))
        self._pilot_columns = list(dict.fromkeys(sql for metric in self._metrics for sql in _piloted(metric)))

    def read(self, sample_ids: int, run: Run) -> tuple[UnitTable, Census]:
        by_metric = self._histograms(run(self._scans.pilot(self._pilot_columns)))
        histograms = _distinct(by_metric)
        answer = run(self._scans.census(histograms))
        cells: dict[int, dict[Level, list[Cell]]] = defaultdict(lambda: defaultdict(list))
        for cell in map(Cell, *(plain(column).to_pylist() for column in answer.columns)):
            cells[cell.histogram][cell.level].append(cell)
        largest = usual_stride(self._checked_ids(cells[len(histograms)], run), sample_ids)

        tallies: dict[tuple[str, Part | None], dict[Level, IdCounts]] = {}
        strides: dict[ScoreHistogram, dict[Level, Strides]] = {}
        for place, histogram in enumerate(histograms):
            counts = {level: _tally(own) for level, own in cells[place].items()}
            tallies[histogram.is_kept, histogram.segment], strides[histogram] = counts, {}
            # A metric with too many levels fails, and one level more than the limit is enough to show that.
            for level in sorted(counts, key=lambda each: (-counts[each].kept_ids, str(each)))[: MAX_SEGMENT_LEVELS + 1]:
                tiers = {int(cell.tier): int(cell.ids) for cell in cells[place][level] if cell.tier is not None}
                kept, is_segment = counts[level].kept_ids, histogram.segment is not None
                strides[histogram][level] = strides_for(tiers, kept, sample_ids, largest, is_segment)
        result = run(self._scans.sample([{each: strides[each] for each in own} for own in by_metric], largest))
        table, added = self._table(result)
        levels = dict(zip(self._scans.segments, added, strict=False))
        weights = dict(zip(self._metrics, added[len(levels) :], strict=True))
        return table, Census(self._scans.units, tallies, levels, weights)

    def statements(self) -> list[str]:
        scans, by_metric = self._scans, self._histograms(None)
        sample = scans.sample([{each: {None: Strides(2, ((1.0, 1),))} for each in own} for own in by_metric], 2)
        return [scans.pilot(self._pilot_columns), scans.census(_distinct(by_metric)), sample]

    def _histograms(self, pilot: pa.Table | None) -> list[list[ScoreHistogram]]:
        """Each metric's histograms. Its scores are its residual, and each predictor's distance from its median."""
        values, crowded = dict.fromkeys(self._pilot_columns, np.zeros(0)), []
        if pilot is not None:
            values = {sql: numbers(column, "") for sql, column in zip(values, pilot.columns, strict=False)}
            # Such a column fails its metric, and counting its levels could send as many rows as there are IDs.
            levels = zip(self._scans.segments, pilot.columns[len(values) :], strict=True)
            crowded = [part for part, column in levels if len(plain(column).unique()) > 10 * MAX_SEGMENT_LEVELS]
        histograms = []
        for metric in self._metrics:
            table = np.stack([values[sql] for sql in _piloted(metric)])
            table = table[:, np.isfinite(table).all(axis=0)]
            intercept, slopes, medians = typical_fit(table[0], table[1:])
            centred = [f"({sql} - {number(median)})" for sql, median in zip(metric.predictors, medians, strict=True)]
            terms = (f"{number(slope)} * {sql}" for slope, sql in zip(slopes, centred, strict=True))
            residual = " - ".join([metric.value, number(intercept), *terms])
            kept, faulty = f"WHEN {metric.is_kept} THEN", f"WHEN {metric.is_faulty} THEN {number(_FAULT_SCORE)}"
            scores = [f"CASE {faulty} {kept} ABS({residual}) END", *(f"CASE {kept} ABS{sql} END" for sql in centred)]
            groups = [None, *(part for part in metric.segments if part not in crowded)]
            histograms.append([ScoreHistogram(score, metric.is_kept, group) for score in scores for group in groups])
        return histograms

    def _checked_ids(self, levels: dict[Level, list[Cell]], run: Run) -> int:
        """The number of units. If they break a rule, one more statement counts the rows that do, for the message."""
        whole = next((cell for cells in levels.values() for cell in cells), None)
        if whole is None or Sign(whole.sign or 0).is_doubtful or whole.distinct_ids < whole.ids:
            judge_counted(run(counting_sql(self._values)), self._values.layout)
        refuse_no_rows(ids := int(whole.ids) if whole else 0)
        return ids

    def _table(self, result: pa.Table) -> tuple[UnitTable, list[pa.ChunkedArray]]:
        """The sampled units, and for each the columns that sampling added."""
        sent = self._scans.sent
        added = [IDS._replace(column=name) for name in result.column_names[len(sent.parts) :]]
        columns = dict(zip([*sent.parts, *added], result.columns, strict=True))
        query = replace(sent, unit_parts=[*sent.unit_parts, *added])
        table = UnitTable.of(query, pa.table({str(part): columns[part] for part in query.parts}))
        return table, [plain(table.columns.pop(part)) for part in added]


def _distinct(by_metric: list[list[ScoreHistogram]]) -> list[ScoreHistogram]:
    return list(dict.fromkeys(histogram for own in by_metric for histogram in own))


def _piloted(metric: MetricSql) -> list[str]:
    return [f"CASE WHEN {metric.is_kept} THEN {metric.value} END", *metric.predictors]


def _tally(cells: list[Cell]) -> IdCounts:
    return IdCounts(sum(int(cell.ids) for cell in cells), sum(int(cell.kept_ids) for cell in cells))

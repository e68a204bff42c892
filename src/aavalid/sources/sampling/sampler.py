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
from aavalid.model.grouping import grouped
from aavalid.model.settings import MAX_SEGMENT_LEVELS, MetricSettings
from aavalid.sources.checks.rows import counting_sql, judge_counted, refuse_no_rows
from aavalid.sources.columns import numbers, plain, without_decimals
from aavalid.sources.query.layout import EXPERIMENT, Part, Sign
from aavalid.sources.query.unit_query import batches, unit_queries
from aavalid.sources.query.value_sql import ValueSql, flag
from aavalid.sources.sampling.expressions import double
from aavalid.sources.sampling.sampled_data import Census, IdCounts, Level, SampledData, refuse_unsampled
from aavalid.sources.sampling.scans import Cell, Scans, ScoreHistogram
from aavalid.sources.sampling.strides import Strides, strides_for, typical_fit, usual_stride
from aavalid.sources.sampling.unit_sql import MetricSql
from aavalid.sources.values.unit_table import UnitTable
from aavalid.stats.arrays import Floats

Run = Callable[[str], pa.Table]
"""Runs a statement of ours."""

_FAULT_SCORE = 1e300  # A unit that breaks a data rule is sent like the most extreme one, so that the rule sees it.


def read_sample(
    values: ValueSql, metrics: Sequence[MetricSettings], sample_ids: int, run: Run, extra: Sequence[Part] = ()
) -> SampledData:
    """Each sampled unit also has the `extra` parts. Where there are experiments, each has a sample of this size."""
    found = [each for sampler in _samplers(values, metrics, extra) for each in sampler.read(sample_ids, run)]
    return SampledData(values.layout, tuple(table for table, _ in found), censuses=tuple(each for _, each in found))


def sampling_statements(values: ValueSql, metrics: Sequence[MetricSettings]) -> list[str]:
    """They have the form of those that run. The numbers that one scan takes from the previous one are made up."""
    return [statement for sampler in _samplers(values, metrics, ()) for statement in sampler.statements()]


def _samplers(values: ValueSql, metrics: Sequence[MetricSettings], extra: Sequence[Part]) -> list["_Sampler"]:
    """One, unless the metrics need more totals than a statement can hold."""
    layout, usable = values.layout, []
    for settings in layout.readable(metrics):
        with suppress(DataError):  # Such a metric fails alone, when its data is asked for.
            layout.require_numbers(settings)
            refuse_unsampled(settings)
            usable.append(settings)
    return [_Sampler(values, group, extra) for group in batches(layout, usable, values.dialect.max_totals)]


class _Sampler:
    """Quantiles of events share the pilot and the census, but their events are sent by a statement of their own.

    In one statement, every event would carry the totals of all the other metrics, which costs more than a scan does.
    """

    def __init__(self, values: ValueSql, metrics: Sequence[MetricSettings], extra: Sequence[Part]) -> None:
        self._values, layout = values, values.layout
        self._by_experiment = EXPERIMENT in layout.key_parts
        of_metrics = (layout.attribute(name) for settings in metrics for name in settings.segments)
        segments = [EXPERIMENT] if self._by_experiment else list(dict.fromkeys(of_metrics))
        shared = [*layout.key_parts, *(part for settings in metrics for part in layout.parts(settings))]
        self._senders: list[tuple[Scans, list[MetricSql]]] = []
        for of_quantiles in (False, True):
            own = [settings for settings in metrics if settings.is_event_quantile == of_quantiles]
            for query in unit_queries(layout, own, values.dialect.max_totals, extra):
                scans = Scans(values, query, segments, shared)
                self._senders.append((scans, list(dict.fromkeys(map(scans.units.metric, own)))))
        self._scans = self._senders[0][0]
        self._metrics = list(dict.fromkeys(metric for _, own in self._senders for metric in own))
        self._pilot_columns = list(dict.fromkeys(sql for metric in self._metrics for sql in _piloted(metric)))

    def read(self, sample_ids: int, run: Run) -> Iterator[tuple[UnitTable, Census]]:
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
            tallies[histogram.is_kept, histogram.segment] = {level: _tally(own) for level, own in cells[place].items()}
            strides[histogram] = dict(_strides(cells[place], histogram.segment, sample_ids, largest))
        for scans, metrics in self._senders:
            result = run(scans.sample([{each: strides[each] for each in by_metric[own]} for own in metrics], largest))
            yield _table(scans, metrics, result), Census(scans.units, tallies)

    def statements(self) -> list[str]:
        by_metric, made_up = self._histograms(None), Strides(2, ((1.0, 1),))
        samples = [
            scans.sample([{each: {None: made_up} for each in by_metric[own]} for own in metrics], 2)
            for scans, metrics in self._senders
        ]
        return [self._scans.pilot(self._pilot_columns), self._scans.census(_distinct(by_metric)), *samples]

    def _histograms(self, pilot: pa.Table | None) -> dict[MetricSql, list[ScoreHistogram]]:
        """A metric's scores are its residual, and each predictor's distance from its median."""
        values = dict.fromkeys(self._pilot_columns, np.zeros(0))
        levels: dict[Part, dict[Level, list[int]]] = {part: {} for part in self._scans.segments}
        if pilot is not None:
            values = {sql: numbers(column, "") for sql, column in zip(values, pilot.columns, strict=False)}
            levels = dict(zip(levels, map(_rows_by_level, pilot.columns[len(values) :]), strict=True))
        whole, histograms = EXPERIMENT if self._by_experiment else None, {}
        for metric in self._metrics:
            table = np.stack([values[sql] for sql in _piloted(metric)])
            is_finite = np.isfinite(table).all(axis=0)
            table[:, ~is_finite] = np.nan
            intercept, slopes, medians = typical_fit(table[0, is_finite], table[1:, is_finite])
            centred = [f"({sql} - {double(median)})" for sql, median in zip(metric.predictors, medians, strict=True)]
            terms = (f"{double(slope)} * {sql}" for slope, sql in zip(slopes, centred, strict=True))
            residual = " - ".join([metric.value, double(intercept), *terms])
            residuals = table[0] - intercept - slopes @ (table[1:] - medians[:, None])
            # A column with so many levels fails its metric, and counting them could send as many rows as there are IDs.
            segments = [part for part in metric.segments if len(levels[part]) <= 10 * MAX_SEGMENT_LEVELS]
            in_group = {whole: residual} | {p: residual + self._less_typical(p, levels[p], residuals) for p in segments}
            kept, faulty = f"WHEN {metric.is_kept} THEN", f"WHEN {metric.is_faulty} THEN {double(_FAULT_SCORE)}"
            others = [*(f"ABS{sql}" for sql in centred), *filter(None, [metric.earliness])]
            histograms[metric] = [
                ScoreHistogram(score, metric.is_kept, group)
                for group, own in in_group.items()
                for score in (f"CASE {faulty} {kept} ABS({own}) END", *(f"CASE {kept} {sql} END" for sql in others))
            ]
            # These have scores of their own, or a common fault would thin out the extreme IDs that have it.
            spoiled = [f"CASE {kept} {flag(condition)} END" for condition in metric.spoils]
            histograms[metric] += [ScoreHistogram(score, metric.is_kept, whole) for score in spoiled]
        return histograms

    def _less_typical(self, segment: Part, levels: dict[Level, list[int]], residuals: Floats) -> str:
        """Subtracts each level's own median, since what is usual in the whole may be rare in a segment."""
        cases = [
            f"WHEN {self._scans.units.is_level(segment, level)} THEN {double(median)}"
            for level, rows in levels.items()
            if not np.isnan(residuals[rows]).all() and (median := np.nanmedian(residuals[rows]))
        ]
        return f" - CASE {' '.join(cases)} ELSE 0 END" if cases else ""

    def _checked_ids(self, levels: dict[Level, list[Cell]], run: Run) -> int:
        """The number of units. If they break a rule, one more statement counts the rows that do, for the message."""
        whole = next((cell for cells in levels.values() for cell in cells), None)
        if whole is None or Sign(whole.sign or 0).is_doubtful or whole.distinct_ids < whole.ids:
            judge_counted(run(counting_sql(self._values)), self._values.layout)
        refuse_no_rows(ids := int(whole.ids) if whole else 0)
        return ids


def _strides(
    cells: dict[Level, list[Cell]], segment: Part | None, sample_ids: int, largest: int
) -> Iterator[tuple[Level, Strides]]:
    """For each level of one histogram."""
    counts, is_segment = {level: _tally(own) for level, own in cells.items()}, segment not in (None, EXPERIMENT)
    levels = sorted(counts, key=lambda each: (-counts[each].kept_ids, str(each)))
    # A metric with too many levels fails, and one level more than the limit is enough to show that.
    for level in levels[: MAX_SEGMENT_LEVELS + 1] if is_segment else levels:
        tiers = {int(cell.tier): int(cell.ids) for cell in cells[level] if cell.tier is not None}
        most = largest if is_segment else usual_stride(counts[level].ids, sample_ids)
        yield level, strides_for(tiers, counts[level].kept_ids, sample_ids, most, is_segment)


def _table(scans: Scans, metrics: list[MetricSql], result: pa.Table) -> UnitTable:
    """The sampled units, with their levels and weights."""
    sent = scans.sent
    added = [*(part.total("level") for part in scans.segments), *(metric.weight for metric in metrics)]
    columns = {
        part: column if part.role == "id" else without_decimals(column)
        for part, column in zip([*sent.parts, *added], result.columns, strict=True)
    }
    query = replace(sent, unit_parts=[*sent.unit_parts, *added])
    return UnitTable.of(query, pa.table({str(part): columns[part] for part in query.parts}))


def _distinct(by_metric: dict[MetricSql, list[ScoreHistogram]]) -> list[ScoreHistogram]:
    return list(dict.fromkeys(histogram for own in by_metric.values() for histogram in own))


def _piloted(metric: MetricSql) -> list[str]:
    return [f"CASE WHEN {metric.is_kept} THEN {metric.value} END", *metric.predictors]


def _rows_by_level(column: pa.ChunkedArray) -> dict[Level, list[int]]:
    texts = plain(column).to_pylist()
    return grouped(range(len(texts)), texts.__getitem__)


def _tally(cells: list[Cell]) -> IdCounts:
    return IdCounts(sum(int(cell.ids) for cell in cells), sum(int(cell.kept_ids) for cell in cells))

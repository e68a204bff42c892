"""The table that has a row per unit, and the request that reads one from event rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from aavalid.model.metric_data import Factor
from aavalid.model.settings import MetricSettings
from aavalid.sources.columns import from_array, is_null, numbers, ranks, taken
from aavalid.sources.query.layout import EVENTS, SUSPECT, Layout, Part

Columns = dict[Part, pa.ChunkedArray]
Floats = NDArray[np.float64]


@dataclass(frozen=True, repr=False, eq=False)  # a repr would put IDs in logs
class Steps:
    """A row for each active day of each unit, or each value of its events, in order. Its totals are those so far."""

    units: NDArray[np.intp]
    columns: Columns


@dataclass(frozen=True, repr=False, eq=False)
class Units:
    columns: Columns
    steps: Steps | None = None
    arms: Factor | None = None

    def holds(self, parts: Iterable[Part], step_parts: Iterable[Part]) -> bool:
        stepped = self.steps.columns if self.steps else {}
        return all(part in self.columns for part in parts) and all(part in stepped for part in step_parts)

    def only(self, parts: Sequence[Part], step_parts: Sequence[Part]) -> "Units":
        """The columns are shared, and not copied."""
        steps = None
        if self.steps and step_parts:
            steps = Steps(self.steps.units, {part: self.steps.columns[part] for part in step_parts})
        return Units({part: self.columns[part] for part in parts if part in self.columns}, steps, self.arms)


def total(columns: Columns, part: Part) -> Floats:
    """Zero for an ID with nothing to total, and where the column's type made the total needless."""
    column = columns.get(part)
    if column is None:
        return np.zeros(len(columns[EVENTS]))
    values = numbers(column, part.column)
    return np.where(is_null(column), 0.0, values) if column.null_count else values


@dataclass(frozen=True)
class Request:
    """What one statement reads, for some of a source's metrics."""

    layout: Layout
    unit_parts: list[Part]
    step_parts: list[Part]
    reads_ids: bool
    """To check that no ID repeats, or to tell whose steps are whose."""

    @cached_property
    def parts(self) -> list[Part]:
        """The statement's columns."""
        ids = self.layout.unit_parts if self.reads_ids else []
        suspect = [SUSPECT] if self.layout.has_events else []
        return list(dict.fromkeys([*ids, *suspect, *self.unit_parts, *self.step_parts]))

    def is_suspect(self, result: pa.Table) -> bool:
        """Whether to count the rows that break a rule. That takes a statement of its own, so it waits for a sign."""
        column = result.column(self.parts.index(SUSPECT))
        return not result.num_rows or bool((numbers(column, "") > 0).any())

    def units(self, result: pa.Table) -> Units:
        columns = dict(zip(self.parts, result.columns, strict=True))
        if not self.step_parts:
            return Units({part: columns[part] for part in self.unit_parts})
        keys, *periods = (ranks(columns[part]) for part in self.layout.unit_parts)
        if periods:
            keys = ranks(from_array(_paired(keys, periods[0])))
        order = np.argsort(_paired(keys, total(columns, EVENTS)))  # each step has more events so far than the last
        is_last = np.diff(keys[order], append=-1) != 0
        steps = Steps(np.cumsum(is_last) - is_last, {part: taken(columns[part], order) for part in self.step_parts})
        last = order[is_last]
        return Units({part: taken(columns[part], last) for part in self.unit_parts}, steps)


def _paired(first: NDArray[np.int32], second: NDArray[Any]) -> NDArray[np.int64]:
    """One number that sorts as the pair does, which is several times faster than `lexsort`."""
    return first.astype(np.int64) * (int(second.max()) + 1) + second.astype(np.int64)


def batches(layout: Layout, metrics: Iterable[MetricSettings], max_parts: int | None) -> list[list[MetricSettings]]:
    """The metrics in groups, each of which needs at most so many columns, unless one metric alone needs more."""
    groups: list[list[MetricSettings]] = []
    held: set[Part] = set()
    for settings in layout.readable(metrics):
        parts = set(layout.parts(settings))
        if not groups or (max_parts and len(held | parts) > max_parts):
            groups.append([])
            held = set()
        groups[-1].append(settings)
        held |= parts
    return groups


def requests(layout: Layout, metrics: Iterable[MetricSettings], extra: Sequence[Part] = ()) -> list[Request]:
    """One for the source. Quantiles of events have their own, or every metric's totals would come with each event."""
    groups: dict[bool, list[MetricSettings]] = {}
    for settings in layout.readable(metrics):
        groups.setdefault(settings.is_event_quantile, []).append(settings)
    found = []
    for group in groups.values():
        parts = list(dict.fromkeys([*extra, *(part for settings in group for part in layout.parts(settings))]))
        steps = list(dict.fromkeys(part for settings in group for part in layout.step_parts(settings)))
        found.append(Request(layout, parts, steps, reads_ids=bool(steps) or not layout.has_events))
    return found

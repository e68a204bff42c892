"""Each arm's sums of a method's columns, at each look, under caps that the replicate's own units set."""

from collections.abc import Callable
from functools import partial

import numpy as np

from aavalid.stats.arrays import Floats, Rows
from aavalid.stats.designs.assignments import Assignments, Columns, Entries
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import Batch
from aavalid.stats.measurements import Measurements
from aavalid.stats.sample import Sample
from aavalid.stats.tails import Tails

SampleColumns = Callable[[Sample, int], list[Floats]]
"""A method's columns for some rows, at a look."""


def arm_sums(data: Measurements, columns: SampleColumns, design: Design, batch: Batch) -> Floats:
    """An array of (arm, 1 + column, look, replicate), whose first column counts the IDs."""
    if recaps(data, design):
        return _with_own_caps(data, columns, design, batch)
    return _summed(data, columns, lambda each: design.arm_sums(each, batch))


def drawn_sums(data: Measurements, columns: SampleColumns, drawn: Assignments) -> Floats:
    """The same for assignments that are at hand, under the caps of everyone."""
    return _summed(data, columns, drawn.sums)


def drawn_bounds(tails: Tails, looks: int, drawn: Assignments) -> list[Floats]:
    """At each look, each replicate's caps."""
    entries = drawn.entries(tails.rows)
    counted = (drawn.sums(partial(tails.counted, look)) for look in range(looks))
    return [tails.bounds(look, entries, sums[:, 1:].sum(axis=0)) for look, sums in enumerate(counted)]


def recaps(data: Measurements, design: Design) -> bool:
    """Whether each replicate has caps of its own."""
    return data.caps.has_percentile and data.given_bounds is None and not design.allocation.enrols_everyone


def _summed(data: Measurements, columns: SampleColumns, add_up: Callable[[Columns], Floats]) -> Floats:
    if data.is_plain:
        return add_up(lambda rows: np.stack(columns(data.seen(0, rows), 0)))[:, :, None]

    def at_look(look: int, rows: Rows) -> list[Floats]:
        return _of_present(data.seen(look, rows), columns, look)

    return _by_look(add_up(_increments(at_look, data.looks))[:, 1:], data.looks)


def _of_present(sample: Sample, columns: SampleColumns, look: int) -> list[Floats]:
    """Whether each row is in the analysis, and then its columns, which are zero if it isn't."""
    present = sample.counts > 0
    if present.all():
        return [np.ones(len(present)), *columns(sample, look)]
    return [present.astype(float), *(np.where(present, column, 0) for column in columns(sample, look))]


def _increments(at_look: Callable[[int, Rows], list[Floats]], looks: int) -> Columns:
    """Each look's change since the last. It is zero for a unit that wasn't active, so the kernel skips most of them.

    Presence changes only on entry, so its columns stand apart, at the end.
    """

    def increments(rows: Rows) -> Floats:
        before, *_ = first = at_look(0, rows)
        width, earlier = len(first) - 1, [np.zeros_like(before)] * len(first)
        table = np.empty((looks * len(first), len(before)))
        for look in range(looks):
            now = at_look(look, rows) if look else first
            places = [looks * width + look, *range(look * width, (look + 1) * width)]
            for place, column, last in zip(places, now, earlier, strict=True):
                np.subtract(column, last, out=table[place])
            earlier = now
        return table

    return increments


def _by_look(sums: Floats, looks: int) -> Floats:
    arms, _, replicates = sums.shape
    columns = sums[:, :-looks].reshape(arms, looks, -1, replicates).swapaxes(1, 2)
    return np.concatenate([sums[:, None, -looks:], columns], axis=1).cumsum(axis=2)


def _with_own_caps(data: Measurements, columns: SampleColumns, design: Design, batch: Batch) -> Floats:
    tails = Tails(data, design.allocation.enrolled)
    capped = len(data.caps.columns(data.raw))

    def at_look(look: int, rows: Rows) -> list[Floats]:
        return [*_of_present(data.seen(look, rows), columns, look), *tails.counted(look, rows)]

    def add_tails(bulk: Floats, entries: Entries) -> Floats:
        sums, rows = _by_look(bulk, data.looks), tails.rows[entries.rows]
        for look in range(data.looks):
            known = data.known(look, tails.rows).at(entries.rows)
            for place, column in enumerate(tails.counting_columns(known), start=-capped):
                entries.add(column, sums[:, place, look])
            bounds = tails.bounds(look, entries, sums[:, -capped:, look].sum(axis=0))
            bounds = bounds[:capped].take(entries.replicates, axis=-1)
            for place, column in enumerate(_of_present(data.tested(known, look, rows, bounds), columns, look)):
                entries.add(column, sums[:, place, look])
        return sums[:, :-capped]

    return design.map_listed(add_tails, _increments(at_look, data.looks), tails.rows, batch, tails.always_capped())

"""Each arm's sums of a method's columns, at each look, with percentile caps taken from each replicate's units."""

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
Tables = dict[bool, Floats]
"""Small tables of one method's columns, kept between batches. The key says whether replicates have their own caps."""

_MOST_KEPT_VALUES = 1_000_000
_MANY_CAPPED = 100  # A cap with this many IDs beyond it varies so little that a sample uses one for all replicates.


def arm_sums(
    data: Measurements, columns: SampleColumns, design: Design, batch: Batch, tables: Tables | None = None
) -> Floats:
    """An array of (arm, 1 + column, look, replicate), whose first column counts the IDs."""
    tables = {} if tables is None else tables
    if has_own_caps(data, design):
        return _with_own_caps(data, columns, design, batch, tables)
    return _summed(data, columns, lambda each: design.arm_sums(each, batch), tables)


def drawn_sums(data: Measurements, columns: SampleColumns, drawn: Assignments) -> Floats:
    """The same for assignments that are already drawn, with the caps taken from all the units."""
    return _summed(data, columns, drawn.sums, {})


def drawn_bounds(tails: Tails, looks: int, drawn: Assignments) -> list[Floats]:
    """At each look, each replicate's caps."""
    entries = drawn.entries(tails.rows)
    counted = (drawn.sums(partial(tails.counted, look)) for look in range(looks))
    return [tails.bounds(look, entries, sums[:, 1:].sum(axis=0)) for look, sums in enumerate(counted)]


def has_own_caps(data: Measurements, design: Design) -> bool:
    """Whether each replicate has caps of its own."""
    if not data.caps.has_percentile or data.given_bounds is not None or design.allocation.enrols_everyone:
        return False
    return data.raw.strides is None or data.ids_beyond_cap(design.allocation.enrolled) < _MANY_CAPPED


def _summed(data: Measurements, columns: SampleColumns, add_up: Callable[[Columns], Floats], tables: Tables) -> Floats:
    if data.is_plain:
        return add_up(lambda rows: np.stack(columns(data.seen(0, rows), 0)))[:, :, None]

    def at_look(look: int, rows: Rows) -> list[Floats]:
        return _of_present(data.seen(look, rows), columns, look)

    return _by_look(add_up(_kept(_increments(at_look, data.looks), data, tables))[:, 1:], data.looks)


def _kept(columns: Columns, data: Measurements, tables: Tables, own_caps: bool = False) -> Columns:
    """On small data, building the columns look by look takes longer than summing them, so it is done once."""
    if own_caps not in tables:
        rows = len(data.raw.counts)
        if rows * data.looks > _MOST_KEPT_VALUES or rows * len(columns(slice(1))) > _MOST_KEPT_VALUES:
            return columns
        tables[own_caps] = columns(slice(None))
    table = tables[own_caps]
    return lambda rows: table[:, rows]


def _of_present(sample: Sample, columns: SampleColumns, look: int) -> list[Floats]:
    """Whether each row is in the analysis, and then its columns, which are zero if it isn't."""
    present = sample.counts > 0
    if present.all():
        return [np.ones(len(present)), *columns(sample, look)]
    return [present.astype(float), *(np.where(present, column, 0) for column in columns(sample, look))]


def _increments(at_look: Callable[[int, Rows], list[Floats]], looks: int) -> Columns:
    """Each look's change since the last. It is zero for a unit that wasn't active, so the kernel skips most of them.

    Whether a unit is present changes only when it enters, so those columns are kept together, at the end.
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
    """From the sums of `_increments` to the totals at each look."""
    arms, _, replicates = sums.shape
    columns = sums[:, :-looks].reshape(arms, looks, -1, replicates).swapaxes(1, 2)
    totals = np.concatenate([sums[:, None, -looks:], columns], axis=1)
    for look in range(1, looks):  # NumPy's cumsum is several times slower over a middle axis.
        totals[:, :, look] += totals[:, :, look - 1]
    return totals


def _with_own_caps(data: Measurements, columns: SampleColumns, design: Design, batch: Batch, tables: Tables) -> Floats:
    tails = Tails(data, design.allocation.enrolled)
    capped, known = len(data.caps.columns(data.raw)), [data.known(look, tails.rows) for look in range(data.looks)]

    def at_look(look: int, rows: Rows) -> list[Floats]:
        return [*_of_present(data.seen(look, rows), columns, look), *tails.counted(look, rows)]

    def add_tails(bulk: Floats, entries: Entries) -> Floats:
        sums = _by_look(bulk, data.looks)
        # All the entries set the caps, but only a segment's own are tested.
        own = entries if data.members is None else entries.among(data.members[tails.rows])
        for look, listed in enumerate(known):
            for place, column in enumerate(tails.counting_columns(listed), start=-capped):
                entries.add(column[entries.rows], sums[:, place, look])
            bounds = tails.bounds(look, entries, sums[:, -capped:, look].sum(axis=0))
            bounds = bounds[:capped].take(own.replicates, axis=-1)
            tested = data.tested(listed.at(own.rows), look, tails.rows[own.rows], bounds)
            for place, column in enumerate(_of_present(tested, columns, look)):
                own.add(column, sums[:, place, look])
        return sums[:, :-capped]

    table = _kept(_increments(at_look, data.looks), data, tables, own_caps=True)
    return design.map_listed(add_tails, table, tails.rows, batch, tails.always_capped())

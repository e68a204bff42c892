"""The kernel: column sums over masked subsets of units, for many replicates at once.

For every 8 units (4 with AVX-512), a table holds the sum of each possible subset. A replicate's mask bits then select
one entry per table. Columns are summed in groups, and a group that is zero for all 64 units of a word is skipped.
"""

import numpy as np

from aavalid.stats.arrays import Counts, Floats, Words
from aavalid.stats.engine.coins import aligned_zeros, flip_word, padded, seeded_lanes
from aavalid.stats.engine.intrinsics import (
    BYTES_PER_ADD,
    HAS_AVX512,
    PERMUTED_REPLICATES,
    add_by_bytes,
    add_permuted,
    add_vectors,
    count_bits,
)
from aavalid.stats.machine import compiled, inlined

Group = tuple[int, ...]
"""Its length is the number of columns summed together. As a tuple, that number is a constant when numba compiles."""
SINGLE: Group = (0,)
NARROW: Group = (0, 0)
WIDE: Group = (0, 0, 0, 0)

_TOGETHER = len(NARROW if HAS_AVX512 else WIDE)
_TABLE_UNITS = 4 if HAS_AVX512 else 8
_TABLE_SIZE = 1 << _TABLE_UNITS
_TABLES = 64 // _TABLE_UNITS


def nested_sums(columns: Floats, chances: Floats, replicates: int, rng: np.random.Generator) -> Floats:
    """Flips nested subsets as `nested_masks` does, and sums over each, without keeping the masks.

    Returns an array of (layer, 1 + column, replicate), whose first column counts the units.
    """
    totals = _Totals(len(columns), len(chances), replicates)
    masks = aligned_zeros((len(chances), padded(replicates))).view(np.uint64)
    _flip_and_add(np.ascontiguousarray(columns), chances, seeded_lanes(rng), masks, *totals.arrays)
    return totals.by_column()


def masked_sums(columns: Floats, masks: Words, replicates: int) -> Floats:
    """An array of (layer, 1 + column, replicate), from masks of (word, layer, replicate)."""
    totals = _Totals(len(columns), masks.shape[1], replicates)
    _add_words(np.ascontiguousarray(columns), masks, *totals.arrays)
    return totals.by_column()


class _Totals:
    """The running sums. Without AVX-512, a group's columns are interleaved, so that one vector holds a replicate."""

    def __init__(self, width: int, layers: int, replicates: int) -> None:
        self._width, self._replicates = width, replicates
        summed = -(-replicates // PERMUTED_REPLICATES) * PERMUTED_REPLICATES
        self._sums = aligned_zeros((layers, width + (width % _TOGETHER == 3), summed))
        self._sizes = np.zeros((layers, summed), np.int64)
        self.arrays = aligned_zeros((_TOGETHER * _TABLES * _TABLE_SIZE,)), self._sums, self._sizes

    def by_column(self) -> Floats:
        layers, columns, summed = self._sums.shape
        groups = [self._sums[:, first : first + _TOGETHER] for first in range(0, columns, _TOGETHER)]
        if not HAS_AVX512:
            groups = [group.reshape(layers, summed, -1).swapaxes(1, 2) for group in groups]
        table: Floats = np.concatenate([self._sizes[:, None], *groups], axis=1, dtype=float)
        return table[:, : 1 + self._width, : self._replicates]


@compiled
def _flip_and_add(
    columns: Floats, chances: Floats, lanes: Words, masks: Words, tables: Floats, sums: Floats, sizes: Counts
) -> None:
    for first_unit in range(0, columns.shape[1], 64):
        flip_word(lanes, chances, columns.shape[1] - first_unit, masks)
        _add_word(columns, first_unit, masks, tables, sums, sizes)


@compiled
def _add_words(columns: Floats, masks: Words, tables: Floats, sums: Floats, sizes: Counts) -> None:
    for word in range(len(masks)):
        _add_word(columns, 64 * word, masks[word], tables, sums, sizes)


@compiled
def _add_word(columns: Floats, first_unit: int, masks: Words, tables: Floats, sums: Floats, sizes: Counts) -> None:
    for layer in range(len(masks)):
        counted, picks = sizes[layer], masks[layer]
        for replicate in range(len(counted)):
            counted[replicate] += count_bits(picks[replicate])
    for first in range(0, len(columns), _TOGETHER):
        values = columns[first : first + _TOGETHER, first_unit : first_unit + 64]
        if not values.any():
            continue
        if len(values) == len(SINGLE):
            _add_group(values, SINGLE, first, masks, tables, sums)
        elif HAS_AVX512 or len(values) == len(NARROW):
            _add_group(values, NARROW, first, masks, tables, sums)
        else:
            _add_group(values, WIDE, first, masks, tables, sums)


@inlined
def _add_group(values: Floats, group: Group, first: int, masks: Words, tables: Floats, sums: Floats) -> None:
    are_equal = not HAS_AVX512 and _are_equal(values)
    if are_equal:
        _tabulate_multiples(values, group, tables)
    else:
        _tabulate(values, group, tables)
    for layer in range(len(masks)):
        totals, picks = sums[layer, first : first + len(group)].reshape(-1), masks[layer, : sums.shape[2]]
        if are_equal:
            for replicate in range(len(picks)):
                held = (count_bits(picks[replicate]),)
                add_vectors(group, totals.ctypes.data, replicate, replicate, tables.ctypes.data, held)
        else:
            _add_picked(totals, group, tables, picks)


@inlined
def _are_equal(values: Floats) -> bool:
    """If all the units are equal, as when many IDs paid one price, a sum depends only on how many are selected."""
    for column, unit in np.ndindex(*values.shape):  # noqa: SIM110  (numba has no generator expressions)
        if values[column, unit] != values[column, 0]:
            return False
    return True


@inlined
def _tabulate_multiples(values: Floats, group: Group, tables: Floats) -> None:
    for count, column in np.ndindex(65, len(values)):
        tables[count * len(group) + column] = count * values[column, 0]


@inlined
def _tabulate(values: Floats, group: Group, tables: Floats) -> None:
    """With AVX-512 each column has its own tables. Elsewhere an entry holds the group's columns side by side."""
    address = tables.ctypes.data
    # The empty subset's entry must be zero, and a group of another length may have overwritten it.
    for table in range(0 if HAS_AVX512 else _TABLES):
        tables[table * _TABLE_SIZE * len(group) :][: len(group)] = 0
    for unit in range(values.shape[1]):
        table, subsets = unit // _TABLE_UNITS * _TABLE_SIZE, 1 << (unit % _TABLE_UNITS)
        if HAS_AVX512:
            for column in range(len(values)):
                first, value = column * _TABLES * _TABLE_SIZE + table, values[column, unit]
                for subset in range(first, first + subsets):
                    tables[np.uint64(subset + subsets)] = tables[np.uint64(subset)] + value
        else:
            for column in range(len(group)):
                tables[(table + subsets) * len(group) + column] = values[column, unit] if column < len(values) else 0
            for subset in range(table + 1, table + subsets):
                add_vectors(group, address, subset + subsets, subset, address, (table + subsets,))


@inlined
def _add_picked(sums: Floats, group: Group, tables: Floats, masks: Words) -> None:
    if HAS_AVX512:
        for first in range(0, len(masks), PERMUTED_REPLICATES):
            add_permuted(group, sums[first:].ctypes.data, len(masks), tables.ctypes.data, masks[first:].ctypes.data)
    else:  # Four tables at a time fit in the first-level cache.
        target, low, high = sums.ctypes.data, tables.ctypes.data, tables[BYTES_PER_ADD * 256 * len(group) :].ctypes.data
        for replicate in range(len(masks)):
            add_by_bytes(group, target, replicate, low, masks[replicate])
        for replicate in range(len(masks)):
            add_by_bytes(group, target, replicate, high, masks[replicate] >> np.uint64(8 * BYTES_PER_ADD))

"""The kernel: column sums over masked subsets of units, for many replicates at once.

The sums of all subsets of each few units are tabulated once, and each replicate's mask then picks its entries.
Columns are taken in groups, and a group that is zero for a word's 64 units is skipped.
"""

import numpy as np
from numpy.typing import NDArray

from aavalid.stats.arrays import Counts, Floats, Words
from aavalid.stats.engine.coins import LANES, aligned_zeros, are_empty, flip_word, padded, seeded_lanes
from aavalid.stats.engine.intrinsics import HAS_AVX512, PERMUTED_REPLICATES, add_permuted, add_vectors, count_bits
from aavalid.stats.machine import compiled, inlined

Group = tuple[int, ...]
"""Only its length counts: how many columns are summed together. numba compiles each length apart."""

_TABLE_UNITS = 4 if HAS_AVX512 else 8
_TABLE_SIZE = 1 << _TABLE_UNITS
_TABLES = 64 // _TABLE_UNITS


def nested_sums(columns: Floats, chances: Floats, slots: Counts, replicates: int, rng: np.random.Generator) -> Floats:
    """Flips nested subsets as `nested_masks` does, and adds each one's sums to its slot, without keeping the masks.

    Returns an array of (slot, 1 + column, replicate), whose first column counts the units.
    """
    totals = _Totals(len(columns), slots.max() + 1, padded(replicates))
    masks = aligned_zeros((len(chances), padded(replicates))).view(np.uint64)
    _flip_and_add(np.ascontiguousarray(columns), chances, slots, seeded_lanes(rng), masks, *totals.arrays)
    return totals.by_column()[:, :, :replicates]


def masked_sums(columns: Floats, masks: Words) -> Floats:
    """An array of (layer, 1 + column, replicate), from masks of (word, layer, replicate)."""
    totals = _Totals(len(columns), *masks.shape[1:])
    _add_words(np.ascontiguousarray(columns), np.arange(masks.shape[1]), masks, *totals.arrays)
    return totals.by_column()


class _Totals:
    """The running sums, laid out as this processor's inner loop wants them."""

    def __init__(self, width: int, slots: int, replicates: int) -> None:
        together = 2 if HAS_AVX512 or width <= 2 else 4
        inner = (together, replicates) if HAS_AVX512 else (replicates, together)
        self._width = width
        self._sums = aligned_zeros((slots, -(-width // together), *inner))
        self._sizes = np.zeros((slots, replicates), np.int64)
        self.arrays = (0,) * together, aligned_zeros((together * _TABLES * _TABLE_SIZE,)), self._sums, self._sizes

    def by_column(self) -> Floats:
        slots, replicates = self._sizes.shape
        columns = (self._sums if HAS_AVX512 else self._sums.swapaxes(2, 3)).reshape(slots, -1, replicates)
        return np.concatenate([self._sizes[:, None], columns[:, : self._width]], axis=1)


@compiled
def _flip_and_add(
    columns: Floats,
    chances: Floats,
    slots: Counts,
    lanes: Words,
    masks: Words,
    group: Group,
    tables: Floats,
    sums: Floats,
    sizes: Counts,
) -> None:
    for first_unit in range(0, columns.shape[1], 64):
        flip_word(lanes, chances, columns.shape[1] - first_unit, masks)
        _add_word(columns, first_unit, slots, masks, group, tables, sums, sizes)


@compiled
def _add_words(
    columns: Floats, slots: Counts, masks: Words, group: Group, tables: Floats, sums: Floats, sizes: Counts
) -> None:
    for word in range(len(masks)):
        _add_word(columns, 64 * word, slots, masks[word], group, tables, sums, sizes)


@compiled
def _add_word(
    columns: Floats,
    first_unit: int,
    slots: Counts,
    masks: Words,
    group: Group,
    tables: Floats,
    sums: Floats,
    sizes: Counts,
) -> None:
    layers = len(masks)
    while layers > 1 and _is_empty(masks[layers - 1]):  # Resampling has many layers, most of them empty.
        layers -= 1
    for layer in range(layers):
        counted, picks = sizes[slots[layer]], masks[layer]
        for replicate in range(len(picks)):
            counted[replicate] += count_bits(picks[replicate])
    for place in range(sums.shape[1]):
        values = columns[place * len(group) : (place + 1) * len(group), first_unit : first_unit + 64]
        if values.any():
            _tabulate(values, group, tables)
            for layer in range(layers):
                _add_picked(sums[slots[layer], place].reshape(-1), len(values), group, tables, masks[layer])


@inlined
def _is_empty(masks: Words) -> bool:
    for first in range(0, len(masks), LANES):  # noqa: SIM110  (numba has no generator expressions)
        if not are_empty(masks[first:]):
            return False
    return True


@inlined
def _tabulate(values: Floats, group: Group, tables: Floats) -> None:
    """With AVX-512 each column has its own tables. Elsewhere an entry holds the group's columns side by side."""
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
                add_vectors(group, tables, subset + subsets, subset, tables, (table + subsets,))


@inlined
def _add_picked(sums: Floats, width: int, group: Group, tables: Floats, masks: Words) -> None:
    if HAS_AVX512:
        for first in range(0, len(masks), PERMUTED_REPLICATES):
            if width == 2:  # Two columns share the shifts that make their indices.
                add_permuted(2, sums, first, len(masks), tables, masks[first:])
            else:
                add_permuted(1, sums, first, len(masks), tables, masks[first:])
        return
    picks = masks.view(np.uint8)  # Loading a byte is cheaper than shifting it out of its word.
    if len(group) == 2:
        for replicate in range(len(masks)):
            entries = _entries(picks, replicate, 0) + _entries(picks, replicate, 4)
            add_vectors(group, sums, replicate, replicate, tables, entries)
    else:  # Only four of the wider tables fit in the first-level cache.
        for replicate in range(len(masks)):
            add_vectors(group, sums, replicate, replicate, tables, _entries(picks, replicate, 0))
        for replicate in range(len(masks)):
            add_vectors(group, sums, replicate, replicate, tables, _entries(picks, replicate, 4))


@inlined
def _entries(picks: NDArray[np.uint8], replicate: int, table: int) -> tuple[int, ...]:
    """The entries that a replicate picks from four tables."""
    place, first = 8 * replicate + table, _TABLE_SIZE * table
    return (
        first + picks[np.uint64(place)],
        first + _TABLE_SIZE + picks[np.uint64(place + 1)],
        first + 2 * _TABLE_SIZE + picks[np.uint64(place + 2)],
        first + 3 * _TABLE_SIZE + picks[np.uint64(place + 3)],
    )

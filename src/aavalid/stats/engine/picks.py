"""Sums over small arms, by picking their units at random, so that the cost follows the enrolled and not everyone."""

import numpy as np
from numpy.typing import NDArray

from aavalid.stats.arrays import Counts, Floats, Words
from aavalid.stats.engine.coins import aligned_zeros, sfc64
from aavalid.stats.engine.intrinsics import add_vectors
from aavalid.stats.engine.kernel import Group
from aavalid.stats.machine import compiled


def picked_sums(columns: Floats, sizes: Counts, rng: np.random.Generator) -> Floats:
    """An array of (arm, 1 + column, replicate), for arms of the given sizes that share no unit.

    There are at most 65,536 units, so that a random word gives four picks.
    """
    width, units = columns.shape
    group = (0,) * (2 if width <= 2 else 4)
    padded = -(-width // len(group)) * len(group)
    table, sums = aligned_zeros((units + 1, padded)), aligned_zeros((*sizes.shape, padded))
    table[:units, :width] = columns.T
    taken_in = np.where(np.arange(1 << (units - 1).bit_length()) < units, -1, sizes.shape[1]).astype(np.int32)
    _pick(table, sizes, taken_in, rng.integers(2**64, size=3, dtype=np.uint64), group, sums)
    return np.concatenate([sizes[:, None], sums.swapaxes(1, 2)[:, :width]], axis=1)


@compiled
def _pick(table: Floats, sizes: Counts, taken_in: NDArray[np.int32], seed: Words, group: Group, sums: Floats) -> None:
    """`taken_in` has the last replicate that took each unit. A pick that misses adds the table's last row, of zeros."""
    a, b, c, counter = seed[0], seed[1], seed[2], np.uint64(0)
    groups, nothing, low_bits = table.shape[1] // len(group), len(table) - 1, np.uint64(len(taken_in) - 1)
    rows, totals, picks = table.reshape(-1), sums.reshape(-1), np.empty(4, np.int64)
    for replicate in range(sizes.shape[1]):
        for arm in range(len(sizes)):
            wanted, first = sizes[arm, replicate], (arm * sizes.shape[1] + replicate) * groups
            while wanted:
                word, a, b, c = sfc64(a, b, c, counter)
                counter += np.uint64(1)
                for place in range(4):
                    unit = word >> np.uint64(16 * place) & low_bits
                    last = taken_in[unit]
                    is_taken = (last < replicate) & (wanted > 0)
                    taken_in[unit] = last + is_taken * (replicate - last)
                    picks[place] = groups * (nothing + is_taken * (np.int64(unit) - nothing))
                    wanted -= is_taken
                for each in range(groups):
                    entries = picks[0] + each, picks[1] + each, picks[2] + each, picks[3] + each
                    add_vectors(group, totals, first + each, first + each, rows, entries)

"""Sums over small arms, by picking their units at random, so that the cost follows the enrolled and not everyone."""

import numpy as np

from aavalid.stats.arrays import Counts, Flags, Floats, Words
from aavalid.stats.engine.coins import aligned_zeros, sfc64
from aavalid.stats.engine.intrinsics import add_vectors
from aavalid.stats.engine.kernel import Group
from aavalid.stats.machine import compiled

MAX_UNITS = 2**15  # A random word gives four picks among so many. Among a power of two, few picks miss.


def picked_sums(columns: Floats, sizes: Counts, rng: np.random.Generator) -> Floats:
    """An array of (arm, 1 + column, replicate), for arms of the given sizes that share no unit."""
    width, units = columns.shape
    group = (0,) * (2 if width <= 2 else 4)
    padded = -(-width // len(group)) * len(group)
    table, sums = aligned_zeros((units + 1, padded)), aligned_zeros((*sizes.shape, padded))
    table[:units, :width] = columns.T
    is_taken = np.arange(1 << (units - 1).bit_length()) >= units
    _pick(table, sizes, is_taken, rng.integers(2**64, size=3, dtype=np.uint64), group, sums)
    return np.concatenate([sizes[:, None], sums.swapaxes(1, 2)[:, :width]], axis=1)


@compiled
def _pick(table: Floats, sizes: Counts, is_taken: Flags, seed: Words, group: Group, sums: Floats) -> None:
    """The table ends in a row of zeros, which fills up the last four picks of an arm."""
    a, b, c, counter = seed[0], seed[1], seed[2], np.uint64(0)
    groups, nothing, low_bits = table.shape[1] // len(group), len(table) - 1, np.uint64(len(is_taken) - 1)
    rows, totals, picks = table.reshape(-1), sums.reshape(-1), np.zeros(len(table) + 4, np.uint32)
    for replicate in range(sizes.shape[1]):
        wanted, found = sizes[:, replicate].sum(), 0
        while found < wanted:  # Any picks beyond the wanted ones go unused.
            word, a, b, c = sfc64(a, b, c, counter)
            counter += np.uint64(1)
            for place in range(4):
                unit = word >> np.uint64(16 * place) & low_bits
                if not is_taken[unit]:
                    is_taken[unit], picks[np.uint64(found)] = True, unit
                    found += 1
        for unit in picks[:found]:
            is_taken[unit] = False
        first = 0
        for arm in range(len(sizes)):
            end, place = first + sizes[arm, replicate], (arm * sizes.shape[1] + replicate) * groups
            for each in range(groups):
                for pick in range(first, end, 4):
                    entries = (
                        each + groups * np.int64(picks[np.uint64(pick)]),
                        each + groups * (np.int64(picks[np.uint64(pick + 1)]) if pick + 1 < end else nothing),
                        each + groups * (np.int64(picks[np.uint64(pick + 2)]) if pick + 2 < end else nothing),
                        each + groups * (np.int64(picks[np.uint64(pick + 3)]) if pick + 3 < end else nothing),
                    )
                    add_vectors(group, totals, place + each, place + each, rows, entries)
            first = end

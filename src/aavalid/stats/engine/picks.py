"""Sums over small arms, by sampling their units without replacement. The cost depends only on the arms' sizes."""

import numpy as np
from numpy.typing import NDArray

from aavalid.stats.arrays import Counts, Floats, Words
from aavalid.stats.engine.coins import aligned_zeros, sfc64
from aavalid.stats.engine.intrinsics import add_vectors
from aavalid.stats.engine.kernel import NARROW, WIDE, Group
from aavalid.stats.machine import compiled, inlined

Picks = NDArray[np.uint32]

MAX_UNITS = 2**15  # A random word then gives four picks. As it is a power of two, a full block rejects none.
_STEP = 8  # Rows are added eight at a time, because each addition to a total must wait for the previous one.
_TURNS = 255


def picked_sums(columns: Floats, sizes: Counts, rng: np.random.Generator) -> Floats:
    """An array of (arm, 1 + column, replicate), for arms of the given sizes that share no unit."""
    width, units = columns.shape
    group = NARROW if width <= len(NARROW) else WIDE
    padded = -(-width // len(group)) * len(group)
    table, sums = aligned_zeros((units + 1, padded)), aligned_zeros((*sizes.shape, padded))
    table[:units, :width] = columns.T
    _pick(table, sizes, (1 << (units - 1).bit_length()) - 1, rng.integers(2**64, size=3, dtype=np.uint64), group, sums)
    return np.concatenate([sizes[:, None], sums.swapaxes(1, 2)[:, :width]], axis=1)


@compiled
def _pick(table: Floats, sizes: Counts, low_bits: int, seed: Words, group: Group, sums: Floats) -> None:
    """The table's last row is zero. It pads an arm's picks to a multiple of _STEP."""
    a, b, c, counter = seed[0], seed[1], seed[2], np.uint64(0)
    groups, units = table.shape[1] // len(group), len(table) - 1
    rows, totals, picks = table.reshape(-1), sums.reshape(-1), np.zeros(units + _STEP, np.uint32)
    # Each unit records the turn in which it was last picked, so the record is cleared only once in _TURNS replicates.
    # Places beyond the last unit always count as picked.
    last_turns = np.full(low_bits + 1, _TURNS, np.uint8)
    for replicate in range(sizes.shape[1]):
        turn, end, found = np.uint8(1 + replicate % _TURNS), 0, 0
        if turn == 1:
            last_turns[:units] = 0
        for arm in range(len(sizes)):
            end += sizes[arm, replicate]
        while found < end:  # Any picks beyond the wanted ones go unused.
            word, a, b, c = sfc64(a, b, c, counter)
            counter += np.uint64(1)
            for place in range(4):
                unit = word >> np.uint64(16 * place) & np.uint64(low_bits)
                if last_turns[unit] < turn:
                    last_turns[unit], picks[np.uint64(found)] = turn, unit
                    found += 1
        for arm in range(len(sizes) - 1, -1, -1):  # Backwards, since an arm's padding overwrites the next's picks.
            first, place = end - sizes[arm, replicate], (arm * sizes.shape[1] + replicate) * groups
            for step in range(_STEP):
                picks[np.uint64(end + step)] = units
            _add_rows(rows, picks, first, end, groups, group, totals, place)
            end = first


@inlined
def _add_rows(
    rows: Floats, picks: Picks, first: int, end: int, groups: int, group: Group, totals: Floats, place: int
) -> None:
    for each in range(groups):
        for pick in range(first, end, _STEP):
            entries = _four(picks, pick, groups, each) + _four(picks, pick + 4, groups, each)
            add_vectors(group, totals.ctypes.data, place + each, place + each, rows.ctypes.data, entries)


@inlined
def _four(picks: Picks, first: int, groups: int, group: int) -> tuple[np.int64, ...]:
    return (
        group + groups * np.int64(picks[np.uint64(first)]),
        group + groups * np.int64(picks[np.uint64(first + 1)]),
        group + groups * np.int64(picks[np.uint64(first + 2)]),
        group + groups * np.int64(picks[np.uint64(first + 3)]),
    )

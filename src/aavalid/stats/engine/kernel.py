"""The kernel: column sums of nested random subsets of rows, for many splits at once.

A 64-bit mask says which of 64 rows a split holds. The sums of all subsets of each few rows are tabulated once, and
each split's mask then picks its entries. Masks come from SFC64 generators, one per lane, which run as vectors.
"""

import numpy as np

from aavalid.stats.arrays import Counts, Floats, Words
from aavalid.stats.machine import HAS_AVX512, PERMUTED_SPLITS, add_permuted, compiled, count_bits, inlined

LANES = 256
_TABLE_ROWS = 4 if HAS_AVX512 else 8
_TABLE_SIZE = 1 << _TABLE_ROWS
_TABLES = 64 // _TABLE_ROWS
# Offsets into one flat array: with separate arrays the compiler must check for overlap before it uses vectors.
_A, _B, _C, _MASK, _UNDECIDED, _COUNTER = (LANES * row for row in range(6))
_SHARED_DIGITS = 8
_ALL = np.uint64(2**64 - 1)
_NONE = np.uint64(0)


def nested_sums(columns: Floats, chances: Floats, slots: Counts, splits: int, rng: np.random.Generator) -> Floats:
    """Each subset keeps each row of the one before it with its chance, and adds its sums to its slot.

    Returns an array of (slot, 1 + column, split), whose first column counts the rows.
    """
    sums = _aligned_zeros((slots.max() + 1, 1 + len(columns), -(-splits // LANES) * LANES))
    tables = _aligned_zeros((len(columns), _TABLES, _TABLE_SIZE))
    _add_nested_sums(np.ascontiguousarray(columns), chances, slots, seeded_lanes(rng), tables, sums)
    return sums[:, :, :splits]


def seeded_lanes(rng: np.random.Generator) -> Words:
    lanes = _aligned_zeros((_COUNTER + 1,)).view(np.uint64)
    lanes[:_MASK] = rng.integers(0, 2**64, _MASK, dtype=np.uint64)
    return lanes


def _aligned_zeros(shape: tuple[int, ...]) -> Floats:
    """Starts on a cache line, since a vector that straddles two costs double."""
    size = int(np.prod(shape))
    buffer = np.zeros(size + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + size].reshape(shape)


@compiled
def _add_nested_sums(
    columns: Floats, chances: Floats, slots: Counts, lanes: Words, tables: Floats, sums: Floats
) -> None:
    width, rows = columns.shape
    splits = sums.shape[2]
    flat_sums, masks = sums.reshape(-1), lanes[_MASK:_UNDECIDED]
    for first_row in range(0, rows, 64):
        _tabulate(columns, first_row, tables)
        present = _ALL >> np.uint64(max(0, first_row + 64 - rows))
        for first_split in range(0, splits, LANES):
            for lane in range(LANES):
                lanes[_MASK + lane] = present
            for subset in range(len(chances)):
                thin_masks(lanes, chances[subset])
                if subset and _are_empty(masks):
                    break
                first = slots[subset] * (1 + width) * splits + first_split
                for lane in range(LANES):
                    flat_sums[np.uint64(first + lane)] += count_bits(lanes[_MASK + lane])
                _add_picked(flat_sums, first + splits, splits, tables, masks)


@inlined
def _tabulate(columns: Floats, first_row: int, tables: Floats) -> None:
    for column in range(columns.shape[0]):
        for offset in range(min(64, columns.shape[1] - first_row)):
            table, subsets = offset // _TABLE_ROWS, 1 << (offset % _TABLE_ROWS)
            value = columns[column, first_row + offset]
            for subset in range(subsets):
                tables[column, table, np.uint64(subsets + subset)] = tables[column, table, np.uint64(subset)] + value


@inlined
def _add_picked(sums: Floats, first: int, stride: int, tables: Floats, masks: Words) -> None:
    """Each column's sums start at first + column * stride."""
    width, entries = len(tables), tables.reshape(-1)
    if HAS_AVX512:
        for column in range(0, width, 2):  # Two columns share the shifts that make their indices.
            for lane in range(0, LANES, PERMUTED_SPLITS):
                place, table = first + column * stride + lane, entries[column * _TABLES * _TABLE_SIZE :]
                if column + 1 < width:
                    add_permuted(2, sums, place, stride, table, masks[lane:])
                else:
                    add_permuted(1, sums, place, stride, table, masks[lane:])
    else:
        for column in range(width):
            for lane in range(LANES):
                total = 0.0
                for byte in range(_TABLES):
                    entry = (masks[lane] >> np.uint64(8 * byte)) & np.uint64(255)
                    total += entries[np.uint64((column * _TABLES + byte) * _TABLE_SIZE) + entry]
                sums[np.uint64(first + column * stride + lane)] += total


@inlined
def thin_masks(lanes: Words, chance: float) -> None:
    """Keeps each set bit with `chance`, to 72 binary digits: each compares a uniform number of its own with it."""
    if chance == 0.5:
        counter = lanes[_COUNTER]
        for lane in range(LANES):
            word, lanes[_A + lane], lanes[_B + lane], lanes[_C + lane] = _sfc64(
                lanes[_A + lane], lanes[_B + lane], lanes[_C + lane], counter
            )
            lanes[_MASK + lane] &= word
        lanes[_COUNTER] += np.uint64(1)
    elif chance < 1:
        digits = int(chance * 2**_SHARED_DIGITS)
        rest = np.uint64((chance * 2**_SHARED_DIGITS - digits) * 2.0**64)
        undecided = _compare(lanes, digits, _SHARED_DIGITS, rest, 2)
        while undecided:
            undecided = _compare(lanes, 0, 0, rest, 1)


@inlined
def _compare(lanes: Words, digits: int, places: int, rest: np.uint64, ties: int) -> bool:
    """A mask's bits take the first digits together, a word for each. The few that tie then take a word each.

    With no places, it goes on with the ties that are left. Says whether there are still any.
    """
    counter, any_undecided = lanes[_COUNTER], _NONE
    for lane in range(LANES):
        a, b, c = lanes[_A + lane], lanes[_B + lane], lanes[_C + lane]
        mask, undecided = (_NONE, lanes[_MASK + lane]) if places else (lanes[_MASK + lane], lanes[_UNDECIDED + lane])
        for place in range(places):
            digit = np.uint64(-(digits >> (places - 1 - place) & 1))
            word, a, b, c = _sfc64(a, b, c, counter + np.uint64(place))
            mask |= undecided & word & digit
            undecided &= word ^ digit
        for tie in range(ties):
            word, a, b, c = _sfc64(a, b, c, counter + np.uint64(places + tie))
            others = undecided & (undecided - np.uint64(1))
            mask |= undecided ^ others if word < rest else _NONE
            undecided = others
        lanes[_A + lane], lanes[_B + lane], lanes[_C + lane] = a, b, c
        lanes[_MASK + lane], lanes[_UNDECIDED + lane] = mask, undecided
        any_undecided |= undecided
    lanes[_COUNTER] += np.uint64(places + ties)
    return bool(any_undecided)


@inlined
def _are_empty(masks: Words) -> bool:
    bits = _NONE
    for lane in range(LANES):
        bits |= masks[lane]
    return not bits


@inlined
def _sfc64(a: np.uint64, b: np.uint64, c: np.uint64, counter: np.uint64) -> tuple[np.uint64, ...]:
    """One step of Doty-Humphrey's Small Fast Chaotic generator: the output, then the new state."""
    word = a + b + counter
    return word, b ^ (b >> np.uint64(11)), c + (c << np.uint64(3)), ((c << np.uint64(24)) | (c >> np.uint64(40))) + word

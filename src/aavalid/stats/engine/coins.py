"""Coin flips for many replicates at once. Each bit of a 64-bit mask (a word) says whether a unit is selected.

Masks come from 256 SFC64 generators, called lanes, whose steps the compiler vectorises.
"""

import math

import numpy as np

from aavalid.stats.arrays import Floats, Words
from aavalid.stats.machine import compiled, inlined

LANES = 256
# Offsets into one flat array: with separate arrays the compiler must check for overlap before it uses vectors.
_A, _B, _C, _MASK, _UNDECIDED, _COUNTER = (LANES * row for row in range(6))
_FAIR_LANES = 64
_SHARED_DIGITS = 8
_ALL = np.uint64(2**64 - 1)
_NONE = np.uint64(0)


def nested_masks(units: int, chances: Floats, replicates: int, rng: np.random.Generator) -> Words:
    """An array of (word, layer, replicate). A layer is a random subset of the previous one, with its own chance."""
    masks = np.empty((-(-units // 64), len(chances), padded(replicates)), np.uint64)
    _flip_words(seeded_lanes(rng), chances, units, masks)
    return masks


def padded(replicates: int) -> int:
    return -(-replicates // LANES) * LANES


def seeded_lanes(rng: np.random.Generator) -> Words:
    lanes = aligned_zeros((_COUNTER + 1,)).view(np.uint64)
    lanes[:_MASK] = rng.integers(0, 2**64, _MASK, dtype=np.uint64)
    return lanes


def aligned_zeros(shape: tuple[int, ...]) -> Floats:
    """The array starts on a cache line, because a vector that spans two lines takes twice as long to load."""
    size = math.prod(shape)
    buffer = np.zeros(size + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + size].reshape(shape)


@compiled
def _flip_words(lanes: Words, chances: Floats, units: int, masks: Words) -> None:
    for word in range(len(masks)):
        flip_word(lanes, chances, units - 64 * word, masks[word])


@compiled
def flip_word(lanes: Words, chances: Floats, units: int, masks: Words) -> None:
    """Fills masks of (layer, replicate) for up to 64 units."""
    present, current = _ALL >> np.uint64(max(0, 64 - units)), lanes[_MASK:_UNDECIDED]
    for layer, chance in enumerate(chances):
        own, outer = masks[layer], masks[max(0, layer - 1)]
        if chance == 0.5:
            _flip_fair(lanes, present, own)
            for replicate in range(len(own) if layer else 0):
                own[replicate] &= outer[replicate]
            continue
        for first in range(0, len(own), LANES):
            source, target, everyone = outer[first:], own[first:], _NONE if layer else _ALL
            for lane in range(LANES):
                current[lane] = (source[lane] | everyone) & present
            if chance < 1:
                _thin(lanes, chance)
            for lane in range(LANES):
                target[lane] = current[lane]


@inlined
def _flip_fair(lanes: Words, present: np.uint64, masks: Words) -> None:
    """Uses 64 lanes for four steps each, because loading and storing a lane's state costs more than a step."""
    for first in range(0, len(masks), LANES):
        counter, tile = lanes[_COUNTER], masks[first:]
        for lane in range(_FAIR_LANES):
            a, b, c = lanes[_A + lane], lanes[_B + lane], lanes[_C + lane]
            for turn in range(LANES // _FAIR_LANES):
                word, a, b, c = sfc64(a, b, c, counter + np.uint64(turn))
                tile[lane + turn * _FAIR_LANES] = word & present
            lanes[_A + lane], lanes[_B + lane], lanes[_C + lane] = a, b, c
        lanes[_COUNTER] += np.uint64(LANES // _FAIR_LANES)


@inlined
def _thin(lanes: Words, chance: float) -> None:
    """Keeps each set bit with `chance`, to 72 binary digits: each bit's uniform number is compared with it."""
    digits = int(chance * 2**_SHARED_DIGITS)
    rest = np.uint64((chance * 2**_SHARED_DIGITS - digits) * 2.0**64)
    undecided = _compare(lanes, digits, _SHARED_DIGITS, rest, 2)
    while undecided:
        undecided = _compare(lanes, 0, 0, rest, 1)


@inlined
def _compare(lanes: Words, digits: int, places: int, rest: np.uint64, ties: int) -> bool:
    """Compares each unit's uniform number with the chance, one binary digit at a time. Returns whether ties remain.

    One random word decides, for all 64 units, whether their next digit equals that of the chance. A unit is kept if
    the first digit that differs is one where the chance has a 1. So the units that are still tied have their mask bit
    toggled wherever the chance's digits change. The few that tie on all `places` digits get a random word each, which
    is compared with `rest`, for up to `ties` units per lane. With places=0, it continues an earlier call's ties.
    """
    counter, any_undecided = lanes[_COUNTER], _NONE
    for lane in range(LANES):
        a, b, c = lanes[_A + lane], lanes[_B + lane], lanes[_C + lane]
        mask, undecided = (_NONE, lanes[_MASK + lane]) if places else (lanes[_MASK + lane], lanes[_UNDECIDED + lane])
        for place in range(places):
            mask ^= undecided & np.uint64(-((digits ^ digits >> 1) >> (places - 1 - place) & 1))
            word, a, b, c = sfc64(a, b, c, counter + np.uint64(place))
            undecided &= word
        mask ^= undecided & np.uint64(-(digits & 1))
        for tie in range(ties):
            word, a, b, c = sfc64(a, b, c, counter + np.uint64(places + tie))
            others = undecided & (undecided - np.uint64(1))
            mask |= undecided ^ others if word < rest else _NONE
            undecided = others
        lanes[_A + lane], lanes[_B + lane], lanes[_C + lane] = a, b, c
        lanes[_MASK + lane], lanes[_UNDECIDED + lane] = mask, undecided
        any_undecided |= undecided
    lanes[_COUNTER] += np.uint64(places + ties)
    return bool(any_undecided)


@inlined
def bits_between(word: int, first: int, end: int) -> np.uint64:
    """The bits of a word that stand for the units from `first` up to `end`."""
    return _ALL << np.uint64(max(0, first - 64 * word)) & _ALL >> np.uint64(max(0, 64 * word + 64 - end))


@inlined
def sfc64(a: np.uint64, b: np.uint64, c: np.uint64, counter: np.uint64) -> tuple[np.uint64, ...]:
    """One step of Doty-Humphrey's Small Fast Chaotic generator: the output, then the new state."""
    word = a + b + counter
    return word, b ^ (b >> np.uint64(11)), c + (c << np.uint64(3)), ((c << np.uint64(24)) | (c >> np.uint64(40))) + word


@inlined
def uniform(word: np.uint64) -> float:
    return float(np.int64(word >> np.uint64(11))) * 2.0**-53

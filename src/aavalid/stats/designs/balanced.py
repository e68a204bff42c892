"""Each arm gets its exact share of each stratum. Units that are left over are assigned at random.

Coins are flipped first, and then units picked at random change arms until the count is right. No step prefers one
unit to another, so every assignment with that count is equally likely.
"""

import math
from functools import cached_property

import numpy as np

from aavalid.stats.arrays import Counts, Flags, Floats, Words
from aavalid.stats.designs.assignments import Assignments, Flipped, chances_of, nested_shares
from aavalid.stats.designs.base import Allocation, Design, Units
from aavalid.stats.designs.listed import Enumerated, count_assignments
from aavalid.stats.engine.coins import bits_between, nested_masks, sfc64, uniform
from aavalid.stats.engine.intrinsics import count_bits
from aavalid.stats.engine.seeds import Batch, generator
from aavalid.stats.machine import compiled, inlined

_FLIPS_PER_PICK = 300
_ONE, _LAST_BIT, _ALL = np.uint64(1), np.uint64(63), np.uint64(2**64 - 1)


class Balanced(Design):
    """Above the data's size, it assigns from whole copies of the data."""

    redraws_gaps = True

    def __init__(self, units: Units, allocation: Allocation) -> None:
        super().__init__(units, allocation)
        copies = math.ceil(allocation.scale - 1e-9)
        self._flipped = Flipped(units.counts * copies)
        shares = nested_shares(allocation.shares) / copies
        self._shares = shares[int(math.isclose(shares[0], 1, rel_tol=1e-12)) :]

    def draw(self, batch: Batch) -> Assignments:
        rng, units = generator(batch.seed), self._flipped.units
        masks = nested_masks(units, chances_of(self._shares), batch.size, rng)
        _balance(masks, batch.size, *self._picked_strata, self._shares, rng.integers(2**64, size=3, dtype="u8"))
        if self._is_halved_pair.any():
            _oppose(masks, self._firsts_of_pairs)
        return Assignments(self._flipped, masks, np.empty((len(self.allocation.shares), 0, batch.size), np.int64))

    def enumerated(self, most: int) -> Design:
        count, are_equally_likely = self._assignments
        if count > most or not are_equally_likely or self.allocation.resampled:
            return self
        return Enumerated(self.units, self.allocation, self._stratum_sizes, self._shares)

    def possible_assignments(self) -> float:
        return self._assignments[0]

    def cost(self) -> float:
        picks = np.sqrt(self._stratum_sizes[~self._is_halved_pair]).sum()
        return float(len(self._shares) * (2 * self._flipped.units + _FLIPS_PER_PICK * picks))

    def replicates_per_draw(self) -> int:
        return self._fitting(self._flipped.units, 0)

    @cached_property
    def _stratum_sizes(self) -> Counts:
        strata = self.units.strata
        firsts = [0] if strata is None else np.flatnonzero(np.diff(strata, prepend=-1))
        return np.add.reduceat(self._flipped.per_row, firsts)

    @cached_property
    def _is_halved_pair(self) -> Flags:
        """Which strata are pairs split 50/50. One coin assigns both units, so they need no picks."""
        return np.asarray((self._stratum_sizes == 2) & (self._shares.tolist() == [0.5]))

    @cached_property
    def _picked_strata(self) -> tuple[Counts, Counts]:
        """Where each of the other strata starts and ends."""
        ends, others = np.cumsum(self._stratum_sizes), ~self._is_halved_pair
        return (ends - self._stratum_sizes)[others], ends[others]

    @cached_property
    def _firsts_of_pairs(self) -> Words:
        is_first = np.zeros(64 * math.ceil(self._flipped.units / 64), bool)
        is_first[np.cumsum(self._stratum_sizes)[self._is_halved_pair] - 2] = True
        return np.packbits(is_first, bitorder="little").view("<u8")

    @cached_property
    def _assignments(self) -> tuple[float, bool]:
        return count_assignments(self._stratum_sizes, self._shares)


@compiled
def _balance(masks: Words, replicates: int, firsts: Counts, ends: Counts, shares: Floats, seed: Words) -> None:
    """Corrects each layer's count, outermost first. A unit that joins a layer is not yet in the inner ones."""
    a, b, c, counter = seed[0], seed[1], seed[2], _ONE
    held, lots = np.zeros(replicates, np.int64), np.zeros(replicates)
    for stratum, first in enumerate(firsts):
        end, size = ends[stratum], ends[stratum] - first
        for replicate in range(replicates):
            word, a, b, c = sfc64(a, b, c, counter)
            counter += _ONE
            lots[replicate] = uniform(word)
        for layer in range(len(shares)):
            _count(masks, layer, first, end, held)
            share = round(size * shares[layer], 7)  # Otherwise 2.9999999 would be truncated to 2.
            for replicate in range(replicates):
                surplus = held[replicate] - int(share + lots[replicate])
                while surplus:
                    word, a, b, c = sfc64(a, b, c, counter)
                    counter += _ONE
                    surplus = _move(masks, layer, replicate, first + int(size * uniform(word)), surplus)


@inlined
def _move(masks: Words, layer: int, replicate: int, unit: int, surplus: int) -> int:
    """Moves the unit out of the layer or into it, if that reduces the surplus. Returns the new surplus."""
    word, place = np.uint64(unit) >> np.uint64(6), np.uint64(unit) & np.uint64(63)
    mask = masks[word, layer, replicate]
    movable = mask if surplus > 0 else ~mask & (masks[word, layer - 1, replicate] if layer else _ALL)
    moves = movable >> place & _ONE
    masks[word, layer, replicate] = mask ^ moves << place
    return surplus - int(moves) if surplus > 0 else surplus + int(moves)


@inlined
def _count(masks: Words, layer: int, first: int, end: int, held: Counts) -> None:
    """Counts a stratum's units in a layer, after dropping those that have left the layer before it."""
    held[:] = 0
    for word in range(first // 64, (end + 63) // 64):
        inside = bits_between(word, first, end)
        own, outer = masks[word, layer], masks[word, max(0, layer - 1)]
        if layer:
            for replicate in range(len(held)):
                own[replicate] &= outer[replicate] | ~inside
        for replicate in range(len(held)):
            held[replicate] += count_bits(own[replicate] & inside)


@compiled
def _oppose(masks: Words, firsts: Words) -> None:
    """`firsts` has a bit for each pair's first unit. The second unit gets the opposite of the first one's coin."""
    for word in range(len(masks)):
        own, before = masks[word, 0], masks[max(0, word - 1), 0]
        inside, across = firsts[word], firsts[word - 1] >> _LAST_BIT if word else np.uint64(0)
        for replicate in range(len(own)):
            own[replicate] ^= ~(own[replicate] ^ own[replicate] << _ONE) & inside << _ONE
        for replicate in range(len(own) if across else 0):
            own[replicate] ^= ~(own[replicate] ^ before[replicate] >> _LAST_BIT) & _ONE

"""Poisson weights by inversion. A table indexed by 12 random bits gives nearly all; the rest draw more bits."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from aavalid.stats.arrays import Counts, Floats, Positions, Words
from aavalid.stats.engine.coins import sfc64, uniform
from aavalid.stats.engine.weighted import ROWS_PER_ADD, add_weighted, padded_table
from aavalid.stats.machine import compiled, inlined

_BITS = 12
_CELLS, _PER_WORD = 1 << _BITS, 64 // _BITS
LARGEST_MEAN = 10_000  # Above this mean, most cells span several weights and the table no longer helps.
_FEWEST_DRAWS = 10_000  # For fewer draws, NumPy is quicker than building a table.
_REPLICATES_PER_STEP = 512

Weights = NDArray[np.int32]


class _Table(NamedTuple):
    cells: Weights
    """The weight for each cell of the unit interval. A cell that spans several holds ~smallest, which is negative."""
    at_most: Floats
    """The distribution function, from zero."""


def poisson_counts(means: Floats, replicates: int, rng: np.random.Generator) -> Counts:
    """An array of (row, replicate)."""
    counts, is_left = np.empty((len(means), replicates), np.int64), np.ones(len(means), bool)
    distinct, rows = np.unique(means, return_counts=True)
    for mean in distinct[(distinct <= LARGEST_MEAN) & (rows * replicates >= _FEWEST_DRAWS)]:
        _fill_rows(own := np.flatnonzero(means == mean), *_table(mean), _seeded(rng), counts)
        is_left[own] = False
    counts[is_left] = rng.poisson(means[is_left, None], (is_left.sum(), replicates))
    return counts


def poisson_sums(columns: Floats, mean: float, replicates: int, rng: np.random.Generator) -> Floats:
    """An array of (1 + column, replicate), whose first column adds up the weights."""
    table = padded_table(columns)
    sums = np.zeros((len(table), replicates))
    _draw_and_add(table, *_table(mean), _seeded(rng), sums)
    return sums


@lru_cache(maxsize=64)
def _table(mean: float) -> _Table:
    at_most = special.pdtr(np.arange(mean + 12 * math.sqrt(mean) + 30), mean).astype(float)
    at_most[-1] = np.inf
    edges = np.arange(_CELLS + 1) / _CELLS
    least, most = np.searchsorted(at_most, edges[:-1], "right"), np.searchsorted(at_most, edges[1:], "left")
    return _Table(np.where(least == most, least, ~least).astype(np.int32), at_most)


def _seeded(rng: np.random.Generator) -> Words:
    return rng.integers(2**64, size=4, dtype=np.uint64)


@compiled
def _fill_rows(rows: Positions, cells: Weights, at_most: Floats, state: Words, counts: Counts) -> None:
    weights = np.empty(counts.shape[1] + _PER_WORD, np.int32)
    for row in rows:
        _draw(cells, at_most, state, weights)
        for replicate in range(counts.shape[1]):
            counts[row, replicate] = weights[replicate]


@compiled
def _draw_and_add(table: Floats, cells: Weights, at_most: Floats, state: Words, sums: Floats) -> None:
    """Works on a few units and replicates at a time, so that the weights and sums stay in cache."""
    for first in range(0, sums.shape[1], _REPLICATES_PER_STEP):
        length = min(_REPLICATES_PER_STEP, sums.shape[1] - first)
        weights = np.empty(ROWS_PER_ADD * length + _PER_WORD, np.int32)
        by_unit = weights[: ROWS_PER_ADD * length].reshape(ROWS_PER_ADD, length)
        for unit in range(0, table.shape[1], ROWS_PER_ADD):
            _draw(cells, at_most, state, weights)
            add_weighted(table, unit, by_unit, sums, first)  # type: ignore[arg-type]


@inlined
def _draw(cells: Weights, at_most: Floats, state: Words, weights: Weights) -> None:
    """Fills `weights` in steps of _PER_WORD, so callers add that many spare places."""
    a, b, c, counter = state[0], state[1], state[2], state[3]
    for step in range(len(weights) // _PER_WORD):
        word, a, b, c = sfc64(a, b, c, counter)
        counter += np.uint64(1)
        for place in range(_PER_WORD):
            cell = word >> np.uint64(_BITS * place) & np.uint64(_CELLS - 1)
            weight = cells[cell]
            if weight < 0:
                more, a, b, c = sfc64(a, b, c, counter)
                counter += np.uint64(1)
                weight, number = np.int32(~weight), (np.int64(cell) + uniform(more)) / _CELLS
                while at_most[np.uint64(weight)] <= number:
                    weight = np.int32(weight + 1)
            weights[np.uint64(_PER_WORD * step + place)] = weight
    state[0], state[1], state[2], state[3] = a, b, c, counter

"""How IDs reach the two arms in each split, and each arm's column sums."""

import math
import operator
from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy import special

from aavalid.stats.arrays import Counts, Floats, Rows
from aavalid.stats.designs.base import Columns, Design
from aavalid.stats.engine.kernel import nested_sums
from aavalid.stats.engine.seeds import Batch, Seed, generator
from aavalid.stats.machine import map_on_threads

# Blocks have their own seeds, and sizes that the data alone sets, so that threads change nothing.
_ROWS_PER_BLOCK = (8_192, 65_536)
_GROUPS_PER_BLOCK = 16
# One binomial draw costs as much as about this many coin flips in the kernel.
_FLIPS_PER_DRAW = 1_000


class Coin(Design):
    def arm_sums(self, columns: Columns, batch: Batch) -> Floats:
        return _arm_sums(columns, self.units.counts, self, batch.size, batch.seed)

    def draw_counts(self, counts: Counts, splits: int, rng: np.random.Generator) -> tuple[Counts, Counts]:
        """How many of each row's IDs are in control and in treatment, as arrays of (row, split)."""
        counts, shape = counts[:, None], (len(counts), splits)
        if self.allocation.resampled:
            return rng.poisson(counts * self.allocation.control, shape), rng.poisson(
                counts * self.allocation.treatment, shape
            )
        if (counts == 1).all():
            coins = rng.random(shape)
            treated = coins < self.allocation.treatment
            return ((coins < self.allocation.enrolled) ^ treated).astype(np.int64), treated.astype(np.int64)
        treatment = rng.binomial(counts, self.allocation.treatment, shape)
        if self.allocation.takes_everyone:
            return counts - treatment, treatment
        return rng.binomial(counts - treatment, self.allocation.control / (1 - self.allocation.treatment)), treatment

    def flips_per_id(self) -> float:
        """Roughly what an ID costs the kernel, where a fair coin costs 1."""
        if self.allocation.resampled:
            return 2 * (self.allocation.enrolled + 6 * math.sqrt(self.allocation.enrolled) + 2)
        return (1 if self.allocation.control == self.allocation.treatment else 2) + (
            0 if self.allocation.takes_everyone else 2
        )

    def cost(self) -> float:
        return float(np.minimum(self.units.counts * self.flips_per_id(), 3 * _FLIPS_PER_DRAW).sum())


def _arm_sums(columns: Callable[[Rows], Floats], counts: Counts, assignment: Coin, splits: int, seed: Seed) -> Floats:
    """An array of (arm, 1 + column, split), with control first, whose first column counts the IDs.

    Each block asks for the columns of its own rows, so that they are made in parallel and never held whole.
    """
    groups, repeats = np.empty(0, np.intp), None
    smallest_group = _FLIPS_PER_DRAW / max(1, assignment.flips_per_id() / 3)
    if counts.max() > 1 or smallest_group <= 1:
        is_group = counts >= smallest_group
        groups, repeats = np.flatnonzero(is_group), np.repeat(np.arange(len(counts)), np.where(is_group, 0, counts))

    def block_sums(block: tuple[bool, slice]) -> Floats:
        is_drawn, part = block
        rng = generator(seed, is_drawn, part.start)
        if not is_drawn:
            return _flipped_sums(columns(part if repeats is None else repeats[part]), assignment, splits, rng)
        weights = np.vstack([np.ones(len(groups[part])), columns(groups[part])])
        arms = assignment.draw_counts(counts[groups[part]], splits, rng)
        return np.stack([np.einsum("cg,gs->cs", weights, arm.astype(float)) for arm in arms])

    blocks = [(False, part) for part in _row_blocks(len(counts if repeats is None else repeats))]
    blocks += [(True, slice(first, first + _GROUPS_PER_BLOCK)) for first in range(0, len(groups), _GROUPS_PER_BLOCK)]
    return reduce(operator.iadd, map_on_threads(block_sums, blocks))


def _row_blocks(rows: int) -> list[slice]:
    """An even number of equal blocks, so that threads finish together."""
    pairs = max(1, math.ceil(rows / (2 * _ROWS_PER_BLOCK[1])))
    size = max(_ROWS_PER_BLOCK[0], 64 * math.ceil(rows / (2 * pairs) / 64))
    return [slice(first, first + size) for first in range(0, rows, size)]


def _flipped_sums(rows: Floats, assignment: Coin, splits: int, rng: np.random.Generator) -> Floats:
    if assignment.allocation.resampled:
        chances = [_poisson_steps(mean) for mean in (assignment.allocation.control, assignment.allocation.treatment)]
        return np.concatenate([nested_sums(rows, arm, np.zeros(len(arm), np.int64), splits, rng) for arm in chances])
    share = assignment.allocation.treatment / assignment.allocation.enrolled
    if assignment.allocation.takes_everyone:
        (treatment,) = nested_sums(rows, np.array([share]), np.arange(1), splits, rng)
        enrolled = np.append(rows.shape[1], rows.sum(axis=1))[:, None]
    else:
        enrolled, treatment = nested_sums(
            rows, np.array([assignment.allocation.enrolled, share]), np.arange(2), splits, rng
        )
    return np.stack([enrolled - treatment, treatment])


def _poisson_steps(mean: float) -> Floats:
    """P(weight > k | weight >= k) for each k: a Poisson weight is the number of nested subsets that hold the row."""
    above = special.pdtrc(np.arange(mean + 12 * math.sqrt(mean) + 30), mean)
    above = above[above > 1e-20]
    return np.asarray(above / np.append(1, above[:-1]))

"""A real experiment's arms, shuffled many times. Every test of a scorecard sees the same shuffles."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from aavalid.stats.arrays import Counts, Flags, Floats, Positions, Words
from aavalid.stats.designs.assignments import Assignments, Flipped
from aavalid.stats.designs.balanced import Balanced
from aavalid.stats.designs.base import Allocation, Design, Units
from aavalid.stats.engine.coins import padded
from aavalid.stats.engine.seeds import Batch, Seed
from aavalid.stats.limits import Effect
from aavalid.stats.machine import compiled, thread_count
from aavalid.stats.methods.base import Estimates, Test
from aavalid.stats.rules.base import Rule, first_calls

_MOST_ENUMERATED_UNITS = 64  # More units have few assignments only if an arm is tiny, and listing those is slow.


@dataclass(frozen=True)
class RealArms:
    """The arm that each unit had, with control as 0, and what a shuffle must keep."""

    codes: Counts
    count: int
    clusters: Positions | None = None
    """Units with the same number move together. They must share an arm."""
    strata: Counts | None = None
    """In ascending order. Each stratum is divided by `stratum_shares`."""
    stratum_shares: tuple[float, ...] | None = None

    def of_pair(self, units: Positions, treatment: int) -> "RealArms":
        """Some units of control and of one treatment, as an experiment of their own."""
        planned = self.stratum_shares and (self.stratum_shares[0], self.stratum_shares[treatment])
        return RealArms(
            (self.codes[units] > 0).astype(np.int64),
            2,
            None if self.clusters is None else self.clusters[units],
            None if self.strata is None else self.strata[units],
            planned and (planned[0] / sum(planned), planned[1] / sum(planned)),
        )


@dataclass(frozen=True)
class UnitTest:
    """A metric's test, whose data has one row for each of `units`."""

    test: Test
    rule: Rule
    effect: Effect
    units: Positions


@dataclass(frozen=True)
class Redrawn:
    """One treatment against control, in each shuffle."""

    p_values: Floats
    """The smallest over the looks. It is NaN where the test is undefined."""
    calls: Floats
    """The first significant result over the looks: 1 for a win, -1 for a loss, and 0 if there is none."""
    is_exhaustive: bool
    """The shuffles are all the possible assignments, so the real one is among them."""


def real_estimates(test: UnitTest, arms: RealArms, treatment: int, effect: Effect) -> Estimates:
    """The test on the arms that the units really had, by the same arithmetic as on a shuffle."""
    codes = arms.codes[test.units, None]
    masks = np.stack([_packed((codes == 0) | (codes == treatment)), _packed(codes == treatment)], axis=1)
    design = _Given(test.test.data.units, arms, treatment, masks, 1)
    return test.test.simulate(design, Batch(1, (0,))).estimates(0.0, effect)


def redraw(tests: Sequence[UnitTest], arms: RealArms, replicates: int, seed: Seed) -> list[list[Redrawn]]:
    """For each test, each treatment's results. Shuffles keep the arms' sizes, and are listed in full if few."""
    shuffler = _Shuffler(arms, replicates)
    most = min(shuffler.design.replicates_per_draw(), *(each.test.batch_size(shuffler.design) for each in tests))
    parts = []
    with ThreadPoolExecutor(thread_count()) as pool:
        for batch in Batch(shuffler.design.exhaustive or replicates, seed).parts(most):
            parts.append(list(pool.map(partial(_decide, shuffler, shuffler.draw(batch), batch), tests)))
    is_exhaustive = shuffler.design.exhaustive is not None
    joined = (np.concatenate(of_test, axis=-1) for of_test in zip(*parts, strict=True))
    return [[Redrawn(p_values, calls, is_exhaustive) for p_values, calls in each] for each in joined]


def _decide(shuffler: "_Shuffler", drawn: Words, batch: Batch, test: UnitTest) -> Floats:
    """An array of (treatment, p-value or first call, replicate)."""
    found = []
    for treatment, masks in enumerate(shuffler.comparisons(drawn, test.units), start=1):
        design = _Given(test.test.data.units, shuffler.arms, treatment, masks, batch.size)
        decisions = test.rule.decide(test.test.simulate(design, batch).estimates(0.0, test.effect))
        found.append([decisions.p_values, first_calls(decisions.calls)])
    return np.array(found, float)


class _Shuffler:
    """Draws a bit for each unit, or for each cluster where units move together."""

    def __init__(self, arms: RealArms, replicates: int) -> None:
        self.arms, codes, strata = arms, arms.codes, arms.strata
        self._bit_of_unit = np.arange(len(codes))
        if arms.clusters is not None:
            _, firsts, self._bit_of_unit = np.unique(arms.clusters, return_index=True, return_inverse=True)
            codes, strata = codes[firsts], None
        shares = tuple(np.bincount(codes, minlength=arms.count) / len(codes))
        if strata is not None and arms.stratum_shares:
            shares = arms.stratum_shares
        self._bits = len(codes)
        self.design: Design = Balanced(Units(np.ones(self._bits, np.int64), strata), Allocation(shares))
        if arms.count == 2 and self._bits <= _MOST_ENUMERATED_UNITS:
            self.design = self.design.enumerated(replicates)

    def draw(self, batch: Batch) -> Words:
        """Nested masks of (word, layer, replicate). The last layer is arm 1; earlier ones add arms 0, 2, 3..."""
        drawn = self.design.draw(batch)
        if self.design.exhaustive:
            return _packed(drawn.counts(np.arange(self._bits))[1] > 0)[:, None]
        return drawn.masks

    def comparisons(self, drawn: Words, units: Positions) -> Iterator[Words]:
        """For each treatment, these units' masks: in either of the two arms (with several treatments), and treated."""
        if self.arms.clusters is not None or len(units) < self._bits:
            drawn = _gathered(drawn, self._bit_of_unit[units])
        if self.arms.count == 2:
            yield drawn
            return
        everyone = _packed(np.ones((len(units), 1), bool))[:, :1]
        layers = [*(drawn[:, layer] for layer in reversed(range(drawn.shape[1]))), everyone]
        control = layers[1] & ~layers[0]
        for treatment in range(1, self.arms.count):
            treated = layers[0] if treatment == 1 else layers[treatment] & ~layers[treatment - 1]
            yield np.stack([control | treated, treated], axis=1)


class _Given(Design):
    """Assignments that were drawn already. Every unit is enrolled, so caps and covariates are fitted on all arms."""

    def __init__(self, units: Units, arms: RealArms, treatment: int, masks: Words, replicates: int) -> None:
        sizes = np.bincount(arms.codes, minlength=arms.count)
        super().__init__(units, Allocation((sizes[0] / sizes.sum(), sizes[treatment] / sizes.sum())))
        self._assignments = Assignments(Flipped(units.counts), masks, np.empty((2, 0, replicates), np.int64))
        self._replicates = replicates

    def draw(self, batch: Batch) -> Assignments:
        assert batch.size == self._replicates
        return self._assignments

    def replicates_per_draw(self) -> int:
        return self._replicates


def _packed(flags: Flags) -> Words:
    """From flags of (unit, replicate) to masks of (word, replicate)."""
    units, replicates = flags.shape
    filled = np.zeros((replicates, -(-units // 64) * 64), bool)
    filled[:, :units] = flags.T
    masks = np.zeros((filled.shape[1] // 64, padded(replicates)), np.uint64)
    masks[:, :replicates] = np.packbits(filled, axis=1, bitorder="little").view("<u8").T
    return masks


@compiled
def _gathered(masks: Words, bits: Positions) -> Words:
    """Masks whose nth unit has the bit `bits[n]` of the given ones."""
    gathered = np.zeros(((len(bits) + 63) // 64, masks.shape[1], masks.shape[2]), np.uint64)
    for unit, bit in enumerate(bits):
        origin, place = np.uint64(bit % 64), np.uint64(unit % 64)
        for layer in range(masks.shape[1]):
            source, target = masks[bit // 64, layer], gathered[unit // 64, layer]
            for replicate in range(len(target)):
                target[replicate] |= (source[replicate] >> origin & np.uint64(1)) << place
    return gathered

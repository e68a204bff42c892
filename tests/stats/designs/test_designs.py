"""Each design's draws against full enumeration. Powers of four as values make each sum spell out its assignment."""

from collections import Counter
from itertools import product
from math import comb, prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from aavalid.errors import DataError
from aavalid.stats.caps import Caps
from aavalid.stats.designs.balanced import Balanced
from aavalid.stats.designs.base import Allocation, Units
from aavalid.stats.designs.coin import Coin
from aavalid.stats.engine.seeds import Batch
from aavalid.stats.methods.rank_sums import rank_sums
from tests.stats.fits import assert_fits


def codes(design, replicates, rows=None):
    """A digit per unit: 0 if it is left out, and else its arm plus one."""
    values = np.zeros(len(design.units.counts))
    rows = range(len(values)) if rows is None else rows
    values[rows] = 4.0 ** np.arange(len(rows))
    sums = design.arm_sums(lambda chosen: values[None, chosen], Batch(replicates, (0,)))
    return (np.arange(1, len(sums) + 1) @ sums[:, 1]).astype(int)


def exact_chances(strata, shares):
    """By brute force: every way to give units arms, weighed by the chance of its counts under a lot per stratum."""
    lots, chances = (np.arange(600) + 0.5) / 600, {}
    sizes, order = np.bincount(strata), [1, 0, *range(2, len(shares))]  # Treatment is innermost.
    layers = np.cumsum(np.array(shares)[order])
    by_stratum = [Counter(map(tuple, np.diff(np.floor(size * layers + lots[:, None]), prepend=0))) for size in sizes]
    for arms in product(range(len(shares) + 1), repeat=len(strata)):
        chance = 1.0
        for stratum, size in enumerate(sizes):
            held = np.bincount(np.array(arms)[np.array(strata) == stratum], minlength=len(shares) + 1)[1:][order]
            ways = prod(comb(size - held[:place].sum(), count) for place, count in enumerate(held))
            chance *= by_stratum[stratum][tuple(held)] / len(lots) / ways
        if chance:
            chances[int(np.array(arms) @ 4 ** np.arange(len(strata)))] = chance
    return chances


CASES = [
    ([0] * 8, (0.5, 0.5), True),
    ([0] * 7, (0.5, 0.5), True),
    ([0] * 7, (0.7, 0.3), False),
    ([0, 0, 1, 1, 2, 2], (0.5, 0.5), True),
    ([0, 1, 1, 2, 2, 2], (0.5, 0.5), True),
    ([0] * 6, (1 / 3, 1 / 6), True),
    ([0, 0, 0, 1, 1, 1], (0.3, 0.2), False),
    ([0] * 6, (1 / 6, 1 / 3, 1 / 6), True),
]


def balanced(strata, shares):
    return Balanced(Units(np.ones(len(strata), int), np.array(strata)), Allocation(shares, sum(shares)))


@pytest.mark.parametrize(("strata", "shares", "are_equally_likely"), CASES)
def test_balanced_assignments_have_their_exact_chances(strata, shares, are_equally_likely):
    design, exact = balanced(strata, shares), exact_chances(strata, shares)
    observed = Counter(codes(design, 60_000).tolist())
    assert set(observed) == set(exact)
    assert_fits(np.array([observed[code] for code in exact]), np.array([*exact.values()]))
    assert design.possible_assignments() == len(exact)
    listed = design.enumerated(10_000)
    assert listed.exhaustive == (len(exact) if are_equally_likely else None)
    if are_equally_likely:
        assert sorted(codes(listed, listed.exhaustive)) == sorted(exact)
    assert design.enumerated(len(exact) - 1) is design


def test_units_in_different_words_of_a_large_stratum_are_hypergeometric():
    design = Balanced(Units(np.ones(261, int), np.repeat([0, 1, 2], [61, 190, 10])), Allocation((0.7, 0.3)))
    digits = codes(design, 100_000, [61, 63, 64, 127, 200, 250])[:, None] // 4 ** np.arange(6) % 4
    treated = np.array([bin(subset).count("1") for subset in range(64)])
    chances = np.array([comb(184, 57 - count) / comb(190, 57) for count in treated])
    assert_fits(np.bincount((digits - 1) @ 2 ** np.arange(6), minlength=64), chances)


def test_pairs_that_straddle_words_are_opposed_and_independent():
    strata = np.repeat(np.arange(101), [3] + [2] * 100)
    treated = balanced(strata, (0.5, 0.5)).draw(Batch(40_000, (0,))).counts(np.arange(len(strata)))[1]
    assert (treated[3::2] + treated[4::2] == 1).all()
    firsts = treated[[3, 61, 63, 65, 127, 191, 201]]
    assert_fits(np.bincount(2 ** np.arange(7) @ firsts, minlength=128), np.full(128, 1 / 128))


@given(
    seed=st.integers(0, 99),
    shares=st.sampled_from([(0.5, 0.5), (0.9, 0.1), (0.1, 0.2), (0.2, 0.1, 0.3), (2.0, 0.5)]),
    kind=st.sampled_from([Balanced, Coin]),
)
def test_sums_counts_and_entries_are_of_one_assignment(seed, shares, kind):
    rng = np.random.default_rng(seed)
    counts, strata = rng.choice([1, 1, 2, 70, 1_500], 90), np.sort(rng.integers(0, 25, 90))
    drawn = kind(Units(counts, strata), Allocation(shares, sum(shares))).draw(Batch(300, (seed,)))
    columns, each = rng.normal(size=(5, 90)) * (np.arange(90) > 40), drawn.counts(np.arange(90))
    expected = np.einsum("cg,agr->acr", np.vstack([np.ones(90), columns]), each)
    np.testing.assert_allclose(drawn.sums(lambda rows: columns[:, rows]), expected, atol=1e-8)
    np.testing.assert_array_equal(drawn.counts(np.array([7, 3]), slice(5, 9)), each[:, [7, 3], 5:9])
    entries, listed = drawn.entries(np.arange(90)), np.zeros_like(each)
    listed[:, entries.rows, entries.replicates] = entries.counts
    np.testing.assert_array_equal(listed, each)
    if kind is Balanced:
        for stratum in np.unique(strata):
            exact = counts[strata == stratum].sum() * np.array(shares)[:, None]
            assert np.abs(each[:, strata == stratum].sum(axis=1) - exact).max() < 1


def test_listed_rows_have_a_coins_chances():
    design, values = Coin(Units(np.ones(5, int)), Allocation((0.1, 0.05, 0.15), 0.3)), 4.0 ** np.arange(5)
    listed, arms = np.array([0, 2, 3]), np.arange(1, 4)

    def spelled(sums, entries):
        digits = values[listed][entries.rows] * (arms @ entries.counts)
        return arms @ sums[:, 0] + np.bincount(entries.replicates, digits, sums.shape[-1])

    found = design.map_listed(spelled, lambda rows: values[None, rows], listed, Batch(300_000, (0,)))
    fates = np.arange(4**5)[:, None] // 4 ** np.arange(5) % 4
    assert_fits(np.bincount(found.astype(int), minlength=4**5), np.array([0.7, 0.1, 0.05, 0.15])[fates].prod(axis=1))


def test_too_many_units_to_draw_one_by_one_are_refused():
    with pytest.raises(DataError, match="limited to 20,000,000 IDs"):
        codes(Balanced(Units(np.array([10**9])), Allocation((0.5, 0.5))), 100)


@given(seed=st.integers(0, 99), shares=st.sampled_from([(0.1, 0.2), (0.2, 0.1, 0.3), (2.0, 0.5)]))
def test_running_counts_give_scipys_ranks(seed, shares):
    rng = np.random.default_rng(seed)
    values, counts = np.sort(rng.normal(size=300)), np.where(rng.random(300) < 0.03, rng.choice([2, 90, 1_200], 300), 1)
    values[100:103] = values[100]
    drawn, rows = Coin(Units(counts), Allocation(shares, sum(shares))).draw(Batch(3, (seed,))), np.arange(300)
    sides = np.array([[-np.inf, -1, -2], [np.inf, 1.5, 1]])
    for found, held, caps in zip(
        rank_sums(drawn, rows, values, sides, Caps()).T, drawn.counts(rows).T, sides.T, strict=True
    ):
        control, treatment = (np.repeat(values.clip(*caps), arm) for arm in held.T[:2])
        ranks = stats.rankdata(np.r_[control, treatment]) - (len(control) + len(treatment) + 1) / 2
        assert found == pytest.approx([len(control), len(treatment), ranks[len(control) :].sum(), ranks @ ranks])

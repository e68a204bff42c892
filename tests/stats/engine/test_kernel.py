"""The kernel against enumeration and theory. Powers of two as values make each sum spell out its subset."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import aavalid
from aavalid.stats.designs.base import Allocation, Units
from aavalid.stats.designs.coin import Coin, unit_blocks
from aavalid.stats.engine import coins, kernel, picks
from aavalid.stats.engine.seeds import Batch
from tests.stats.fits import RISK, assert_fits


def arm_sums(columns, counts, shares, replicates):
    design = Coin(Units(counts), Allocation(shares, sum(shares)))
    return design.arm_sums(lambda rows: columns[:, rows], Batch(replicates, (0,)))


def members(sums, rows):
    return (sums.astype(np.int64)[:, None] >> np.arange(rows)) & 1


@pytest.mark.parametrize("share", [0.5, 0.25, 0.1, 1 / 3, 0.99, 0.003])
def test_every_subset_has_its_exact_probability(share):
    rows = 10
    control, treatment = arm_sums(2.0 ** np.arange(rows)[None], np.ones(rows, int), (1 - share, share), 400_000)
    sizes = members(np.arange(2**rows), rows).sum(axis=1)
    assert_fits(np.bincount(treatment[1].astype(int), minlength=2**rows), share**sizes * (1 - share) ** (rows - sizes))
    assert (treatment[0] == sizes[treatment[1].astype(int)]).all()
    assert (control + treatment == [[rows], [2**rows - 1]]).all()


@pytest.mark.parametrize("shares", [(0.25, 0.05), (0.025, 0.012)])
def test_enrolment_gives_each_id_one_of_three_fates(shares):
    rows, chances = 5, np.array([1 - sum(shares), *shares])
    control, treatment = arm_sums(3.0 ** np.arange(rows)[None], np.ones(rows, int), shares, 300_000)
    fates = np.arange(3**rows)[:, None] // 3 ** np.arange(rows) % 3
    observed = np.bincount((control[1] + 2 * treatment[1]).astype(int), minlength=3**rows)
    assert_fits(observed, chances[fates].prod(axis=1))


@pytest.mark.parametrize("count", [1, 7, 40, 5_000])
def test_resampling_gives_independent_poisson_weights(count):
    control, treatment = arm_sums(np.ones((1, 1)), np.array([count]), (2.5, 0.4), 100_000)
    for arm, mean in [(control, 2.5 * count), (treatment, 0.4 * count)]:
        weights = np.arange(int(3 * mean + 50))
        assert_fits(np.bincount(arm[0].astype(int), minlength=len(weights)), stats.poisson.pmf(weights, mean))
    assert stats.pearsonr(control[0], treatment[0]).pvalue > RISK


@pytest.mark.parametrize("assignment", [(0.5, 0.5), (0.9, 0.1), (0.1, 0.2), (0.998, 0.002)])
@pytest.mark.parametrize("count", [40, 999, 1_000, 30_000])
def test_equal_rows_are_binomial_whether_flipped_or_drawn(assignment, count):
    control, treatment = arm_sums(np.array([[3.0]]), np.array([count]), assignment, 50_000)
    for arm, share in [(control, assignment[0]), (treatment, assignment[1])]:
        assert_fits(
            np.bincount(arm[0].astype(int), minlength=count + 1), stats.binom.pmf(range(count + 1), count, share)
        )
        assert (arm[1] == 3 * arm[0]).all()
    covariance = -count * assignment[0] * assignment[1]
    assert np.cov(control[0], treatment[0])[0, 1] == pytest.approx(covariance, rel=0.15)


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_splits_are_independent_of_each_other(share):
    values = np.random.default_rng(0).normal(size=70_000)
    sums = arm_sums(values[None], np.ones(len(values), int), (1 - share, share), 12_000)[1, 1]
    standard = (sums - share * values.sum()) / np.sqrt(share * (1 - share) * (values**2).sum())
    assert stats.kstest(standard, "norm").pvalue > RISK
    # Neighbouring lanes, the same lane's next turn, and every other lag.
    lags = np.arange(1, 4 * coins.LANES)
    correlations = np.array([standard[:-lag] @ standard[lag:] / np.sqrt(len(sums) - lag) for lag in lags])
    assert stats.chi2.sf(correlations @ correlations, len(lags)) > RISK
    assert np.abs(correlations).max() < stats.norm.isf(RISK / 2 / len(lags))


def test_rows_in_different_words_and_blocks_are_independent():
    assert unit_blocks(33_000, 1)[1].start == 16_512
    places = [0, 1, 63, 64, 128, 16_511, 16_512, 16_576]
    values = np.zeros(33_000)
    values[places] = 2.0 ** np.arange(len(places))
    sums = arm_sums(values[None], np.ones(len(values), int), (0.5, 0.5), 50_000)[1, 1]
    assert_fits(np.bincount(sums.astype(int), minlength=256), np.full(256, 1 / 256))


def test_each_lane_is_numpys_sfc64():
    lanes = coins.seeded_lanes(np.random.default_rng(0))
    reference, masks = np.random.SFC64(), np.empty((1, 5 * coins.LANES), np.uint64)
    state = np.array([*lanes[5 : 3 * coins.LANES : coins.LANES], 0], np.uint64)
    reference.state = reference.state | {"state": {"state": state}}
    coins.flip_word(lanes, np.array([0.5]), 64, masks)
    np.testing.assert_array_equal(masks[0, 5::64], reference.random_raw(20))


@given(rows=st.integers(1, 200), splits=st.integers(1, 300), share=st.floats(0.01, 0.99), seed=st.integers(0, 99))
def test_all_columns_are_summed_over_one_subset(rows, splits, share, seed):
    values = np.random.default_rng(seed).normal(size=rows)
    columns = np.vstack([values, np.eye(rows)])
    (sums,) = kernel.nested_sums(columns, np.array([share]), splits, np.random.default_rng(seed))
    assert np.isin(sums[2:], [0, 1]).all()
    np.testing.assert_array_equal(sums[0], sums[2:].sum(axis=0))
    np.testing.assert_allclose(sums[1], values @ sums[2:], atol=1e-12)


@given(width=st.integers(1, 9), run=st.integers(1, 200), seed=st.integers(0, 99))
def test_runs_of_equal_units_are_summed_like_any_others(width, run, seed):
    rng = np.random.default_rng(seed)
    columns = np.repeat(rng.normal(size=(width, 5)) * (rng.random((width, 5)) < 0.8), run, axis=1)
    masks = coins.nested_masks(5 * run, np.array([0.7, 0.5]), 70, rng)
    units = np.arange(5 * run)
    held = masks[units // 64, :, :70] >> (units % 64).astype(np.uint64)[:, None, None] & 1
    expected = np.einsum("cu,ulr->lcr", columns, held)
    np.testing.assert_allclose(kernel.masked_sums(columns, masks, 70)[:, 1:], expected, atol=1e-10)


@given(rows=st.integers(1, 40), share=st.floats(0, 1), seed=st.integers(0, 99))
def test_picked_arms_have_their_sizes_and_share_no_unit(rows, share, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.multinomial(rows, [share / 3, 2 * share / 3, 1 - share], 600).T[:2]
    sums = picks.picked_sums(np.eye(rows), sizes, rng)
    np.testing.assert_array_equal(sums[:, 1:].sum(axis=1), sizes)
    assert np.isin(sums[:, 1:].sum(axis=0), [0, 1]).all()


SCRIPT = """
import sys, numpy as np
from aavalid.stats.designs.base import Allocation, Units
from aavalid.stats.designs.coin import Coin
from aavalid.stats.engine.seeds import Batch
values = np.random.default_rng(0).lognormal(size=(7, 100_000))
values[:, 500:900] = 3
counts = np.where(np.arange(100_000) < 40, 5_000, 1)
designs = [Coin(Units(counts), Allocation(shares)) for shares in [(0.5, 0.5), (0.3, 0.1)]]
np.save(sys.argv[1], [design.arm_sums(lambda rows: values[:, rows], Batch(300, (0,))) for design in designs])
"""


def sums_in_a_process(folder, before="", **environment):
    command = [sys.executable, "-c", before + SCRIPT, folder / "sums.npy"]
    subprocess.run(command, env=os.environ | environment, check=True, cwd=folder)
    return np.load(folder / "sums.npy")


def test_threads_and_processor_change_nothing(tmp_path):
    one_thread = sums_in_a_process(tmp_path, NUMBA_NUM_THREADS="1")
    np.testing.assert_array_equal(sums_in_a_process(tmp_path, NUMBA_NUM_THREADS="5"), one_thread)
    portable = sums_in_a_process(tmp_path, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path))
    np.testing.assert_allclose(portable, one_thread, rtol=1e-12)
    stand_in = Path(__file__).with_name("as_avx512.py").read_text()
    permuted = sums_in_a_process(tmp_path, stand_in, NUMBA_CACHE_DIR=str(tmp_path / "avx512"))
    np.testing.assert_allclose(permuted, portable, rtol=1e-12)
    assert (permuted != portable).any()  # It adds in another order, which shows that it ran.


@pytest.mark.parametrize("has_user_cache", [True, False])
def test_a_read_only_install_works_and_caches_where_it_can(tmp_path, has_user_cache):
    shutil.copytree(Path(aavalid.__file__).parent, tmp_path / "aavalid", ignore=shutil.ignore_patterns("__pycache__"))
    # A file in the folder's place stops root from writing too, which permissions would not.
    (tmp_path / "aavalid/stats/engine/__pycache__").touch()
    cache = tmp_path / "cache"
    cache.mkdir() if has_user_cache else cache.touch()
    assert sums_in_a_process(tmp_path, XDG_CACHE_HOME=str(cache)).all()
    assert bool(list(tmp_path.rglob("kernel*.nbi"))) == has_user_cache

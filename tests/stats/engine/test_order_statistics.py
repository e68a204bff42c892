from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy import stats

from aavalid.stats.engine.order_statistics import CONTROL, POOLED, TREATMENT, locate_ranks

COUNTS = [1, 3, 1, 1, 2]
ARMS = np.array([CONTROL, TREATMENT, TREATMENT, POOLED])
RANKS = [1, 0, 2, 2]


def outcome(control, treatment):
    pooled = sorted(control + treatment)[RANKS[3]]
    found = [sorted(arm)[rank] for arm, rank in zip([control, treatment, treatment], RANKS, strict=False)]
    return (*found, pooled, *(sum(row > pooled for row in arm) for arm in (control, treatment)))


@pytest.mark.parametrize("resampled", [False, True])
def test_the_joint_distribution_of_ranks_is_that_of_every_possible_split(resampled):
    """Two controls and three treated, out of eight IDs."""
    rows, splits = np.repeat(range(len(COUNTS)), COUNTS).tolist(), 100_000
    picks = [ids for ids in product(range(len(rows)), repeat=5) if resampled or len(set(ids)) == 5]
    exact = Counter(outcome([rows[i] for i in ids[:2]], [rows[i] for i in ids[2:]]) for ids in picks)
    found, above = locate_ranks(
        np.cumsum([0, *COUNTS]),
        np.tile([[2], [3]], splits),
        ARMS,
        np.tile(np.array(RANKS)[:, None], splits),
        resampled,
        np.random.default_rng(0),
    )
    observed = Counter(map(tuple, np.vstack([found, above[:, 3]]).T.tolist()))
    assert set(observed) <= set(exact)
    expected = [count * splits / len(picks) for count in exact.values()]
    assert stats.chisquare([observed[key] for key in exact], expected).pvalue > 1e-4

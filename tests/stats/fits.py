"""Whether counts fit a distribution."""

import numpy as np
from scipy import stats

RISK = 1e-4


def assert_fits(observed, probabilities):
    expected = probabilities * observed.sum()
    small = expected < 10
    if small.any():
        observed = np.append(observed[~small], observed[small].sum())
        expected = np.append(expected[~small], expected[small].sum())
    assert stats.chisquare(observed[expected > 0], expected[expected > 0]).pvalue > RISK

"""The three classic tests of A/A results, and the histograms that are shown with them."""

import numpy as np
from scipy import stats

from aavalid.stats.arrays import Floats
from aavalid.stats.summaries import Classic, ClassicTest, Histograms

_REPLICATES = 200
_LEVEL = 0.05


def classic_tests(p_values: Floats, differences: Floats) -> Classic:
    """Only the uniformity test gets a second try, on the next 200 replicates."""
    uniformity = _uniformity(p_values[:_REPLICATES])
    if not uniformity.passed and len(p_values) >= 2 * _REPLICATES:
        uniformity = _uniformity(p_values[_REPLICATES : 2 * _REPLICATES])
    first = differences[:_REPLICATES]
    if np.ptp(first) == 0:
        return Classic(ClassicTest(None, bool(first[0] == 0)), ClassicTest(None, False), uniformity)
    first = first / np.ptp(first)  # SciPy's Shapiro-Wilk test treats a very small range as zero.
    return Classic(_outcome(stats.ttest_1samp(first, 0).pvalue), _outcome(stats.shapiro(first).pvalue), uniformity)


def histograms(p_values: Floats, differences: Floats) -> Histograms:
    differences = differences[np.isfinite(differences)]  # With looks, the last may be undefined.
    reach = float(np.abs(differences).max(initial=0)) or 1.0
    return Histograms(
        p_value_counts=tuple(np.histogram(p_values, 100, (0, 1))[0].tolist()),
        difference_counts=tuple(np.histogram(differences, 61, (-reach, reach))[0].tolist()),
        difference_range=(-reach, reach),
        difference_mean=float(differences.mean()),
        difference_sd=float(differences.std()),
    )


def _uniformity(p_values: Floats) -> ClassicTest:
    return _outcome(stats.ks_1samp(p_values, stats.uniform.cdf).pvalue)


def _outcome(p_value: float | Floats) -> ClassicTest:
    return ClassicTest(float(p_value), bool(p_value >= _LEVEL))

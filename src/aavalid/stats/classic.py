"""The classic A/A recipe and its plots' bins."""

import numpy as np
from scipy import special, stats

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
    first = first / np.ptp(first)  # Shapiro-Wilk takes a very small range for none.
    t = first.mean() / first.std(ddof=1) * np.sqrt(len(first))
    return Classic(
        _outcome(2 * special.stdtr(len(first) - 1, -abs(t))), _outcome(stats.shapiro(first).pvalue), uniformity
    )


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
    """Kolmogorov and Smirnov's test. SciPy's `kstest` spends longer on checking its arguments than on the test."""
    excess = np.sort(p_values) - np.arange(len(p_values)) / len(p_values)
    return _outcome(stats.kstwo.sf(max(excess.max(), 1 / len(p_values) - excess.min()), len(p_values)))


def _outcome(p_value: float | Floats) -> ClassicTest:
    return ClassicTest(float(p_value), bool(p_value >= _LEVEL))

"""The plain loop: a NumPy mask and SciPy's test for each split. The engine is held to it, and timed against it."""

import numpy as np
from scipy import stats


def welch(control, treatment):
    return stats.ttest_ind(treatment, control, equal_var=False).pvalue


def plain_loop(values, splits, treated=0.5, enrolled=1.0, test=welch, estimate=np.mean, seed=0):
    """Each split's p-value and difference."""
    rng = np.random.default_rng(seed)
    p_values, differences = np.empty(splits), np.empty(splits)
    for split in range(splits):
        rows = values if enrolled == 1 else values[rng.random(len(values)) < enrolled]
        mask = rng.random(len(rows)) < treated
        control, treatment = rows[~mask], rows[mask]
        p_values[split] = test(control, treatment)
        differences[split] = estimate(treatment) - estimate(control)
    return p_values, differences

"""What teams might give as `test: module:function`."""

import numpy as np
from scipy import special, stats

import aavalid


def welch(control, treatment):
    return stats.ttest_ind(treatment["x"].to_numpy(), control["x"].to_numpy(), equal_var=False)


def z_test(control, treatment, inflation=1.0):
    arms = control["x"].to_numpy(), treatment["x"].to_numpy()
    error = np.sqrt(sum(arm.var(ddof=1) / len(arm) for arm in arms))
    return 2 * special.ndtr(-inflation * abs(arms[1].mean() - arms[0].mean()) / error)


def forgets_an_arm(control, treatment):
    return z_test(control, treatment, inflation=2**0.5)


def wants_columns(control, treatment):
    assert list(control) == list(treatment) == ["x", "orders", "plan"]
    assert set(control["plan"]) <= {"free", "paid"}
    return z_test(control, treatment)


def is_fussy(control, treatment):
    if len(treatment) < 200 or (treatment["x"] % 1).any():
        raise ValueError("needs 200 whole numbers")
    return forgets_an_arm(control, treatment)


def raises(control, treatment):
    raise KeyError("no such bucket")


def exits(control, treatment):
    raise SystemExit(1)


def returns_text(control, treatment):
    return "significant"


def returns_a_statistic(control, treatment):
    return 2.5


def returns_a_decision(control, treatment):
    return np.True_


def returns_nan(control, treatment):
    return float("nan")


@aavalid.takes_sums
def delta_on_sums(control, treatment):
    arms = []
    for arm in (treatment, control):
        ratio = arm.sum / arm.denominator_sum
        spread = arm.sum_squares - 2 * ratio * arm.sum_products + ratio**2 * arm.denominator_sum_squares
        arms += [ratio, np.sqrt(spread / (arm.count - 1)) * arm.count / arm.denominator_sum, arm.count]
    return stats.ttest_ind_from_stats(*arms, equal_var=False)


@aavalid.takes_sums
def returns_one_for_all(control, treatment):
    return 0.5

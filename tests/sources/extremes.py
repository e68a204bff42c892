"""Events with NaN and infinity, and what each filter must count of them on every route."""

EXTREMES = [(1, "NaN", 1), (1, 2.5, "Infinity"), (2, 1e300, 1), (3, "NaN", "-Infinity")]
"""The columns are id, nan_x and inf_x."""

NAN_FILTERS = {
    "nan_x > 0": {1: 1, 2: 1, 3: 0},
    "nan_x <> 2.5": {1: 0, 2: 1, 3: 0},
    "NOT nan_x < 3": {1: 0, 2: 1, 3: 0},
    "nan_x IS NULL": {1: 1, 2: 0, 3: 1},
    "COALESCE(nan_x, 0) * 2 = 0": {1: 1, 2: 0, 3: 1},
    "inf_x > 1 OR inf_x < 0": {1: 1, 2: 0, 3: 1},
}

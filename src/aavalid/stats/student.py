"""The tail of Student's t. SciPy's takes a quarter of a small metric's time, so it is kept for where it is needed."""

import numpy as np
from scipy import special

from aavalid.stats.arrays import Floats

# Within these, Hill's (1970) transformation to a normal deviate agrees with SciPy to eleven digits or more.
_LEAST_FREEDOM, _FURTHEST = 500, 10


@np.errstate(all="ignore")
def upper_tail(t: Floats, freedom: Floats) -> Floats:
    t, freedom = np.broadcast_arrays(t, freedom)
    a = freedom - 0.5
    b, y = 48 * a * a, a * np.log1p(t * t / freedom)
    stretch = 1 + (y + 3 - (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + 100 + b)) / b
    shares: Floats = special.ndtr(-np.copysign(stretch * np.sqrt(y), t))
    others = ~((freedom >= _LEAST_FREEDOM) & (freedom < np.inf) & (np.abs(t) <= _FURTHEST))
    shares[others] = special.stdtr(freedom[others], -t[others])
    return shares

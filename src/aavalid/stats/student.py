"""The upper tail of Student's t. SciPy's is slow enough to add a fifth to a small metric's time."""

import numpy as np
from scipy import special

from aavalid.stats.arrays import Floats

# Within these limits, Hill's (1970) expansion agrees with SciPy to eleven digits. Outside them, SciPy is used.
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
